//! Puts one kernel, and all that it calls, together as a text for a compiler.

use super::parser::{Body, Function, Parser};
use super::token::Result;
use super::types::{Kind, Space, Type};
use super::{MOST_NESTING, Target, Translation, outside};
use crate::{Error, Source};
use std::collections::HashMap;
use tercet_core::{Param, ParamKind, Signature};

/// A C loop vectorises only with every call inlined. Past this many bytes of inlined source the
/// compile would take too long, so the compiler chooses.
const MOST_INLINED: usize = 512 << 10;

/// The functions that a kernel reaches, each after those that it calls.
#[derive(Default)]
struct Reached<'a> {
    bodies: Vec<&'a Body>,
    /// The length of each function with its calls inlined; `None` while it is being visited.
    inlined_len: HashMap<usize, Option<usize>>,
}

impl<'a> Reached<'a> {
    fn visit(&mut self, functions: &'a [Function], index: usize, depth: usize) -> Result<usize> {
        let Some(Function { name, body, .. }) = functions.get(index) else { return Ok(0) };
        let Some(body) = body else {
            return name.place.refuse(format!("`{}` is called, but never defined", name.text));
        };
        match self.inlined_len.get(&index) {
            Some(&Some(len)) => return Ok(len),
            Some(None) => {
                return name.place.refuse(outside(&format!("recursion, as in `{}`,", name.text)));
            }
            None if depth > MOST_NESTING => {
                return name.place.refuse(format!("calls nest more than {MOST_NESTING} deep"));
            }
            None => self.inlined_len.insert(index, None),
        };
        let len = body.calls.iter().try_fold(body.text.len(), |len, &callee| {
            self.visit(functions, callee, depth + 1).map(|more| len.saturating_add(more))
        })?;
        self.inlined_len.insert(index, Some(len));
        self.bodies.push(body);
        Ok(len)
    }
}

pub(crate) fn assemble(parser: &Parser, code: &Source<'_>) -> Result<Translation> {
    let kernels = || parser.functions.iter().enumerate().filter(|(_, function)| function.is_kernel);
    let Some((index, kernel)) = kernels().find(|(_, kernel)| kernel.name.is(code.entry)) else {
        let kernels = kernels().map(|(_, kernel)| kernel.name.text.to_string()).collect();
        return Err(Error::NoSuchKernel {
            origin: code.origin.into(),
            entry: code.entry.into(),
            kernels,
        });
    };
    let mut reached = Reached::default();
    let inlined_len = reached.visit(&parser.functions, index, 0)?;
    if let Some(lack) = reached.bodies.iter().find_map(|body| body.lacks.clone()) {
        return Err(lack);
    }

    let mut text = match parser.dialect {
        Target::C => {
            let always =
                if inlined_len <= MOST_INLINED { "__attribute__((always_inline))" } else { "" };
            let (prelude, interior) = (include_str!("prelude.h"), parser.interior.macros());
            let footprint = parser.footprint.macros(&parser.interior);
            format!("{prelude}{interior}{footprint}#define TC_INLINE static inline {always}\n")
        }
        // Without the extension a compiler would quietly read `0.1` as a float.
        Target::OpenCl if parser.uses_double => String::from(
            "#ifndef cl_khr_fp64\n#error this device lacks fp64; a float literal ends in f\n#endif\n\
            #pragma OPENCL EXTENSION cl_khr_fp64 : enable\n",
        ),
        Target::OpenCl | Target::Cuda => String::new(),
    };
    text += &parser.preamble;

    text.extend(reached.bodies.iter().map(|body| body.text.as_str()));
    if parser.dialect == Target::C {
        text += &c_arguments(kernel, reached.bodies.iter().any(|body| body.uses_groups));
    }
    let params = kernel.params.iter().map(|(name, param)| Param {
        name: name.as_ref().map(|name| name.text.to_string()).unwrap_or_default(),
        kind: param_kind(param),
        layout: super::signature::layout(param),
    });
    Ok(Translation {
        text,
        uses_floats: parser.uses_floats,
        signature: Signature {
            params: params.collect(),
            implicit_local: false,
            variables: Some(Vec::new()),
        },
    })
}

fn param_kind(param: &Type) -> ParamKind {
    let passed = |of: &Type| match of.kind {
        Kind::Void => tercet_core::Type::Void,
        Kind::Number(number) => tercet_core::Type::Number(number),
        _ => tercet_core::Type::Record(of.size() as u32),
    };
    match param.pointee() {
        Some(to) if to.qualifiers.space == Space::Local => ParamKind::Local,
        Some(to) => ParamKind::Buffer { pointee: passed(to), constant: to.qualifiers.constant },
        None => ParamKind::Value(passed(param)),
    }
}

/// The macros through which a C loop runs the kernel; see [`Target::C`].
fn c_arguments(kernel: &Function, uses_groups: bool) -> String {
    let (mut unpack, mut args) = (String::new(), String::new());
    for (at, (_, param)) in kernel.params.iter().enumerate() {
        let name = format!("tc_arg{at}");
        let declaration = param.decayed().declare(&name, Target::C);
        unpack += &format!("{declaration}; __builtin_memcpy(&{name}, args[{at}], sizeof {name}); ");
        args += &format!(", {name}");
    }
    format!(
        "#define TC_UNPACK(args) {unpack}\n#define TC_CALL(item) {}(item{args})\n#define TC_USES_GROUPS {}\n",
        kernel.emitted,
        u8::from(uses_groups)
    )
}
