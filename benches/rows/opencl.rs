//! Rows about unedited OpenCL on the CPU: an upload, launches and a read, in processor time. Three
//! lanes cannot take less than three times the peer's one run.

use super::footprint::processor_seconds;
use crate::bench::Bench;
use crate::error::Result;
use crate::measure::Figure;
use crate::on_tercet::Backend;
use crate::reference::checksum;
use crate::table::{Line, Target, Unit};
use crate::work::HEAT_RATE;
use crate::{kernels, peer};
use std::cell::RefCell;
use tercet::{Buffer, Runtime, Source};

struct Image {
    kernel: &'static str,
    side: usize,
    launches: usize,
    /// Processor time is counted in hundredths of a second, so a round does the work this often.
    repeats: usize,
}

impl Image {
    fn buffers(&self, runtime: &Runtime) -> Result<[Buffer<f32>; 2]> {
        Ok([runtime.zeros(self.side.pow(2))?, runtime.zeros(self.side.pow(2))?])
    }
}

pub fn stencil(bench: &mut Bench) -> Result<()> {
    let image = Image { kernel: "heat", side: 256, launches: 60, repeats: 30 };
    let runtime = bench.runtime(Backend::Pocl, "")?;
    let heat = runtime.kernel(Source::opencl("heat", kernels::HEAT))?;
    let step = |from, to| heat.launch([image.side; 2]).input(from).in_out(to).scalar(HEAT_RATE);
    let buffers @ [a, b] = &image.buffers(&runtime)?;
    let pairs = image.launches as u64 / 2;
    compare(bench, (&runtime, buffers), &image, ("singly", 4.5), || {
        (0..pairs).try_for_each(|_| step(a, b).run().and_then(|_| step(b, a).run()).map(drop))
    })?;
    compare(bench, (&runtime, buffers), &image, ("as a sequence", 4.5), || {
        runtime.sequence().then(step(a, b)).then(step(b, a)).iterations(0..pairs).run().map(drop)
    })
}

pub fn convolution(bench: &mut Bench) -> Result<()> {
    let image = Image { kernel: "blur", side: 2048, launches: 1, repeats: 8 };
    let runtime = bench.runtime(Backend::Pocl, "")?;
    let blur = runtime.kernel(Source::opencl("blur", kernels::CPU))?;
    let buffers @ [a, b] = &image.buffers(&runtime)?;
    compare(bench, (&runtime, buffers), &image, ("three lanes", 3.5), || {
        blur.launch([image.side; 2]).input(a).output(b).run().map(drop)
    })
}

/// `launch` works on two buffers, and leaves the result in the first after an even number of
/// launches.
fn compare(
    bench: &mut Bench,
    (runtime, [a, b]): (&Runtime, &[Buffer<f32>; 2]),
    &Image { kernel, side, launches, repeats }: &Image,
    (case, most): (&str, f64),
    launch: impl Fn() -> tercet::Result<()>,
) -> Result<()> {
    let pocl = bench.process(peer::POCL_ONCE)?;
    let values = Vec::from_iter((0..side * side).map(|at| (at % 251) as f32 / 256.0));
    let result = RefCell::new(values.clone());
    let operate = || {
        a.write(&values)?;
        launch()?;
        (if launches % 2 == 0 { a } else { b }).read_into(&mut result.borrow_mut())
    };
    operate()?;
    let [own, theirs] = median_processor_seconds(
        bench.times(7),
        (runtime, || (0..repeats).try_for_each(|_| operate())),
        (&pocl, &format!("{kernel} {side} {launches} {repeats}")),
        || Ok(checksum(result.borrow().iter())),
    )?;
    let line = Line::new(case, Unit::Seconds, own / repeats as f64);
    bench.report(line.against("PyOpenCL, once", theirs).target(Target::AtMost(most)));
    Ok(())
}

/// Tercet's processor time for `work`, and the time that PoCL gives for `request`. The two take
/// turns, and their results must have the same checksum in each round.
pub fn median_processor_seconds(
    rounds: usize,
    (runtime, work): (&Runtime, impl Fn() -> tercet::Result<()>),
    (pocl, request): (&RefCell<peer::Process>, &str),
    own_checksum: impl Fn() -> Result<u64>,
) -> Result<[f64; 2]> {
    let (mut own, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        runtime.settle()?;
        let before = processor_seconds(runtime)?;
        work()?;
        runtime.settle()?;
        own.push(processor_seconds(runtime)? - before);

        let answer = pocl.borrow_mut().ask(request.into())?;
        let (seconds, sum) =
            answer.trim().split_once(' ').ok_or("the peer's answer is cut short")?;
        if sum.parse::<u64>()? != own_checksum()? {
            return Err("Tercet and PoCL give different results".into());
        }
        theirs.push(seconds.parse()?);
    }
    Ok([own, theirs].map(|times| Figure::of(times).median))
}
