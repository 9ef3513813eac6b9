//! Flips a bit in a register while a kernel runs on a CUDA lane. For that one launch, the kernel
//! is built again as PTX, with a few instructions added.

use super::Injection;
use crate::link::Request;
use std::collections::BTreeMap;
use std::sync::Arc;
use tercet_backends::{Binding, Code, Form, Image, Lane, Program, WorkerSpec, backend};
use tercet_core::{Failure, KernelId, Range, Task};

/// PTX for this runs on every later GPU.
const ARCHITECTURE: &str = "compute_75";

#[derive(Default)]
pub(super) struct RegisterFlips {
    /// The lane is a CUDA one.
    pub is_possible: bool,
    /// The source for the next build, if NVRTC can compile it.
    next_source: Option<Arc<Code>>,
    sources: BTreeMap<KernelId, Arc<Code>>,
    /// The kernel of each step of the run that is to be struck.
    steps: Vec<KernelId>,
    /// It stays loaded until the next request, since its launch is only queued.
    loaded: Option<Program>,
}

impl RegisterFlips {
    pub fn new(spec: &WorkerSpec) -> Self {
        Self { is_possible: spec.backend == "cuda", ..Self::default() }
    }

    /// `is_wanted` says that a flip is armed for this request.
    pub fn note(&mut self, lane: &mut dyn Lane, request: &Request, is_wanted: bool) {
        self.loaded.take().into_iter().for_each(|program| lane.programs().unload(program));
        match request {
            Request::Source(source) => {
                self.next_source = source.forms.iter().find_map(|form| match form {
                    Form::Source(code) => Some(Arc::clone(code)),
                    _ => None,
                });
            }
            &Request::Task(Task::Build(id)) => {
                self.sources.extend(self.next_source.take().map(|code| (id, code)));
            }
            Request::Task(Task::Unload(id)) => _ = self.sources.remove(id),
            Request::Task(Task::Run(run)) if is_wanted => {
                let launched = run.work.steps.iter().filter(|step| !step.range.is_empty());
                self.steps = launched.map(|step| step.kernel).collect();
            }
            _ => {}
        }
    }

    /// Launches the struck step's kernel with the flip. False if it cannot be built so.
    pub fn launch(
        &mut self,
        lane: &mut dyn Lane,
        injection: Injection,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<bool, Failure> {
        let Some(image) = self.image(injection, range) else { return Ok(false) };
        let (program, _) = lane.programs().load(&image)?;
        self.loaded = Some(program);
        lane.launch(program, range, args).map(|()| true)
    }

    fn image(&self, injection: Injection, range: &Range) -> Option<Image> {
        let step = injection.step.checked_rem(self.steps.len() as u64)?;
        let code = self.sources.get(self.steps.get(step as usize)?)?;
        let (_, image) = backend("cuda").ok()?.prebuild(code, ARCHITECTURE, None).ok()?;
        // Another module would have variables of its own, which nothing fills.
        let variables = image.signature.as_ref()?.variables.as_ref();
        let is_cooperative = code.needs.iter().any(|need| need.is_cooperative());
        (variables.is_none_or(Vec::is_empty) && !is_cooperative).then_some(())?;
        let ptx = str::from_utf8(&image.bytes).ok()?;
        let bytes = with_flip(ptx, injection, range)?.into_bytes();
        Some(Image { bytes, ..image })
    }
}

/// The register that a line of PTX writes, and its width, if that is 32 or 64 bits.
fn destination(line: &str) -> Option<(&str, u64)> {
    let mut words = line.trim().strip_suffix(';')?.split_whitespace();
    let (operation, register) = (words.next()?, words.next()?.strip_suffix(',')?);
    let bits = match register.trim_end_matches(|c: char| c.is_ascii_digit()) {
        "%r" | "%f" => 32,
        "%rd" | "%fd" => 64,
        _ => return None,
    };
    (!operation.starts_with(['.', '@', '/']) && !operation.starts_with("bar"))
        .then_some((register, bits))
}

/// The same PTX, in which one thread flips one bit, the first time that it passes one instruction
/// of whichever kernel is launched.
fn with_flip(ptx: &str, injection: Injection, range: &Range) -> Option<String> {
    let mut is_due = String::from(".reg .pred %due;\n.reg .b32 %place;\nsetp.eq.u32 %due, 0, 0;\n");
    let names = ["tid.x", "tid.y", "tid.z", "ctaid.x", "ctaid.y", "ctaid.z"];
    let sizes = range.local.map(u64::from).into_iter().chain(range.groups());
    for ((choice, name), size) in (2..).zip(names).zip(sizes) {
        let place = injection.pick(choice).checked_rem(size)?;
        is_due +=
            &format!("mov.u32 %place, %{name};\nsetp.eq.and.u32 %due, %place, {place}, %due;\n");
    }
    let mut parts = ptx.split(".entry ");
    let mut changed = parts.next()?.to_owned();
    for kernel in parts {
        let (head, rest) = kernel.split_once("\n{\n")?;
        let (body, tail) = rest.split_once("\n}\n\n").or_else(|| rest.rsplit_once("\n}"))?;
        let mut lines: Vec<String> = body.lines().map(String::from).collect();
        let sites: Vec<_> = lines.iter_mut().filter(|line| destination(line).is_some()).collect();
        let at = injection.pick(0).checked_rem(sites.len() as u64)?;
        let site = sites.into_iter().nth(at as usize)?;
        let (register, bits) = destination(site)?;
        let mask = 1u64 << (injection.pick(1) % bits);
        *site += &format!(
            "\n@%due xor.b{bits} {register}, {register}, {mask:#x};\nsetp.ne.u32 %due, 0, 0;"
        );
        changed += &format!(".entry {head}\n{{\n{is_due}{}\n}}\n\n{tail}", lines.join("\n"));
    }
    Some(changed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inject::FaultKind;

    #[test]
    fn each_kernel_gets_one_flip_after_an_instruction_that_writes_a_register() {
        let kernel = ".visible .entry k(\n.param .u64 p\n)\n{\n\t.reg .b64 \t%rd<3>;\n\t\
                      ld.param.u64 \t%rd1, [p];\n\tst.global.u32 \t[%rd1], %r1;\n\tret;\n\n}\n\n";
        let (fault, step, duration, unchecked) = Default::default();
        let injection =
            Injection { fault, kind: FaultKind::Register, draw: 5, step, duration, unchecked };
        let changed = with_flip(&kernel.repeat(2), injection, &Range::ONE).unwrap();
        assert_eq!(changed.matches("%rd1, [p];\n@%due xor.b64 %rd1, %rd1, 0x").count(), 2);
        assert_eq!(changed.matches("xor").count(), 2);
        assert_eq!(changed.matches("setp.eq.and.u32 %due, %place, 0, %due;").count(), 12);
    }
}
