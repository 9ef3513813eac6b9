//! Networks, arrays on a GPU, and C functions.

use crate::bench::{Bench, ROUND};
use crate::error::{Absent, Result};
use crate::measure::{Contender, Round, interleave, timed};
use crate::on_tercet::Backend;
use crate::peer::{self, Process};
use crate::table::{Line, Target, Unit};
use std::cell::RefCell;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;
use tercet::{Buffer, Kernel, Source};

/// One of the ways in `with_models.py`, on one workload. The peer checks its own results.
struct Way(Rc<RefCell<Process>>, &'static str);

impl Contender for Way {
    fn round(&mut self, length: Duration) -> Result<Round> {
        self.0.borrow_mut().time(format!("{:?}", self.1), length)
    }

    fn finish(&mut self) -> Result<()> {
        self.0.borrow_mut().ask(format!("close {:?}", self.1)).map(drop)
    }
}

/// Each line is one of Tercet's ways, a peer's, and the target for their ratio.
pub fn compare(
    bench: &mut Bench,
    workload: &str,
    lines: &[(&'static str, &'static str, Target)],
) -> Result<()> {
    let process = bench.process(peer::MODELS)?;
    let lacking = process.borrow_mut().ask(format!("load {workload}"))?;
    if !lacking.trim().is_empty() {
        return Err(Absent(lacking.trim().into()).into());
    }
    let mut names: Vec<_> = lines.iter().flat_map(|&(own, peer, _)| [own, peer]).collect();
    names.sort_unstable();
    names.dedup();
    let way = |&name| (Box::new(Way(Rc::clone(&process), name)) as Box<dyn Contender>, 3 * ROUND);
    let figures = interleave(&mut names.iter().map(way).collect::<Vec<_>>(), bench.times(7))?;
    let figure = |name| names.iter().zip(&figures).find(|(of, _)| **of == name).map(|(_, it)| *it);
    for &(own, peer, target) in lines {
        let (ours, theirs) = figure(own).zip(figure(peer)).ok_or("a side is missing")?;
        bench.report(Line::new(own, Unit::Seconds, ours).against(peer, theirs).target(target));
    }
    Ok(())
}

/// A launch that does nothing to its one output.
struct Empty(Kernel, Buffer<u32>);

impl Contender for Empty {
    fn round(&mut self, length: Duration) -> Result<Round> {
        let Self(kernel, out) = self;
        let launch = || if kernel.is_function() { kernel.call() } else { kernel.launch([1]) };
        Round::of(length, || timed(|| Ok(launch().output(&*out).run()?)))
    }

    fn finish(&mut self) -> Result<()> {
        (self.1.read()? == [0]).then_some(()).ok_or_else(|| "an empty launch wrote".into())
    }
}

pub fn empty(bench: &mut Bench) -> Result<()> {
    let (runtime, folder) = (bench.runtime(Backend::Native, "")?, bench.folder.path());
    std::fs::write(folder.join("empty.c"), "int empty(unsigned *out) { return 0; }")?;
    let flags = ["-O2", "-shared", "-fPIC", "-o", "libempty.so", "empty.c"];
    if !Command::new("cc").args(flags).current_dir(folder).status()?.success() {
        return Err("cc could not build the empty function".into());
    }
    let function = Source::library("empty", folder.join("libempty.so"), &["u32* out"])?;
    let kernel = Source::portable("empty", "kernel void empty(global uint *out) {}");
    let open = |source| -> Result<(Box<dyn Contender>, Duration)> {
        Ok((Box::new(Empty(runtime.kernel(source)?, runtime.zeros(1)?)), ROUND))
    };
    let figures = interleave(&mut [open(function)?, open(kernel)?], bench.times(15))?;
    let [function, kernel] = figures.try_into().map_err(|_| "a side is missing")?;
    let line = Line::new("a C function", Unit::Seconds, function).against("a kernel", kernel);
    bench.report(line.target(Target::AtMost(1.0)));
    Ok(())
}
