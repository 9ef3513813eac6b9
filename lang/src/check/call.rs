//! Resolves calls: of the source's functions, of built-ins, and of `as_T` and `convert_T`.

use super::scope::Symbol;
use super::{Checker, Operand};
use crate::builtins::{Body, Builtin, INEXACT};
use crate::error::{Result, outside_subset};
use crate::number::{is_float, name_of, number_named, wrapped};
use crate::token::{Token, is_listed};
use crate::tree::{Callee, ExprKind, FunctionId, Global, Helper, Space, Type};
use tercet_core::Element::{self, *};

/// What a called name stands for.
pub(crate) enum Called {
    /// Something that the source declares: a function, or else nothing that can be called.
    Declared(Option<FunctionId>),
    /// A built-in by its usual name, with the letters of its parameters.
    Builtin(String, &'static str),
    /// A name that starts with `as_` or `convert_`.
    Conversion,
}

/// The one type of `args`. An integer goes along with a float, and an `int` constant with any
/// integer type that holds it.
fn shared_type(args: &[&Operand]) -> Option<Element> {
    let types: Vec<_> = args.iter().map(|arg| arg.ty.number()).collect::<Option<_>>()?;
    let chosen =
        types.iter().copied().max_by_key(|own| (is_float(*own), *own != I32)).unwrap_or(I32);
    let agrees = |(arg, own): (&&Operand, Element)| {
        let is_held = own == I32 && arg.value.is_some_and(|known| wrapped(known, chosen) == known);
        own == chosen || (is_float(chosen) && !is_float(own)) || is_held
    };
    args.iter().zip(types).all(agrees).then_some(chosen)
}

impl Checker {
    /// Looks up a name that a `(` follows. This comes before the arguments are read, so that
    /// `printf("...")` is refused for its name.
    pub fn resolve_call(&self, name: &Token) -> Result<Called> {
        let text = &*name.text;
        let builtin = text.strip_prefix("atom_").map_or(text.into(), |op| format!("atomic_{op}"));
        Ok(match (self.scopes.lookup(text), Builtin::params_of(&builtin)) {
            (Some(&Symbol::Function(function)), _) => Called::Declared(Some(function)),
            (Some(_), _) => Called::Declared(None),
            (None, Some(letters)) => Called::Builtin(builtin, letters),
            _ if text.starts_with("as_") || text.starts_with("convert_") => Called::Conversion,
            _ => return Self::undeclared(name),
        })
    }

    pub fn call(&mut self, name: &Token, called: Called, args: Vec<Operand>) -> Result<Operand> {
        self.check_order(&args)?;
        let call = match called {
            Called::Declared(Some(function)) => self.call_function(name, function, args),
            Called::Declared(None) => self.refuse(format!("`{}` is no function", name.text)),
            Called::Builtin(builtin, letters) => self.call_builtin(name, &builtin, letters, args),
            Called::Conversion => self.call_conversion(name, args),
        }?;
        self.module.expressions[call.id].position = name.position.clone();
        Ok(call)
    }

    /// Refuses a name that nothing declares, with the likely reason.
    pub fn undeclared<T>(name: &Token) -> Result<T> {
        let text = &*name.text;
        let scalar = text.trim_end_matches(|c: char| c.is_ascii_digit());
        let stem = text.strip_suffix('f').unwrap_or(text);
        let is_fast = ["native_", "half_", "fast_"].iter().any(|start| text.starts_with(start));
        name.position.refuse(if is_fast || is_listed(INEXACT, text) || is_listed(INEXACT, stem) {
            format!(
                "`{text}` is not in the portable subset, because its last bits differ between \
                 devices and their votes would split; compute it in the kernel from basic \
                 arithmetic, pass it in a table, or give the kernel as `opencl` or `cuda`"
            )
        } else if number_named(scalar).is_some() {
            outside_subset(&format!("the vector type `{text}`"))
        } else if stem != text && Builtin::find(stem, F32).is_some() {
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

    fn call_function(
        &mut self,
        name: &Token,
        id: FunctionId,
        args: Vec<Operand>,
    ) -> Result<Operand> {
        let prototype = self.module.functions[id].prototype.clone();
        if prototype.is_kernel {
            return self.refuse(outside_subset("calling a kernel from a kernel"));
        }
        self.check_count(name, prototype.params.len(), args.len())?;
        self.add_call(Callee::Function(id), (prototype.result, prototype.params), args)
    }

    fn call_helper(&mut self, helper: Helper, args: Vec<Operand>) -> Result<Operand> {
        self.module.globals.push(Global::Helper(helper));
        self.add_call(Callee::Helper(helper), helper.signature(), args)
    }

    fn add_call(
        &mut self,
        callee: Callee,
        (result, params): (Type, Vec<Type>),
        args: Vec<Operand>,
    ) -> Result<Operand> {
        let args = args.into_iter().zip(&params).map(|(arg, param)| self.converted(arg, param));
        let args = args.collect::<Result<Vec<_>>>()?;
        let kind = ExprKind::Call(callee, args.iter().map(|arg| arg.id).collect());
        let mut call = self.add(kind, result, &Vec::from_iter(&args)).non_literal();
        call.changes_variables |= params.iter().filter_map(Type::pointee).any(|pointee| {
            pointee.qualifiers.space == Space::Private && !pointee.qualifiers.is_const
        });
        Ok(call)
    }

    /// Picks the built-in's row by the types of `args`. See [`Builtin::shape`] for `letters`.
    fn call_builtin(
        &mut self,
        name: &Token,
        builtin: &str,
        letters: &str,
        args: Vec<Operand>,
    ) -> Result<Operand> {
        self.check_count(name, letters.len(), args.len())?;
        let lettered = || args.iter().zip(letters.chars());
        let having = |wanted| lettered().filter(move |arg| arg.1 == wanted).map(|arg| arg.0);
        let (number, space) = match having('P').next() {
            Some(pointer) => {
                let pointee = self.pointee_of(pointer)?;
                let is_shared = matches!(pointee.qualifiers.space, Space::Global | Space::Local);
                (pointee.number().filter(|_| is_shared), pointee.qualifiers.space)
            }
            None => (shared_type(&having('T').collect::<Vec<_>>()), Space::Private),
        };
        let number = number.filter(|_| having('b').all(|arg| arg.ty.integer().is_some()));
        let Some((number, builtin)) = number.zip(number.and_then(|of| Builtin::find(builtin, of)))
        else {
            let types: Vec<_> = args.iter().map(|arg| arg.ty.decayed().to_string()).collect();
            return self.refuse(format!(
                "there is no `{}` for {}; cast the arguments to one type that it takes",
                name.text,
                types.join(", ")
            ));
        };
        match self.scopes.lookup_in_maths(&crate::maths::symbol(builtin.name, number)) {
            Some(&Symbol::Function(function)) => self.call_function(name, function, args),
            // The target's own function of that name would give other bits.
            _ if matches!(builtin.body, Body::InMaths) => Self::undeclared(name),
            _ => self.call_helper(Helper::Builtin { builtin, number, space }, args),
        }
    }

    /// `as_T` and `convert_T`, with their suffixes.
    fn call_conversion(&mut self, name: &Token, mut args: Vec<Operand>) -> Result<Operand> {
        let words: Vec<_> = name.text.split('_').collect();
        let to = words.get(1).and_then(|word| number_named(word)).filter(|to| *to != Bool);
        let (Some(to), [function, _, suffixes @ ..]) = (to, &*words) else {
            return Self::undeclared(name);
        };
        self.check_count(name, 1, args.len())?;
        let Some((from, mut value)) = args.pop().and_then(|arg| Some((arg.ty.number()?, arg)))
        else {
            return self.refuse(format!("`{}` takes a number", name.text));
        };
        self.note_number(to);
        let (saturates, rounding) = match (*function, suffixes) {
            ("as", []) => return self.reinterpret(value, from, to),
            ("as", _) => return Self::undeclared(name),
            (_, ["sat", rest @ ..]) if !is_float(to) => (true, rest),
            (_, rest) => (false, rest),
        };
        let rounding = match (rounding, is_float(to)) {
            ([], _) | (["rte"], true) | (["rtz"], false) => None,
            (["rte"], false) => Builtin::find("rint", from),
            (["rtp"], false) => Builtin::find("ceil", from),
            (["rtn"], false) => Builtin::find("floor", from),
            _ => return Self::undeclared(name),
        };
        if let Some(builtin) = rounding {
            let helper = Helper::Builtin { builtin, number: from, space: Space::Private };
            value = self.call_helper(helper, vec![value])?;
        }
        if saturates {
            return self.call_helper(Helper::Saturate { from, to }, vec![value]);
        }
        let converted = self.converted(value, &to.into())?;
        Ok(self.add(ExprKind::Converted(converted.id), to.into(), &[&converted]))
    }

    fn reinterpret(&mut self, value: Operand, from: Element, to: Element) -> Result<Operand> {
        if from.size() != to.size() || from == Bool {
            let (from, to) = (name_of(from), name_of(to));
            return self.refuse(format!("`as_{to}` cannot take a {from}: the sizes differ"));
        }
        self.call_helper(Helper::Reinterpret { from, to }, vec![value])
    }
}
