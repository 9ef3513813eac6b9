//! A CUDA kernel's `__device__` and `__constant__` variables, and which of them need a binding.
//!
//! The compiler's PTX says which variables exist and how each kernel uses them. `source` reads what
//! only the text shows, such as writes by host code, from the lines that `conditionals` keeps.

mod conditionals;
mod source;

use super::host_code::host_code;
use super::ptx::{self, Declared, Use};
use crate::kernel::portable::PORTABLE_SYMBOL;
use crate::kernel::written_by_another_kernel;
use crate::{Format, Image};
use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_SYMTAB, STT_OBJECT};
use object::read::elf::{FileHeader, Sym};
use std::collections::HashSet;
use tercet_core::{Param, ParamKind, Type, Variable, VariableUse};

/// How the names of the compiler's own data begin, and those of the toolkit's libraries.
const TOOLKIT_PREFIXES: [&str; 13] = [
    "$",
    "{",
    ".",
    "__cudart",
    "__const",
    "__unnamed",
    "__nv",
    "__T",
    "tercet_",
    "cuda::",
    "cub::",
    "thrust::",
    "cooperative_groups::",
];

/// The most variables whose types one compile asks for. Each becomes a parameter, and a kernel's
/// parameters have at most 4 KiB on older GPUs.
const MAX_DESCRIBED: usize = 500;

/// How the symbol of a function's own variable begins. No code outside the function can name one.
const IN_FUNCTION: &str = "_ZZ";

/// The name as the source has it, such as `filter::taps`, or `step::calls` for a function's own.
fn source_name(symbol: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    let demangled = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    let demangled = demangled.and_then(|it| it.demangle_with_options(&options).ok());
    let mut depth = 0;
    let is_outside = |c: &char| {
        depth += i64::from(*c == '(') - i64::from(*c == ')');
        depth == 0 && *c != ')'
    };
    let bare: String = demangled.as_deref().unwrap_or(symbol).chars().filter(is_outside).collect();
    let is_written = |part: &&str| !part.is_empty() && !part.starts_with("_INTERNAL_");
    bare.split("::").filter(is_written).collect::<Vec<_>>().join("::")
}

/// The variable, with its type still unknown. `None` if it belongs to the compiler or a library.
fn untyped(declared: &Declared) -> Option<Variable> {
    let name = source_name(&declared.symbol);
    let is_users = declared.size > 0 && !TOOLKIT_PREFIXES.iter().any(|it| name.starts_with(it));
    let kind = ParamKind::Buffer { pointee: Type::Void, constant: declared.is_constant };
    is_users.then(|| Variable {
        param: Param { name, kind, layout: None },
        symbol: declared.symbol.clone(),
        size: declared.size,
        usage: match declared.own_use {
            Use::None => VariableUse::Unused,
            Use::Load => VariableUse::Read,
            Use::Escape | Use::Store => VariableUse::Written,
        },
        needs_binding: None,
    })
}

fn unqualified_name(variable: &Variable) -> &str {
    variable.param.name.rsplit("::").next().unwrap_or_default()
}

/// Why the kernel would read a wrong value unless the variable is bound to a buffer, if it would.
fn reason_to_bind(
    declared: &Declared,
    name: &str,
    found: &source::SourceFacts,
    has_host: bool,
) -> Option<String> {
    let is_uninitialised = !declared.has_value && !found.initialised.contains(name);
    let only_reads = declared.own_use != Use::Store;
    // If nothing else gives the variable a value, an address that escapes is probably written to.
    let others_write =
        declared.other_use >= if is_uninitialised { Use::Escape } else { Use::Store };
    Some(if declared.own_use == Use::None {
        return None;
    } else if found.written.contains(name) {
        format!("the file's host code writes `{name}`, and host code is never run")
    } else if declared.symbol.starts_with(IN_FUNCTION) {
        return (only_reads && others_write).then(|| written_by_another_kernel(name));
    } else if (declared.is_managed && has_host) || (found.writes_unnamed && only_reads) {
        format!("the file's host code may write `{name}`, and host code is never run")
    } else if declared.is_constant && is_uninitialised {
        format!("the __constant__ `{name}` has no initialiser, so the kernel would read zeros")
    } else if only_reads && others_write {
        written_by_another_kernel(name)
    } else {
        return None;
    })
}

/// The variables of a kernel that was built from `text`. `describe` gives the parameters of a
/// kernel with these parameter types, if that builds.
pub(super) fn of_source<E>(
    declared: &[Declared],
    text: &str,
    describe: impl Fn(&str) -> Result<Option<Vec<Param>>, E>,
) -> Result<Vec<Variable>, E> {
    let (declared, mut variables): (Vec<_>, Vec<_>) =
        declared.iter().filter_map(|it| Some((it, untyped(it)?))).unzip();
    if variables.is_empty() {
        return Ok(variables);
    }
    let mut found = source::read(text, &variables.iter().map(unqualified_name).collect());
    // Where two share a name, the text does not tell which has the initialiser.
    let mut seen = HashSet::new();
    for name in variables.iter().map(unqualified_name).filter(|name| !seen.insert(*name)) {
        found.initialised.remove(name);
    }
    let has_host = host_code(text).is_some();
    for (declared, variable) in declared.iter().zip(&mut variables) {
        variable.needs_binding =
            reason_to_bind(declared, unqualified_name(variable), &found, has_host);
    }

    let is_nameable = |variable: &Variable| !variable.symbol.starts_with(IN_FUNCTION);
    let nameable = variables.iter().filter(|it| is_nameable(it));
    let types: Vec<_> = nameable.map(|it| format!("decltype(&{})", it.param.name)).collect();
    let mut described = Vec::new();
    for types in types.chunks(MAX_DESCRIBED) {
        let mut params = describe(&types.join(", "))?.unwrap_or_default().into_iter();
        described.extend(types.iter().map(|_| params.next()));
    }
    let mut described = described.into_iter();
    variables.retain_mut(|variable| {
        let param = is_nameable(variable).then(|| described.next()?).flatten();
        // The compiler may have copied a `const` variable into the code, out of a binding's reach.
        match (param, &mut variable.param.kind) {
            (
                Some(Param { kind: ParamKind::Buffer { pointee, constant }, layout, .. }),
                ParamKind::Buffer { pointee: untyped, .. },
            ) => {
                (*untyped, variable.param.layout) = (pointee, layout);
                !constant
            }
            _ => variable.usage == VariableUse::Written || variable.needs_binding.is_some(),
        }
    });
    Ok(variables)
}

/// The variables of code whose source is not known. None needs a binding.
pub(crate) fn of_image(format: Format, image: &Image) -> Vec<Variable> {
    let declared = match format {
        _ if image.symbol == PORTABLE_SYMBOL => Vec::new(),
        Format::Ptx => ptx::variables(&String::from_utf8_lossy(&image.bytes), &image.symbol),
        Format::Cubin => in_cubin(&image.bytes).unwrap_or_default(),
        _ => Vec::new(),
    };
    declared.iter().filter_map(untyped).collect()
}

/// Machine code does not tell what a kernel does, so it is taken to use every variable.
fn in_cubin(bytes: &[u8]) -> Option<Vec<Declared>> {
    let sections = FileHeader64::<LE>::parse(bytes).ok()?.sections(LE, bytes).ok()?;
    let symbols = sections.symbols(LE, bytes, SHT_SYMTAB).ok()?;
    let objects = symbols.enumerate().filter(|(_, symbol)| symbol.st_type() == STT_OBJECT);
    let declared = objects.filter_map(|(at, symbol)| {
        let section = sections.section(symbols.symbol_section(LE, symbol, at).ok()??).ok()?;
        let is_constant = match sections.section_name(LE, section).ok()? {
            b".nv.global" | b".nv.global.init" => false,
            b".nv.constant3" => true,
            _ => return None,
        };
        Some(Declared {
            symbol: String::from_utf8_lossy(symbols.symbol_name(LE, symbol).ok()?).into(),
            size: symbol.st_size(LE),
            is_constant,
            own_use: if is_constant { Use::Load } else { Use::Escape },
            ..Declared::default()
        })
    });
    Some(declared.collect())
}

#[cfg(fuzzing)]
pub(super) fn fuzz(text: &str, entry: &str) {
    let _ = of_source(&ptx::variables(text, entry), text, |_| Ok::<_, ()>(None));
    let _ = (source::read(text, &[entry].into()), source_name(text), in_cubin(text.as_bytes()));
}
