//! Reads a kernel's parameters from the compiler.
//!
//! The driver gives each type only as it is spelt. To learn what a typedef or a struct stands for,
//! a *probe* kernel is added to the source, and run.

use super::layout::Probe;
use super::objects::Kernel;
use super::types::{BuiltIn, PROBE, built_in, preamble};
use super::variables::source::Candidate;
use crate::Image;
use crate::capability::Unsupported;
use opencl3::kernel::*;
use tercet_core::{Failure, Param, ParamKind, Signature, StructLayout, Type};
use tercet_policies::ErrorKind;

/// A parameter as the driver gives it.
struct Declared {
    name: String,
    space: u32,
    constant: bool,
    /// The type of the value, or of what it points to.
    spelling: String,
    /// The length of the rows that the parameter points to, or 1.
    row: u32,
}

impl Declared {
    fn read(kernel: &Kernel, at: u32) -> Result<Self, Failure> {
        let info = |name| kernel.param_info(at, name);
        let name = info(CL_KERNEL_ARG_NAME)?.text();
        let space = info(CL_KERNEL_ARG_ADDRESS_QUALIFIER)?.value();
        let qualifiers: u64 = info(CL_KERNEL_ARG_TYPE_QUALIFIER)?.value();
        Self::new(name, space, qualifiers, info(CL_KERNEL_ARG_TYPE_NAME)?.text())
    }

    fn new(name: String, space: u32, qualifiers: u64, full: String) -> Result<Self, Failure> {
        if full.starts_with("image") && full.ends_with("_t")
            || qualifiers & u64::from(CL_KERNEL_ARG_TYPE_PIPE) != 0
            || full == "sampler_t"
        {
            return Err(not_passable(&name));
        }
        let lengths = full.split('[').skip(1).filter_map(|it| it.split(']').next()?.parse().ok());
        let row = lengths.fold(1, u32::saturating_mul);
        let spelling = match full.strip_suffix('*') {
            // A pointer to rows of an array reads the array's elements.
            Some(pointee) => pointee.split(['[', '(']).next().unwrap_or(pointee).trim().into(),
            None if space == CL_KERNEL_ARG_ADDRESS_PRIVATE => full,
            None => format!("__typeof__(*({full})0)"),
        };
        let constant = space == CL_KERNEL_ARG_ADDRESS_CONSTANT
            || qualifiers & u64::from(CL_KERNEL_ARG_TYPE_CONST) != 0;
        Ok(Self { name, space, constant, spelling, row })
    }

    /// The type, if its spelling is enough to tell, or if it does not matter.
    fn plain_type(&self) -> Option<Type> {
        if self.spelling == "void" || self.space == CL_KERNEL_ARG_ADDRESS_LOCAL {
            return Some(Type::Void);
        }
        self.built_in().as_ref().map(BuiltIn::passed)
    }

    fn built_in(&self) -> Option<BuiltIn> {
        built_in().find(|known| known.name == self.spelling)
    }
}

fn not_passable(name: &str) -> Failure {
    let place = format!("parameter `{name}`");
    Unsupported::Parameter { sort: "an image, a sampler or a pipe", place }.into()
}

/// Checks an image's signature against as much as the driver remembers of the source.
pub(super) fn confirm(kernel: &Kernel, image: &Image) -> Result<(), Failure> {
    image.confirm_signature(
        true,
        (kernel.param_count()? - kernel.local_sizes) as usize,
        |at, declared| {
            let known =
                Declared::read(kernel, at as u32).ok().filter(|it| !it.spelling.is_empty())?;
            let (declared_type, same_space, space) = match (known.space, declared) {
                (CL_KERNEL_ARG_ADDRESS_PRIVATE, ParamKind::Value(it)) => (it, true, "a value"),
                (CL_KERNEL_ARG_ADDRESS_PRIVATE, _) => (Type::Void, false, "a value"),
                (CL_KERNEL_ARG_ADDRESS_LOCAL, it) => {
                    (Type::Void, it == ParamKind::Local, "work-group memory")
                }
                (_, ParamKind::Buffer { pointee, .. }) => (pointee, true, "a buffer"),
                _ => (Type::Void, false, "a buffer"),
            };
            let differs =
                |it: Type| it != declared_type && it != Type::Void && declared_type != Type::Void;
            (!same_space || known.plain_type().is_some_and(differs))
                .then(|| format!("{space} of `{}`", known.spelling))
        },
    )
}

/// `ask` builds a text, runs [`PROBE`] once, and fills the slice from its one argument.
pub(super) fn read(
    kernel: &Kernel,
    source: &str,
    ask: impl Fn(&str, &mut [u32]) -> Result<(), Failure>,
) -> Result<Signature, Failure> {
    let declared = (0..kernel.param_count()?).map(|at| Declared::read(kernel, at));
    let params = describe(&declared.collect::<Result<Vec<_>, _>>()?, source, ask)?;
    Ok(Signature { params, implicit_local: false, variables: Some(Vec::new()) })
}

/// Each variable as the parameter that would point to it.
pub(super) fn of_variables(
    variables: &[Candidate],
    source: &str,
    ask: impl Fn(&str, &mut [u32]) -> Result<(), Failure>,
) -> Result<Vec<Param>, Failure> {
    let declared = variables.iter().map(|Candidate { declarator, .. }| Declared {
        name: declarator.name.clone(),
        space: CL_KERNEL_ARG_ADDRESS_GLOBAL,
        constant: false,
        spelling: format!("__typeof__({}{})", declarator.name, declarator.subscripts),
        row: 1,
    });
    describe(&declared.collect::<Vec<_>>(), source, ask)
}

fn describe(
    declared: &[Declared],
    source: &str,
    ask: impl Fn(&str, &mut [u32]) -> Result<(), Failure>,
) -> Result<Vec<Param>, Failure> {
    let mut answers = vec![[0; 2]; declared.len()];
    if declared.iter().any(|param| param.plain_type().is_none()) {
        ask(&format!("{source}{}", probe(declared)), answers.as_flattened_mut())?;
    }
    let param = |(param, [size, number]): (&Declared, [u32; 2])| {
        // The probe leaves the answer for a plain type unwritten.
        let known = match number.checked_sub(1).filter(|_| param.plain_type().is_none()) {
            Some(at) => Some(built_in().nth(at as usize).ok_or(not_passable(&param.name))?),
            None => param.built_in(),
        };
        let found = param.plain_type().or(known.as_ref().map(BuiltIn::passed));
        let found = found.unwrap_or(Type::Record(size));
        let layout = known.and_then(|BuiltIn { element, width, .. }| {
            let count = if width == 1 { param.row } else { width };
            (count > 1).then(|| StructLayout::vector(element, count))
        });
        let kind = match param.space {
            CL_KERNEL_ARG_ADDRESS_PRIVATE => ParamKind::Value(found),
            CL_KERNEL_ARG_ADDRESS_LOCAL => ParamKind::Local,
            _ => ParamKind::Buffer { pointee: found, constant: param.constant },
        };
        Ok(Param { name: param.name.clone(), kind, layout })
    };
    let mut params: Vec<_> =
        declared.iter().zip(answers).map(param).collect::<Result<_, Failure>>()?;

    let is_struct =
        |(_, param): &(_, &mut Param)| matches!(param.kind.item(), Some(Type::Record(_)));
    let structs = declared.iter().map(|it| &*it.spelling).zip(&mut params).filter(is_struct);
    let (types, structs): (Vec<_>, Vec<_>) = structs.unzip();
    if !types.is_empty() {
        let mut probe = Probe::new(source, &types);
        match ask(&probe.text, probe.answers.as_flattened_mut()) {
            Ok(()) => structs.into_iter().zip(probe.layouts()).for_each(|(to, it)| to.layout = it),
            // The members' names were misread, so the structs are known by their sizes alone.
            Err(failure) if matches!(failure.kind, ErrorKind::Build | ErrorKind::Unsupported) => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(params)
}

/// A kernel that writes, for each parameter, its type's size and number. The numbers count from 1
/// through [`built_in`]; a sampler has the next, and any other type has 0.
fn probe(declared: &[Declared]) -> String {
    let mut text = preamble(declared.iter().map(|param| &*param.spelling));
    let names = built_in().map(|known| (known.condition(false), known.name));
    let names: Vec<_> = names.chain([("1", "sampler_t".into())]).collect();
    text += &format!("__kernel void {PROBE}(__global uint* tercet_out) {{\n");
    for (at, param) in declared.iter().enumerate().filter(|(_, param)| param.plain_type().is_none())
    {
        let (spelling, size_at, number_at) = (&param.spelling, 2 * at, 2 * at + 1);
        text +=
            &format!("tercet_out[{size_at}] = sizeof({spelling});\ntercet_out[{number_at}] =\n");
        for (number, (condition, name)) in (1..).zip(&names) {
            let test = format!("__builtin_types_compatible_p({spelling}, {name})");
            text += &format!("#if {condition}\n{test} ? {number} :\n#endif\n");
        }
        text += "0;\n";
    }
    text + "}\n"
}

#[cfg(fuzzing)]
pub(super) fn fuzz(spelling: &str) {
    let spaces = [CL_KERNEL_ARG_ADDRESS_PRIVATE, CL_KERNEL_ARG_ADDRESS_GLOBAL];
    let declared = spaces.map(|space| Declared::new("x".into(), space, 0, spelling.into()));
    probe(&declared.into_iter().flatten().collect::<Vec<_>>());
}
