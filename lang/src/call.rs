//! Reads calls, and writes out each built-in function for the types that it is used with.

use super::borders::parameter_key;
use super::builtins::{BUILTINS, Body, Builtin, INEXACT};
use super::expression::Expr;
use super::literal::{integer_text, wrapped};
use super::parser::{Parser, Symbol, is_listed};
use super::token::{Result, Token};
use super::types::{
    Kind, Qualifiers, Space, Type, is_float, name_of, number_named, spell, unsigned,
};
use super::{Target, outside};
use tercet_core::Element::{self, *};

fn find(name: &str, number: Element) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| builtin.name == name && (builtin.takes)(number))
}

/// The type that a letter of [`Builtin::shape`] stands for.
fn type_of(letter: char, number: Element, space: Space) -> Type {
    let shared = Qualifiers { volatile: true, space, ..Qualifiers::default() };
    match letter {
        'T' => number.into(),
        'U' => unsigned(number).into(),
        'P' => Type::from(number).qualified(shared).pointer(),
        'b' => Bool.into(),
        'i' => I32.into(),
        'u' => U32.into(),
        'z' => U64.into(),
        _ => Kind::Void.into(),
    }
}

/// The one type of `args`. An integer goes along with a float, and an `int` constant with any
/// integer type that holds it.
fn shared_type(args: &[&Expr]) -> Option<Element> {
    let types: Vec<_> = args.iter().map(|arg| arg.of_type.number()).collect::<Option<_>>()?;
    let chosen =
        types.iter().copied().max_by_key(|own| (is_float(*own), *own != I32)).unwrap_or(I32);
    let agrees = |(arg, own): (&&Expr, Element)| {
        let is_held = own == I32 && arg.value.is_some_and(|known| wrapped(known, chosen) == known);
        own == chosen || (is_float(chosen) && !is_float(own)) || is_held
    };
    args.iter().zip(types).all(agrees).then_some(chosen)
}

impl Parser {
    /// The rest of a call, after its `(`.
    pub fn call(&mut self, name: &Token) -> Result<Expr> {
        let known = self.lookup(&name.text).cloned();
        let builtin = name
            .text
            .strip_prefix("atom_")
            .map_or(name.text.to_string(), |op| format!("atomic_{op}"));
        let is_conversion = ["as_", "convert_"].iter().any(|start| builtin.starts_with(start));
        let shape = BUILTINS.iter().find(|row| row.name == builtin).map(|row| row.shape);
        if known.is_none() && shape.is_none() && !is_conversion {
            return self.unknown(name);
        }
        let mut args = Vec::new();
        while !self.eat(")") {
            if !args.is_empty() {
                self.expect(",")?;
            }
            args.push(self.assignment()?);
        }
        self.check_order(&args)?;
        match (known, shape) {
            (Some(Symbol::Function(index)), _) => self.call_function(name, index, args),
            (Some(_), _) => self.refuse(format!("`{}` is no function", name.text)),
            (None, Some(shape)) => self.call_builtin(name, &builtin, shape, args),
            (None, None) => self.call_conversion(name, args),
        }
    }

    /// Refuses a name that nothing declares, with the likely reason.
    pub fn unknown<T>(&self, name: &Token) -> Result<T> {
        let text = &*name.text;
        let scalar = text.trim_end_matches(|c: char| c.is_ascii_digit());
        let stem = text.strip_suffix('f').unwrap_or(text);
        let is_fast = ["native_", "half_", "fast_"].iter().any(|start| text.starts_with(start));
        name.place.refuse(if is_fast || is_listed(INEXACT, text) || is_listed(INEXACT, stem) {
            format!(
                "`{text}` is not in the portable subset, because its last bits differ between \
                 devices and their votes would split; compute it in the kernel from basic \
                 arithmetic, pass it in a table, or give the kernel as `opencl` or `cuda`"
            )
        } else if number_named(scalar).is_some() {
            outside(&format!("the vector type `{text}`"))
        } else if stem != text && find(stem, F32).is_some() {
            format!("`{text}` is not declared; `{stem}` takes a float")
        } else {
            format!("`{text}` is not declared, and is not a built-in of the portable subset")
        })
    }

    fn check_count(&self, name: &Token, wanted: usize, given: usize) -> Result<()> {
        if wanted == given {
            return Ok(());
        }
        self.refuse(format!("`{}` takes {wanted} arguments, but got {given}", name.text))
    }

    /// A call of `emitted`, whose parameters and result have these types.
    fn invoke(
        &mut self,
        emitted: &str,
        args: Vec<Expr>,
        params: &[Type],
        result: Type,
    ) -> Result<Expr> {
        let is_own = |to: &Type| to.qualifiers.space == Space::Private && !to.qualifiers.constant;
        let is_stateful = args.iter().any(|arg| arg.is_stateful)
            || params.iter().any(|param| param.pointee().is_some_and(is_own));
        let mut texts = Vec::from_iter(self.passes_item(emitted).then(|| "tc_here".to_owned()));
        for (at, (arg, param)) in args.into_iter().zip(params).enumerate() {
            let arg = self.converted(arg, param)?;
            self.feed(&parameter_key(emitted, at), &arg);
            texts.push(arg.text);
        }
        Ok(Expr { is_stateful, ..Expr::new(format!("{emitted}({})", texts.join(", ")), result) })
    }

    /// C has no work-item of its own, so the user's functions and `get_*` are handed one.
    fn passes_item(&self, emitted: &str) -> bool {
        self.dialect == Target::C && (!emitted.starts_with("tc_") || emitted.starts_with("tc_get_"))
    }

    fn call_function(&mut self, name: &Token, index: usize, args: Vec<Expr>) -> Result<Expr> {
        let Some(function) = self.functions.get(index).filter(|function| !function.is_kernel)
        else {
            return self.refuse(outside("calling a kernel from a kernel"));
        };
        self.check_count(name, function.params.len(), args.len())?;
        let params: Vec<_> = function.params.iter().map(|(_, param)| param.clone()).collect();
        let (emitted, result) = (function.emitted.clone(), function.result.clone());
        self.body.calls.push(index);
        self.invoke(&emitted, args, &params, result)
    }

    fn call_builtin(
        &mut self,
        name: &Token,
        builtin: &str,
        shape: &str,
        args: Vec<Expr>,
    ) -> Result<Expr> {
        let letters = || shape.chars().skip(1);
        self.check_count(name, letters().count(), args.len())?;
        let having =
            |wanted| args.iter().zip(letters()).filter(move |arg| arg.1 == wanted).map(|arg| arg.0);
        let (number, space) = match having('P').next() {
            Some(pointer) => {
                let target = self.target_of(pointer)?;
                let is_shared = matches!(target.qualifiers.space, Space::Global | Space::Local);
                (target.number().filter(|_| is_shared), target.qualifiers.space)
            }
            None => (shared_type(&having('T').collect::<Vec<_>>()), Space::Private),
        };
        let number = number.filter(|_| having('b').all(|arg| arg.of_type.integer().is_some()));
        let Some((number, row)) = number.and_then(|number| Some((number, find(builtin, number)?)))
        else {
            let types: Vec<_> = args.iter().map(|arg| arg.of_type.decayed().to_string()).collect();
            return self.refuse(format!(
                "there is no `{}` for {}; cast the arguments to one type that it takes",
                name.text,
                types.join(", ")
            ));
        };
        if let Some(&Symbol::Function(index)) = self.maths.get(builtin) {
            return self.call_function(name, index, args);
        }
        if builtin == "barrier" && self.dialect == Target::C {
            self.body.lacks.get_or_insert(super::uses(crate::Feature::Barrier, &name.place));
        }
        self.body.uses_groups |= matches!(builtin, "get_local_id" | "get_group_id");
        let emitted = self.instantiate(row, number, space);
        let params: Vec<_> = letters().map(|letter| type_of(letter, number, space)).collect();
        let result = type_of(row.shape.chars().next().unwrap_or('v'), number, space);
        let (form, shortcut) =
            (self.form_of_builtin(builtin, &args), self.shortcut(builtin, &args, number));
        let mut call = Expr { form, ..self.invoke(&emitted, args, &params, result)? };
        if let Some(shortcut) = shortcut {
            call.text = format!("(({})({shortcut} {}))", spell(number, self.dialect), call.text);
        }
        Ok(call)
    }

    /// Puts `builtin` for this type in the preamble, and gives its name there.
    fn instantiate(&mut self, builtin: &Builtin, number: Element, space: Space) -> String {
        let (name, dialect) = (builtin.name, self.dialect);
        let mut types = builtin.shape.chars().map(|letter| type_of(letter, number, space));
        let result = types.next().unwrap_or(Kind::Void.into());
        let params: Vec<_> = types.collect();
        let template = match (&builtin.body, dialect) {
            (&Body::Same(body), _)
            | (&Body::Each(body, ..), Target::C)
            | (&Body::Each(_, body, _), Target::OpenCl)
            | (&Body::Each(.., body), Target::Cuda) => body.to_owned(),
            (Body::Rounding, Target::OpenCl) => {
                format!("fabs(a) < 0x1p{}f ? {name}(a) : a", if number == F32 { 23 } else { 52 })
            }
            (Body::Library | Body::Rounding | Body::Portable, _) => {
                let prefix = if dialect == Target::C { "__builtin_" } else { "" };
                let suffix = if number == F32 && dialect != Target::OpenCl { "f" } else { "" };
                let args: Vec<_> = ["a", "b", "c"].into_iter().take(params.len()).collect();
                format!("{prefix}{name}{suffix}({})", args.join(", "))
            }
        };
        let mut body = String::new();
        for (at, piece) in template.split('@').enumerate() {
            match find(piece, number).filter(|_| at % 2 == 1) {
                Some(other) => body += &self.instantiate(other, number, space),
                None => body += piece,
            }
        }
        let [least, greatest] = match number.integer_range() {
            Some(limits) => {
                <[_; 2]>::from(limits).map(|limit| integer_text(limit, number, dialect))
            }
            None if number == F32 => ["0x1p-126f", "0x1.fffffep127f"].map(Into::into),
            None => ["0x1p-1022", "0x1.fffffffffffffp1023"].map(Into::into),
        };
        let body = body
            .replace("$HERE", if dialect == Target::C { "tc_here," } else { "" })
            .replace("$T", spell(number, dialect))
            .replace("$U", spell(unsigned(number), dialect))
            .replace("$W", spell(if unsigned(number) == number { U64 } else { I64 }, dialect))
            .replace("$BITS", &(number.size() * 8).to_string())
            .replace("$MIN", &least)
            .replace("$MAX", &greatest);
        let statement = if result.kind == Kind::Void { body } else { format!("return {body}") };
        let emitted = format!("tc_{name}_{}{}", name_of(number), space.keyword().trim_end());
        self.define_helper(emitted, &result, &params, &statement)
    }

    fn define_helper(
        &mut self,
        emitted: String,
        result: &Type,
        params: &[Type],
        body: &str,
    ) -> String {
        if self.instantiated.insert(emitted.clone()) {
            let item = self.passes_item(&emitted).then(|| "const tc_item *tc_here".to_owned());
            let params = params.iter().zip(["a", "b", "c"]);
            let params = params.map(|(param, name)| param.declare(name, self.dialect));
            let params: Vec<_> = item.into_iter().chain(params).collect();
            let head = result.declare(&format!("{emitted}({})", params.join(", ")), self.dialect);
            self.preamble += &format!("{} {head} {{ {body}; }}\n", self.dialect.helper_linkage());
        }
        emitted
    }

    /// The function that converts to the nearest value of an integer type, with NaN as 0.
    pub fn saturating(&mut self, from: Element, to: Element) -> String {
        let dialect = self.dialect;
        let (least, greatest) = to.integer_range().unwrap_or_default();
        let (cast, text) =
            (spell(to, dialect), |value, number| integer_text(value, number, dialect));
        let (too_low, too_high) = match from.integer_range() {
            Some((low, high)) => (
                format!("a < {}", text(least.max(low), from)),
                format!("a > {}", text(greatest.min(high), from)),
            ),
            // Both bounds are powers of two or zero, so a float holds them exactly.
            None => (format!("a <= {least}.0f"), format!("a >= {}.0f", greatest + 1)),
        };
        let (least, greatest) = (text(least, to), text(greatest, to));
        let body = format!(
            "return a != a ? 0 : {too_low} ? {least} : {too_high} ? {greatest} : ({cast})a"
        );
        let emitted = format!("tc_{}_from_{}", name_of(to), name_of(from));
        self.define_helper(emitted, &to.into(), &[from.into()], &body)
    }

    /// `as_T` and `convert_T`, with their suffixes.
    fn call_conversion(&mut self, name: &Token, mut args: Vec<Expr>) -> Result<Expr> {
        let words: Vec<_> = name.text.split('_').collect();
        let to = words.get(1).and_then(|word| number_named(word)).filter(|to| *to != Bool);
        let (Some(to), Some(suffixes)) = (to, words.get(2..)) else { return self.unknown(name) };
        self.check_count(name, 1, args.len())?;
        let Some((from, mut value)) = args.pop().and_then(|arg| Some((arg.of_type.number()?, arg)))
        else {
            return self.refuse(format!("`{}` takes a number", name.text));
        };
        self.note_number(to);
        if name.text.starts_with("as_") && suffixes.is_empty() {
            return self.reinterpret(value, from, to);
        }
        let (saturates, rounding) = match suffixes {
            ["sat", rest @ ..] if !is_float(to) => (true, rest),
            rest => (false, rest),
        };
        let rounding = match (rounding, is_float(to)) {
            _ if name.text.starts_with("as_") => return self.unknown(name),
            ([], _) | (["rte"], true) | (["rtz"], false) => "",
            (["rte"], false) => "rint",
            (["rtp"], false) => "ceil",
            (["rtn"], false) => "floor",
            _ => return self.unknown(name),
        };
        if find(rounding, from).is_some() {
            value = self.call_builtin(name, rounding, "TT", vec![value])?;
        }
        if saturates {
            let emitted = self.saturating(from, to);
            return self.invoke(&emitted, vec![value], &[from.into()], to.into());
        }
        let converted = self.converted(value, &to.into())?;
        Ok(converted.derived(|text| format!("({text})"), to.into()))
    }

    fn reinterpret(&mut self, value: Expr, from: Element, to: Element) -> Result<Expr> {
        let (from_name, to_name) = (name_of(from), name_of(to));
        if from.size() != to.size() || from == Bool {
            return self
                .refuse(format!("`as_{to_name}` cannot take a {from_name}: the sizes differ"));
        }
        let [old, new] = [from, to].map(|number| spell(number, self.dialect));
        // NVIDIA's assembler (13.0 and 13.5) can give 1 as the bits of a comparison that became
        // 1.0f. A byte shuffle that changes nothing keeps it from that.
        let fence = match (self.dialect, from, to) {
            (Target::Cuda, F32, I32 | U32) => {
                r#"asm("prmt.b32 %0, %0, 0, 0x3210;" : "+r"(bits.to));"#
            }
            _ => "",
        };
        let body = format!(
            "union {{ {old} from; {new} to; }} bits; bits.from = a; {fence} return bits.to"
        );
        let emitted = format!("tc_{from_name}_as_{to_name}");
        let emitted = self.define_helper(emitted, &to.into(), &[from.into()], &body);
        self.invoke(&emitted, vec![value], &[from.into()], to.into())
    }
}
