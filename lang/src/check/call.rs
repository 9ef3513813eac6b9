//! Resolves calls: of the source's functions, of built-ins, and of `as_T` and `convert_T`.

use super::scope::Symbol;
use super::vector::shared_element;
use super::{Checker, Operand};
use crate::builtins::{Body, Builtin, usual_name};
use crate::composites::is_composite;
use crate::error::{Result, outside_subset};
use crate::number::{common, is_float, number_named, vector_named, wrapped};
use crate::token::Token;
use crate::tree::{Callee, ExprKind, FunctionId, Global, Helper, Space, Type};
use tercet_core::Element::{self, *};

/// What a called name stands for.
pub(crate) enum Called {
    /// Something that the source declares: a function, or else nothing that can be called.
    Declared(Option<FunctionId>),
    /// A built-in by its usual name, with the letters of its parameters.
    Builtin(String, &'static str),
    /// One of [`crate::composites`].
    Composite,
    Print,
    /// A name that starts with `as_` or `convert_`.
    Conversion,
}

/// The types that a built-in may work on for these arguments, the best first. Like arguments keep
/// their type, and an `int` constant goes with any integer type that holds it. Others are
/// converted as for an operator; if the built-in does not take that type, to one of their own.
fn candidate_types(args: &[&Operand]) -> Vec<Element> {
    let Some(types) = args.iter().map(|arg| arg.ty.number()).collect::<Option<Vec<_>>>() else {
        return Vec::new();
    };
    let chosen = types.iter().copied().max_by_key(|own| *own != I32).unwrap_or(I32);
    let agrees = |(arg, own): (&&Operand, &Element)| {
        let is_held = *own == I32 && arg.value.is_some_and(|known| wrapped(known, chosen) == known);
        *own == chosen || is_held
    };
    let all = types.iter().copied().fold(I32, common);
    let best = if args.iter().zip(&types).all(agrees) { chosen } else { all };
    let own = types.iter().copied().filter(|own| is_float(*own) == is_float(all));
    // The last is for `mul24`, which takes only 32 bits.
    [best, all].into_iter().chain(own).chain((!is_float(all)).then_some(U32)).collect()
}

impl Checker {
    /// Looks up a name that a `(` follows. The parser reads some calls in a way of their own.
    pub fn resolve_call(&self, name: &Token) -> Result<Called> {
        let text = &*name.text;
        let builtin = usual_name(text);
        Ok(match (self.scopes.lookup(text), Builtin::params_of(&builtin)) {
            (Some(&Symbol::Function(function)), _) => Called::Declared(Some(function)),
            (Some(_), _) => Called::Declared(None),
            (None, Some(letters)) => Called::Builtin(builtin, letters),
            _ if text == "printf" => Called::Print,
            _ if is_composite(text) => Called::Composite,
            _ if text.starts_with("as_") || text.starts_with("convert_") => Called::Conversion,
            _ => return Self::undeclared(name),
        })
    }

    pub fn call(&mut self, name: &Token, called: Called, args: Vec<Operand>) -> Result<Operand> {
        self.check_order(&args)?;
        let call = match called {
            Called::Declared(Some(function)) => self.call_function(name, function, args),
            Called::Declared(None) | Called::Composite | Called::Print => {
                self.refuse(format!("`{}` is not a function", name.text))
            }
            Called::Builtin(builtin, letters) => self.call_builtin(name, &builtin, letters, args),
            Called::Conversion => self.call_conversion(name, args),
        }?;
        self.module.expressions[call.id].position = name.position.clone();
        Ok(call)
    }

    /// Refuses a name that nothing declares, with the likely reason.
    pub fn undeclared<T>(name: &Token) -> Result<T> {
        let text = &*name.text;
        let stem = text.strip_suffix('f').unwrap_or(text);
        name.position.refuse(if stem != text && Builtin::find(stem, F32).is_some() {
            format!("`{text}` is not declared; `{stem}` takes a float")
        } else {
            format!("`{text}` is not declared, and is not a built-in of the portable subset")
        })
    }

    /// Refuses a call of a built-in with arguments of these types.
    pub(super) fn refuse_types<T>(&self, name: &Token, types: &[Type]) -> Result<T> {
        let types: Vec<_> = types.iter().map(Type::to_string).collect();
        let types = if types.is_empty() { "no arguments".into() } else { types.join(", ") };
        self.refuse(format!("there is no `{}` for {types}", name.text))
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
        let writes = match callee {
            Callee::Function(id) => self.module.functions[id].writes_through_pointers,
            Callee::Helper(_) => true,
        };
        call.changes_variables |= writes && params.iter().any(Type::points_to_private);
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
        let types: Vec<_> = args.iter().map(|arg| arg.ty.decayed()).collect();
        let lettered = || args.iter().zip(letters.chars());
        let having = |wanted| lettered().filter(move |arg| arg.1 == wanted).map(|arg| arg.0);
        let operands: Vec<_> = having('T').collect();
        if let Some(width) = types.iter().map(Type::width).max().filter(|width| *width > 1) {
            return match shared_element(&operands)
                .filter(|it| Builtin::find(builtin, *it).is_some())
            {
                Some(element) => {
                    self.call_on_vectors(name, builtin, letters, (element, width), args)
                }
                None => self.refuse_types(name, &types),
            };
        }
        let (numbers, space) = match having('P').next() {
            Some(pointer) => {
                let pointee = self.pointee_of(pointer)?;
                let is_shared = matches!(pointee.qualifiers.space, Space::Global | Space::Local);
                (Vec::from_iter(pointee.number().filter(|_| is_shared)), pointee.qualifiers.space)
            }
            // These exist only for `float`, so any number becomes one.
            None if name.text.starts_with("native_") || name.text.starts_with("half_") => {
                (vec![F32], Space::Private)
            }
            None => (candidate_types(&operands), Space::Private),
        };
        let found = numbers.into_iter().find_map(|of| Some((of, Builtin::find(builtin, of)?)));
        let Some((number, builtin)) =
            found.filter(|_| having('b').all(|arg| arg.ty.integer().is_some()))
        else {
            return self.refuse_types(name, &types);
        };
        match self.scopes.lookup_in_maths(&crate::maths::symbol(builtin.name, number)) {
            Some(&Symbol::Function(function)) => self.call_function(name, function, args),
            // The target's own function of that name would give other bits.
            _ if matches!(builtin.body, Body::InMaths) => Self::undeclared(name),
            _ => self.call_helper(Helper::Builtin { builtin, number, space }, args),
        }
    }

    /// Calls a built-in on each component. A test then gives all ones, and the top bit chooses.
    fn call_on_vectors(
        &mut self,
        name: &Token,
        builtin: &str,
        letters: &str,
        (element, width): (Element, u8),
        args: Vec<Operand>,
    ) -> Result<Operand> {
        self.map_components(args, width, |checker, args| {
            let args = args.into_iter().zip(letters.chars()).map(|(arg, letter)| match letter {
                'T' => checker.converted(arg, &element.into()),
                'b' => checker.top_bit(arg),
                _ => Ok(arg),
            });
            let args = args.collect::<Result<_>>()?;
            let result = checker.call_builtin(name, builtin, letters, args)?;
            let is_test = builtin.starts_with("is") || builtin == "signbit";
            if is_test { checker.mask(result, element) } else { Ok(result) }
        })
    }

    /// `as_T` and `convert_T`, with their suffixes.
    fn call_conversion(&mut self, name: &Token, mut args: Vec<Operand>) -> Result<Operand> {
        let words: Vec<_> = name.text.split('_').collect();
        let named = |word: &&str| vector_named(word).or(number_named(word).map(|it| (it, 1)));
        let to = words.get(1).and_then(named).filter(|to| to.0 != Bool);
        let (Some((to, width)), [function, _, suffixes @ ..]) = (to, &*words) else {
            return Self::undeclared(name);
        };
        self.check_count(name, 1, args.len())?;
        let Some((from, value)) = args.pop().and_then(|arg| Some((arg.ty.element()?, arg))) else {
            return self.refuse(format!("`{}` takes a number or a vector", name.text));
        };
        self.note_number(to);
        match (*function, suffixes) {
            ("as", []) => self.reinterpret(name, value, from, (to, width)),
            ("as", _) => Self::undeclared(name),
            _ if value.ty.width() != width => self.refuse_types(name, &[value.ty.decayed()]),
            _ if width == 1 => self.convert_number(name, value, [from, to], suffixes),
            _ => self.for_each_component(vec![value], width, |checker, [value]| {
                checker.convert_number(name, value, [from, to], suffixes)
            }),
        }
    }

    fn convert_number(
        &mut self,
        name: &Token,
        mut value: Operand,
        [from, to]: [Element; 2],
        suffixes: &[&str],
    ) -> Result<Operand> {
        let (saturates, rounding) = match suffixes {
            ["sat", rest @ ..] if !is_float(to) => (true, rest),
            rest => (false, rest),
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

    fn reinterpret(
        &mut self,
        name: &Token,
        value: Operand,
        from: Element,
        to: (Element, u8),
    ) -> Result<Operand> {
        if value.ty.size() != Type::of_width(to.0, to.1).size() || from == Bool {
            let from = value.ty.decayed();
            return self.refuse(format!("`{}` cannot take {from}: the sizes differ", name.text));
        }
        let from = (from, value.ty.width());
        if from.1 == to.1 && to.1 > 1 {
            return self.for_each_component(vec![value], to.1, |checker, [value]| {
                checker.reinterpret(name, value, from.0, (to.0, 1))
            });
        }
        self.call_helper(Helper::Reinterpret { from, to }, vec![value])
    }
}
