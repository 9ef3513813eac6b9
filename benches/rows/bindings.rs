//! What the C and Python interfaces add to a launch.

use crate::bench::{Bench, ROUND};
use crate::error::Result;
use crate::measure::{Contender, Round, interleave, timed};
use crate::on_tercet::{Backend, TercetWork};
use crate::peer::{self, Data, Peer, Program};
use crate::table::{Line, Target, Unit};
use crate::work::Work;
use std::time::Duration;

/// Each interface, with the most seconds that it may add.
pub const C: (Program, f64) = (peer::TERCET_C, 1e-6);
pub const PYTHON: (Program, f64) = (peer::TERCET_PYTHON, 10e-6);

/// A launch that is built and checked, but not run. No lane takes part, so its time is far
/// steadier.
struct Checks(TercetWork);

impl Contender for Checks {
    fn round(&mut self, length: Duration) -> Result<Round> {
        Round::of(length, || timed(|| self.0.check()))
    }

    fn finish(&mut self) -> Result<()> {
        self.0.run()?;
        self.0.finish()
    }
}

/// Compares whole launches, and then the calls alone, with Rust's.
pub fn added(
    bench: &mut Bench,
    (program, most): (Program, f64),
    backend: Backend,
    work: Work,
) -> Result<()> {
    let (data, devices) = (Data::new(work)?, format!("{backend:?}").to_lowercase());
    let in_rust: [(_, Box<dyn Contender>); 2] = [
        ("run", Box::new(bench.load(backend, work)?)),
        ("check", Box::new(Checks(bench.load(backend, work)?))),
    ];
    for (call, rust) in in_rust {
        let bound = Peer::open(bench.process(program)?, &format!("{call}-{devices}"), &data)?;
        let figures = interleave(&mut [(rust, ROUND), (Box::new(bound), ROUND)], bench.times(15))?;
        let [rust, bound] = figures.try_into().map_err(|_| "a side is missing")?;
        bench.report(Line::new(call, Unit::Seconds, bound).against("Rust", rust));
        let added = Line::new(&format!("{call}, added"), Unit::Seconds, bound.median - rust.median);
        bench.report(added.target(Target::AtMost(most)));
    }
    Ok(())
}

pub fn python_against_torch(bench: &mut Bench, work: Work) -> Result<()> {
    let data = Data::new(work)?;
    let mut open = |program, variant| -> Result<(Box<dyn Contender>, Duration)> {
        Ok((Box::new(Peer::open(bench.process(program)?, variant, &data)?), ROUND))
    };
    let mut sides = [open(peer::TERCET_PYTHON, "run-cuda")?, open(peer::TORCH, "three")?];
    let figures = interleave(&mut sides, bench.times(9))?;
    let [tercet, torch] = figures.try_into().map_err(|_| "a side is missing")?;
    let line =
        Line::new("three lanes", Unit::Seconds, tercet).against("PyTorch, 3 and equal", torch);
    bench.report(line.target(Target::Faster(2.0)));
    Ok(())
}
