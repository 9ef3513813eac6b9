//! Program-scope variables. OpenCL gives the host no way to reach them, so small kernels are added
//! to the source that copy each to and from a buffer.
//!
//! `source` finds the candidates in the text, and `usage` what each function does with them.

pub(super) mod source;
mod usage;

use super::commands::{Commands, run_once};
use super::declarations::BRANCH_MACRO;
use super::objects::{Argument, Buffer, Context, Kernel, Program};
use crate::Code;
use crate::kernel::portable;
use crate::lane::CopyDirection;
use source::Candidate;
use std::collections::HashSet;
use tercet_core::{Failure, Param, Range, Variable, VariableUse};
use tercet_policies::ErrorKind;

const GROUP: u32 = 32;
const MAX_GROUPS: u64 = 1024;
/// The most candidates that each get a build of their own, if they do not build together.
const MAX_TRIED_ALONE: usize = 32;

fn symbol(Candidate { declarator, .. }: &Candidate) -> String {
    format!("tercet_variable_{}_{}_", declarator.branch, declarator.name)
}

/// The variables in `source`, the full text made from `code`, and that source built with their
/// copy kernels. `None` if there are no variables.
pub(super) fn find(
    code: &Code,
    source: &str,
    build: impl Fn(&str) -> Result<Program, Failure>,
) -> Result<Option<(Vec<Candidate>, Program)>, Failure> {
    let expanded = portable::expanded(code).unwrap_or_default();
    let (instrumented, mut found) = source::candidates(source, &expanded, &code.entry);
    let mut seen = HashSet::new();
    found.retain(|it| seen.insert(symbol(it)));
    if found.is_empty() {
        return Ok(None);
    }
    let compiled_kernels = |tried: &[Candidate]| {
        let guarded = |it: &Candidate| {
            format!("\n#ifdef {BRANCH_MACRO}{}\n{}#endif\n", it.declarator.branch, kernels(it))
        };
        Ok::<_, Failure>(
            build(&(instrumented.clone() + &tried.iter().map(guarded).collect::<String>()))?
                .kernel_names()?,
        )
    };
    let names = match compiled_kernels(&found) {
        // Some candidate is no variable.
        Err(failure) if failure.kind == ErrorKind::Build && found.len() <= MAX_TRIED_ALONE => {
            let alone = found.chunks(1).map(|one| match compiled_kernels(one) {
                Err(failure)
                    if failure.kind == ErrorKind::Build && !one.iter().any(|it| it.is_certain) =>
                {
                    Ok(String::new())
                }
                names => names,
            });
            alone.collect::<Result<Vec<_>, _>>()?.join(";")
        }
        names => names?,
    };
    let (names, mut seen): (HashSet<_>, _) = (names.split(';').collect(), HashSet::new());
    found.retain(|it| {
        names.contains(&*(symbol(it) + "size")) && seen.insert(it.declarator.name.clone())
    });
    if let Some(Candidate { declarator, .. }) = found.iter().find(|it| it.is_in_function) {
        return Err(Failure::build(format!(
            "`{}` is `static` inside a function, where it can be neither checked nor bound to a \
             buffer; declare it outside the function",
            declarator.name
        )));
    }
    if found.is_empty() {
        return Ok(None);
    }
    // Without the branch macros, which would change `__LINE__`.
    let program = build(&format!("{source}\n{}", found.iter().map(kernels).collect::<String>()))?;
    Ok(Some((found, program)))
}

fn kernels(candidate: &Candidate) -> String {
    let (symbol, name) = (symbol(candidate), &candidate.declarator.name);
    if candidate.is_in_function {
        return format!("__kernel void {symbol}size(void) {{}}\n");
    }
    let (variable, buffer) =
        (format!("((__global uchar *)&{name})[tercet_at]"), "tercet_to[tercet_at]");
    let each = format!(
        "for (size_t tercet_at = get_global_id(0); tercet_at < sizeof({name}); \
         tercet_at += get_global_size(0))"
    );
    format!(
        "__kernel void {symbol}size(__global ulong *tercet_to) {{ *tercet_to = sizeof({name}); }}
__kernel void {symbol}get(__global uchar *tercet_to) {{ {each} {buffer} = {variable}; }}
__kernel void {symbol}put(__global uchar *tercet_to) {{ {each} {variable} = {buffer}; }}\n"
    )
}

/// Queues a copy between a variable of `program` and a buffer of its size.
pub(super) fn copy(
    commands: &mut Commands,
    program: &Program,
    variable: &Variable,
    buffer: &Buffer,
    way: CopyDirection,
) -> Result<(), Failure> {
    let verb = if way == CopyDirection::ToBuffer { "get" } else { "put" };
    let mut kernel: Kernel = program.kernel(&format!("{}{verb}", variable.symbol))?;
    kernel.set(0, Argument::Buffer(buffer))?;
    let groups = variable.size.div_ceil(GROUP.into()).clamp(1, MAX_GROUPS);
    let range = Range { dims: 1, global: [groups * u64::from(GROUP), 1, 1], local: [GROUP, 1, 1] };
    Ok(commands.launch(&kernel, &range)?)
}

impl Candidate {
    /// Asks `program` for the variable's size, and tests its copy kernels, which overwrite it.
    pub fn confirm(
        self,
        context: &Context,
        program: &Program,
        param: Param,
    ) -> Result<Variable, Failure> {
        let (symbol, mut size) = (symbol(&self), [0; 8]);
        run_once(context, program.kernel(&format!("{symbol}size"))?, &mut size)?;
        let why = || crate::kernel::written_by_another_kernel(&self.declarator.name);
        let needs_binding = self.is_written_elsewhere.then(why);
        let (size, usage) = (u64::from_ne_bytes(size), VariableUse::Written);
        let variable = Variable { param, symbol, size, usage, needs_binding };

        let (mut commands, buffer) = (Commands::new(context)?, context.buffer(size as usize)?);
        let mut first_byte_after = |put: u8| {
            commands.fill(&buffer, 0..size as usize, put)?;
            copy(&mut commands, program, &variable, &buffer, CopyDirection::ToVariable)?;
            copy(&mut commands, program, &variable, &buffer, CopyDirection::ToBuffer)?;
            let mut byte = [0];
            commands.read(&buffer, 0, &mut byte)?;
            Ok::<_, Failure>(byte)
        };
        if [first_byte_after(1)?, first_byte_after(2)?] != [[1], [2]] {
            return Err(Failure::unsupported(format!(
                "the driver gives each kernel its own copy of the variable {}, which can then be \
                 neither checked nor bound; make it a parameter",
                variable.param
            )));
        }
        Ok(variable)
    }
}
