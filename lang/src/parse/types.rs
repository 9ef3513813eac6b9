//! Reads types: specifiers, structs, enums and declarators.

use super::Parser;
use crate::check::Checker;
use crate::error::{Result, outside_subset};
use crate::launch::LOCAL_ALIGNMENT;
use crate::number::{number_named, unsigned};
use crate::token::{Token, is_listed};
use crate::tree::{Qualifiers, Shape, Space, Type, TypeKind};
use std::collections::HashSet;
use std::rc::Rc;
use tercet_core::Element::{self, I32};

/// Attributes that cannot change a result, and are dropped.
const HINTS: &str = "always_inline noinline unused const pure work_group_size_hint vec_type_hint";
const OTHER_SPECIFIERS: &str = "void signed unsigned struct union enum kernel __kernel typedef \
    static extern inline __inline __inline__ register __attribute__";

/// What comes before the names in a declaration.
pub(super) struct Specifiers {
    pub base: Type,
    pub is_typedef: bool,
    pub is_kernel: bool,
    pub is_static: bool,
}

fn qualifier(word: &str) -> Option<Qualifiers> {
    let none = Qualifiers::default();
    let space = |space| Qualifiers { space, ..none };
    Some(match word {
        "const" | "__const" => Qualifiers { is_const: true, ..none },
        "volatile" => Qualifiers { is_volatile: true, ..none },
        "restrict" | "__restrict" | "__restrict__" => Qualifiers { is_restrict: true, ..none },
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
    pub(super) fn starts_type(&self, token: &Token) -> bool {
        qualifier(&token.text).is_some()
            || number_named(&token.text).is_some()
            || is_listed(OTHER_SPECIFIERS, &token.text)
            || self.checker.type_named(&token.text).is_some()
    }

    pub(super) fn specifiers(&mut self) -> Result<Specifiers> {
        let (mut is_typedef, mut is_kernel, mut is_static) = (false, false, false);
        let (mut number_words, mut qualifiers, mut types) = (Vec::new(), Vec::new(), Vec::new());
        // A typedef's name after a type is the name being declared.
        while self.starts_type(self.peek())
            && (!self.at_name() || (number_words.is_empty() && types.is_empty()))
        {
            let word = self.take().text;
            match &*word {
                "typedef" => is_typedef = true,
                "kernel" | "__kernel" => is_kernel = true,
                "static" => is_static = true,
                "extern" | "inline" | "__inline" | "__inline__" | "register" => {}
                "__attribute__" => self.attributes()?,
                "void" => types.push(TypeKind::Void.into()),
                "struct" | "union" => types.push(self.nested(|it| it.struct_type(&word))?),
                "enum" => types.push(self.nested(Self::enum_type)?),
                _ if let Some(qualifier) = qualifier(&word) => qualifiers.push(qualifier),
                _ if let Some(ty) = self.checker.type_named(&word) => types.push(ty),
                _ => number_words.push(word),
            }
        }
        // Files that also serve C have lines such as `typedef unsigned int uint;`.
        if let [meaning @ .., name] = &*number_words
            && is_typedef
            && self.peek().is(";")
            && number_of(meaning) == number_named(name)
        {
            number_words.pop();
        }
        let mut base = self.base_type(&types, &number_words)?;
        if let Some(number) = base.element() {
            self.checker.note_number(number);
        }
        self.checker.note_vector(&base);
        for qualifier in qualifiers {
            base = self.checker.qualified(&base, qualifier)?;
        }
        Ok(Specifiers { base, is_typedef, is_kernel, is_static })
    }

    /// The one type that specifiers give: either one of `types`, or a number in several words.
    fn base_type(&self, types: &[Type], number_words: &[Rc<str>]) -> Result<Type> {
        match (types, number_words) {
            ([ty], []) => Ok(ty.clone()),
            ([], []) if self.at_name() => Checker::undeclared(self.peek()),
            ([], []) => self.unexpected("a type"),
            ([], words) if let Some(number) = number_of(words) => Ok(number.into()),
            ([], words) => {
                self.checker.refuse(outside_subset(&format!("the type `{}`", words.join(" "))))
            }
            _ => self.checker.refuse("this declaration has two types; is a `;` missing?"),
        }
    }

    /// Specifiers where only a type may stand.
    pub(super) fn plain_specifiers(&mut self) -> Result<Type> {
        match self.specifiers()? {
            Specifiers { base, is_typedef: false, is_kernel: false, is_static: false } => Ok(base),
            _ => self.checker.refuse("`typedef`, `static` and `__kernel` cannot stand here"),
        }
    }

    /// What follows `__attribute__`.
    pub(super) fn attributes(&mut self) -> Result<()> {
        match self.attributes_of_struct(None)? {
            Some(_) => self.checker.refuse(outside_subset("`aligned` on anything but a struct")),
            None => Ok(()),
        }
    }

    /// The same. Gives the largest of `align` and the alignments that they ask for.
    fn attributes_of_struct(&mut self, mut align: Option<u64>) -> Result<Option<u64>> {
        self.expect("(")?;
        self.expect("(")?;
        loop {
            let name = self.take().text;
            if name.trim_matches('_') == "reqd_work_group_size" {
                self.required_group = Some(self.group_size()?);
            } else if name.trim_matches('_') == "aligned" && self.eat("(") {
                let bytes = u64::try_from(self.constant()?).unwrap_or(0);
                if !bytes.is_power_of_two() || bytes > LOCAL_ALIGNMENT.into() {
                    return self.checker.refuse("`aligned` takes a power of two up to 128");
                }
                align = align.max(Some(bytes));
                self.expect(")")?;
            } else if !is_listed(HINTS, name.trim_matches('_')) {
                return self.checker.refuse(outside_subset(&format!("the attribute `{name}`")));
            } else if self.eat("(") {
                while !self.at_end() && !self.take().is(")") {}
            }
            if !self.eat(",") {
                self.expect(")")?;
                return self.expect(")").map(|()| align);
            }
        }
    }

    /// What follows `reqd_work_group_size`.
    fn group_size(&mut self) -> Result<[u32; 3]> {
        self.expect("(")?;
        let sizes = self.list(Self::constant)?.into_iter();
        let sizes = sizes.map(|size| u32::try_from(size).ok().filter(|size| *size > 0));
        match sizes.collect::<Option<Vec<_>>>().and_then(|sizes| sizes.try_into().ok()) {
            Some(sizes) => Ok(sizes),
            None => self.checker.refuse("`reqd_work_group_size` takes three positive sizes"),
        }
    }

    /// The name after `struct` or `enum`, with that keyword before it.
    fn tag(&mut self, keyword: &str) -> Result<Option<Token>> {
        if self.peek().is("{") {
            return Ok(None);
        }
        let name = self.name()?;
        Ok(Some(Token::new(&format!("{keyword} {}", name.text), &name.position)))
    }

    /// What follows `struct` or `union`.
    fn struct_type(&mut self, keyword: &str) -> Result<Type> {
        let mut least_align = None;
        while self.eat("__attribute__") {
            least_align = self.attributes_of_struct(least_align)?;
        }
        let tag = self.tag(keyword)?;
        let is_defined = self.eat("{");
        let declared = self.checker.declare_struct(tag.as_ref(), is_defined)?;
        if is_defined {
            let fields = self.fields()?;
            while self.eat("__attribute__") {
                least_align = self.attributes_of_struct(least_align)?;
            }
            let shape = Shape { is_union: keyword == "union", least_align };
            self.checker.define_struct(&declared, fields, shape)?;
        }
        self.checker.within_limits(TypeKind::Struct(declared).into())
    }

    /// A struct's fields, from after its `{` to its `}`. There is at least one.
    fn fields(&mut self) -> Result<Vec<(Rc<str>, Type)>> {
        let (mut fields, mut names) = (Vec::new(), HashSet::new());
        while fields.is_empty() || !self.eat("}") {
            let base = self.plain_specifiers()?;
            loop {
                let (name, ty) = self.named_declarator(&base)?;
                if self.peek().is(":") {
                    return self.checker.refuse(outside_subset("a bit-field"));
                }
                self.checker.check_field(&name, &ty)?;
                if !names.insert(name.text.clone()) {
                    let problem = format!("the field `{}` is declared twice", name.text);
                    return self.checker.refuse(problem);
                }
                fields.push((name.text, ty));
                if !self.eat(",") {
                    break;
                }
            }
            self.expect(";")?;
        }
        Ok(fields)
    }

    fn enum_type(&mut self) -> Result<Type> {
        if let Some(tag) = self.tag("enum")? {
            if !self.peek().is("{") {
                let known = self.checker.type_named(&tag.text);
                return known.map_or_else(|| Checker::undeclared(&tag), Ok);
            }
            self.checker.declare_enum(&tag)?;
        }
        self.expect("{")?;
        let mut value = -1;
        while !self.eat("}") {
            let name = self.name()?;
            value = if self.eat("=") { self.constant()? } else { value + 1 };
            self.checker.declare_enumerator(&name, value)?;
            if !self.peek().is("}") {
                self.expect(",")?;
            }
        }
        Ok(I32.into())
    }

    /// The type of a cast or a `sizeof`, and the `)` after it.
    pub(super) fn type_and_parenthesis(&mut self) -> Result<Type> {
        let base = self.plain_specifiers()?;
        match self.declarator(&base)? {
            (None, ty) => self.expect(")").map(|()| ty),
            (Some(name), _) => {
                self.checker.refuse(format!("expected `)`, but found `{}`", name.text))
            }
        }
    }

    pub(super) fn named_declarator(&mut self, base: &Type) -> Result<(Token, Type)> {
        match self.declarator(base)? {
            (Some(name), ty) => Ok((name, ty)),
            _ => self.unexpected("a name"),
        }
    }

    /// Stars, a name and array sizes; or a pointer to an array, `(*name)[4]`.
    pub(super) fn declarator(&mut self, base: &Type) -> Result<(Option<Token>, Type)> {
        let mut ty = base.clone();
        while self.eat("*") {
            ty = self.checker.pointer_to(ty)?;
            while let Some(more) = self.eat_as(qualifier) {
                ty = ty.qualified(more);
            }
        }
        let points_to_array = self.peek_second().is("*") && self.eat("(") && self.eat("*");
        let name = self.at_name().then(|| self.take());
        if points_to_array {
            self.expect(")")?;
            if self.peek().is("(") {
                return self.checker.refuse(outside_subset("a pointer to a function"));
            }
        }
        for len in self.array_lengths(!points_to_array)?.into_iter().rev() {
            ty = self.checker.array_of(ty, len)?;
        }
        if self.eat("__attribute__") {
            self.attributes()?;
        }
        Ok((name, if points_to_array { self.checker.pointer_to(ty)? } else { ty }))
    }

    /// Lengths in square brackets. If the first `may_be_open` and is left out, it is given as 0.
    fn array_lengths(&mut self, may_be_open: bool) -> Result<Vec<u64>> {
        let mut lengths = Vec::new();
        while self.eat("[") {
            let is_open = lengths.is_empty() && may_be_open && self.peek().is("]");
            let len = if is_open { 0 } else { u64::try_from(self.constant()?).unwrap_or(0) };
            if len == 0 && !is_open {
                return self.checker.refuse("an array's length must be positive");
            }
            lengths.push(len);
            self.expect("]")?;
        }
        Ok(lengths)
    }
}
