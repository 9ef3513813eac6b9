//! How quickly a campaign gets through its trials.

use crate::bench::Bench;
use crate::on_tercet::Backend;
use crate::table::{Line, Target, Unit};
use crate::work::Work;
use tercet::campaign::{Campaign, Mix, Run, Workload};
use tercet::{Builder, Error, Runtime};

struct Saxpy(Work);

impl Workload for Saxpy {
    type Error = Error;

    fn builder(&self) -> Builder {
        Runtime::builder().devices("native")
    }

    fn prepare<'a>(&'a self, runtime: &'a Runtime) -> Result<Run<'a, Error>, Error> {
        let (kernel, [xs, ys]) =
            (runtime.kernel(Backend::Native.source(&self.0))?, self.0.inputs());
        let (x, y) = (runtime.upload(&xs)?, runtime.upload(&ys)?);
        let out = runtime.zeros::<f32>(self.0.count)?;
        Ok(Box::new(move || {
            x.write(&xs).and_then(|()| y.write(&ys))?;
            kernel.launch([self.0.count]).input(&x).input(&y).output(&out).run()?;
            Ok(out.read_bytes()?.to_vec())
        }))
    }
}

/// One runtime, with its start counted in.
pub fn data_faults(bench: &mut Bench, work: Work) -> crate::error::Result<()> {
    let trials = bench.times(8000) as u64;
    let campaign = Campaign { mix: Mix::named("data")?, control: Some(0), ..Campaign::new(trials) };
    let summary = campaign.run(&Saxpy(work))?;
    if let Some(trial) = summary.flawed.first() {
        return Err(format!("a trial went wrong: {trial:?}").into());
    }
    let line = Line::new("one trial", Unit::Seconds, summary.protected.seconds / trials as f64);
    bench.report(line.target(Target::AtMost(1e-3)));
    Ok(())
}
