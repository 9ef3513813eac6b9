//! Reads types: specifiers, structs, enums and declarators.

use super::parser::{Parser, Symbol, is_listed};
use super::token::{Result, Token};
use super::types::{Kind, Layout, Qualifiers, Record, Space, Type, number_named, unsigned};
use super::{MOST_NESTING, outside};
use std::cell::OnceCell;
use std::collections::HashSet;
use std::rc::Rc;
use tercet_core::Element::{self, *};

const LARGEST_TYPE: u64 = 16 << 20;
/// Attributes that cannot change a result, and are dropped.
const HINTS: &str = "always_inline noinline unused work_group_size_hint vec_type_hint";
const OTHER_SPECIFIERS: &str = "void signed unsigned struct enum kernel __kernel typedef static \
    inline __inline __inline__ register __attribute__";

/// What comes before the names in a declaration.
pub(crate) struct Specifiers {
    pub base: Type,
    pub is_typedef: bool,
    pub is_kernel: bool,
    pub is_static: bool,
}

fn qualifier(word: &str) -> Option<Qualifiers> {
    let none = Qualifiers::default();
    let space = |space| Qualifiers { space, ..none };
    Some(match word {
        "const" => Qualifiers { constant: true, ..none },
        "volatile" => Qualifiers { volatile: true, ..none },
        "restrict" | "__restrict" | "__restrict__" => Qualifiers { restrict: true, ..none },
        "global" | "__global" => space(Space::Global),
        "local" | "__local" => space(Space::Local),
        "constant" | "__constant" => space(Space::Constant),
        "private" | "__private" => none,
        _ => return None,
    })
}

/// The number that words such as `unsigned short int` name.
fn number_of(words: &[Rc<str>]) -> Option<Element> {
    let mut words: Vec<&str> = words.iter().map(|word| &**word).collect();
    let sign = words.iter().position(|word| word.ends_with("signed")).map(|at| words.remove(at));
    words.sort_unstable();
    let number = match *words {
        [] => sign.map(|_| I32)?,
        [word] | ["int", word @ ("short" | "long")] => number_named(word)?,
        _ => return None,
    };
    match sign {
        None => Some(number),
        Some(_) if unsigned(number) == number => None,
        Some(sign) => Some(if sign == "unsigned" { unsigned(number) } else { number }),
    }
}

impl Parser {
    pub fn starts_type(&self, token: &Token) -> bool {
        qualifier(&token.text).is_some()
            || number_named(&token.text).is_some()
            || is_listed(OTHER_SPECIFIERS, &token.text)
            || matches!(self.lookup(&token.text), Some(Symbol::Type(_)))
    }

    pub fn specifiers(&mut self) -> Result<Specifiers> {
        let (mut is_typedef, mut is_kernel, mut is_static) = (false, false, false);
        let (mut words, mut qualifiers, mut named) = (Vec::new(), Vec::new(), Vec::<Type>::new());
        // A typedef's name after a type is the name being declared.
        while self.starts_type(self.peek()) && (!self.at_name() || words.len() + named.len() == 0) {
            let word = self.take().text;
            match &*word {
                "typedef" => is_typedef = true,
                "kernel" | "__kernel" => is_kernel = true,
                "static" => is_static = true,
                "inline" | "__inline" | "__inline__" | "register" => {}
                "__attribute__" => self.attributes()?,
                "void" => named.push(Kind::Void.into()),
                "struct" => named.push(self.nested(Self::record)?),
                "enum" => named.push(self.nested(Self::enumeration)?),
                _ => match (qualifier(&word), self.lookup(&word)) {
                    (Some(qualifier), _) => qualifiers.push(qualifier),
                    (_, Some(Symbol::Type(alias))) => named.push(alias.clone()),
                    _ => words.push(word),
                },
            }
        }
        let base = match (named.as_slice(), number_of(&words)) {
            ([named], _) if words.is_empty() => named.clone(),
            ([], Some(number)) => number.into(),
            ([], _) if words.is_empty() && self.at_name() => return self.unknown(self.peek()),
            ([], _) if words.is_empty() => return self.unexpected("a type"),
            ([], _) => return self.refuse(outside(&format!("the type `{}`", words.join(" ")))),
            _ => return self.refuse("this declaration has two types; is a `;` missing?"),
        };
        base.number().into_iter().for_each(|number| self.note_number(number));
        let base = qualifiers.into_iter().try_fold(base, |base, more| {
            let spaces = [base.qualifiers.space, more.space];
            if spaces.contains(&Space::Private) || spaces == [more.space; 2] {
                return Ok(base.qualified(more));
            }
            self.refuse("this type has two address spaces")
        })?;
        Ok(Specifiers { base, is_typedef, is_kernel, is_static })
    }

    fn attributes(&mut self) -> Result<()> {
        self.expect("(")?;
        self.expect("(")?;
        loop {
            let name = self.take().text;
            if !is_listed(HINTS, name.trim_matches('_')) {
                return self.refuse(outside(&format!("the attribute `{name}`")));
            }
            if self.eat("(") {
                while !self.at_end() && !self.take().is(")") {}
            }
            if !self.eat(",") {
                self.expect(")")?;
                return self.expect(")");
            }
        }
    }

    /// The name after `struct` or `enum`, as scopes keep it.
    fn tag(&mut self, keyword: &str) -> Result<Option<Token>> {
        if self.peek().is("{") {
            return Ok(None);
        }
        if self.eat("__attribute__") {
            self.attributes()?;
        }
        let name = self.name()?;
        Ok(Some(Token::new(&format!("{keyword} {}", name.text), &name.place)))
    }

    fn record(&mut self) -> Result<Type> {
        let tag = self.tag("struct")?;
        let defines = self.eat("{");
        let known = tag.as_ref().and_then(|tag| match defines {
            true => self.scopes.last()?.get(&tag.text),
            false => self.lookup(&tag.text),
        });
        let record = match known {
            Some(Symbol::Type(Type { kind: Kind::Struct(record), .. })) => record.clone(),
            _ => {
                let name = tag.as_ref().map_or_else(OnceCell::new, |tag| tag.text.clone().into());
                Rc::new(Record {
                    emitted: self.fresh_name("struct"),
                    name,
                    layout: OnceCell::new(),
                })
            }
        };
        let whole = Type::from(Kind::Struct(record.clone()));
        if let Some(tag) = &tag {
            self.bind(tag, Symbol::Type(whole.clone()))?;
        }
        if defines {
            let layout = Layout::of(self.fields()?);
            let (name, size) = (&record.emitted, layout.size);
            let fields = layout.fields.iter().map(|(field, of_type)| {
                of_type.declare(&format!("tc_field_{field}"), self.dialect) + "; "
            });
            self.preamble +=
                &format!("typedef struct {{ {}}} {name};\n", fields.collect::<String>());
            if !layout.has_pointer {
                // The device's compiler confirms the layout that the signature will report.
                self.preamble +=
                    &format!("typedef char {name}_size[sizeof({name}) == {size} ? 1 : -1];\n");
            }
            if record.layout.set(layout).is_err() {
                return self.refuse(format!("{whole} is defined twice"));
            }
        }
        self.within_limits(whole)
    }

    fn fields(&mut self) -> Result<Vec<(Rc<str>, Type)>> {
        let (mut fields, mut names) = (Vec::new(), HashSet::new());
        while fields.is_empty() || !self.eat("}") {
            let base = self.plain_specifiers()?;
            loop {
                let (name, field) = self.named_declarator(&base)?;
                let innermost = field.innermost();
                if self.peek().is(":") {
                    return self.refuse(outside("a bit-field"));
                }
                if field.size() == 0 || (innermost.size() == 0 && innermost.kind != Kind::Void) {
                    return self
                        .refuse(format!("the field `{}` has an incomplete type", name.text));
                }
                if field.qualifiers.constant || field.qualifiers.space != Space::Private {
                    return self.refuse(outside("a field that is const or has an address space"));
                }
                if !names.insert(name.text.clone()) {
                    return self.refuse(format!("the field `{}` is declared twice", name.text));
                }
                fields.push((name.text, field));
                if !self.eat(",") {
                    break;
                }
            }
            self.expect(";")?;
        }
        Ok(fields)
    }

    /// An enum is an `int`, and its names are constants.
    fn enumeration(&mut self) -> Result<Type> {
        if let Some(tag) = self.tag("enum")? {
            if !self.peek().is("{") {
                return self
                    .lookup(&tag.text)
                    .map_or_else(|| self.unknown(&tag), |_| Ok(I32.into()));
            }
            self.bind(&tag, Symbol::Type(I32.into()))?;
        }
        self.expect("{")?;
        let mut value = -1;
        while !self.eat("}") {
            let name = self.name()?;
            value = if self.eat("=") { self.constant()? } else { value + 1 };
            if i32::try_from(value).is_err() {
                return self.refuse(format!("`{}` does not fit an int", name.text));
            }
            self.bind(&name, Symbol::Enumerator(value))?;
            if !self.peek().is("}") {
                self.expect(",")?;
            }
        }
        Ok(I32.into())
    }

    /// Specifiers where only a type may stand.
    pub fn plain_specifiers(&mut self) -> Result<Type> {
        match self.specifiers()? {
            Specifiers { base, is_typedef: false, is_kernel: false, is_static: false } => Ok(base),
            _ => self.refuse("`typedef`, `static` and `__kernel` cannot stand here"),
        }
    }

    /// The type of a cast or a `sizeof`, and the `)` after it.
    pub fn type_in_parentheses(&mut self) -> Result<Type> {
        let base = self.plain_specifiers()?;
        match self.declarator(&base)? {
            (None, named) => self.expect(")").map(|()| named),
            (Some(name), _) => self.refuse(format!("expected `)`, but found `{}`", name.text)),
        }
    }

    pub fn named_declarator(&mut self, base: &Type) -> Result<(Token, Type)> {
        match self.declarator(base)? {
            (Some(name), declared) => Ok((name, declared)),
            _ => self.unexpected("a name"),
        }
    }

    /// Stars, a name and array sizes; or a pointer to an array, `(*name)[4]`.
    pub fn declarator(&mut self, base: &Type) -> Result<(Option<Token>, Type)> {
        let mut declared = base.clone();
        while self.eat("*") {
            declared = self.pointer_to(declared)?;
        }
        let points_to_array = self.peek().is("(") && self.peek_past(1).is("*");
        if points_to_array {
            self.expect("(")?;
            self.expect("*")?;
        }
        let name = self.at_name().then(|| self.take());
        if points_to_array {
            self.expect(")")?;
            if self.peek().is("(") {
                return self.refuse(outside("a pointer to a function"));
            }
        }
        let mut lengths = Vec::new();
        while self.eat("[") {
            let is_open = lengths.is_empty() && !points_to_array && self.peek().is("]");
            let len = if is_open { 0 } else { u64::try_from(self.constant()?).unwrap_or(0) };
            if len == 0 && !is_open {
                return self.refuse("an array's length must be positive");
            }
            lengths.push(len);
            self.expect("]")?;
        }
        for len in lengths.into_iter().rev() {
            if declared.size() == 0 {
                return self.refuse(format!("there can be no array of {declared}"));
            }
            declared = self.within_limits(Kind::Array(declared.into(), len).into())?;
        }
        if self.eat("__attribute__") {
            self.attributes()?;
        }
        Ok((name, if points_to_array { declared.pointer() } else { declared }))
    }

    /// A pointer, with the qualifiers after its star.
    fn pointer_to(&mut self, pointee: Type) -> Result<Type> {
        if pointee.size() == 0 && pointee.kind != Kind::Void {
            return self.refuse(outside(&format!("a pointer to {pointee} before its definition")));
        }
        let mut pointer = self.within_limits(pointee.pointer())?;
        while let Some(more) = qualifier(&self.peek().text) {
            self.take();
            pointer = pointer.qualified(more);
        }
        Ok(pointer)
    }

    pub fn within_limits(&self, checked: Type) -> Result<Type> {
        if checked.depth() > MOST_NESTING {
            return self.refuse(format!("this type nests more than {MOST_NESTING} deep"));
        }
        if checked.size() > LARGEST_TYPE {
            return self.refuse(format!("a type may have at most {} MiB", LARGEST_TYPE >> 20));
        }
        Ok(checked)
    }
}
