//! Rows about kernels with barriers and vectors: a `native` lane's processor time against PoCL's.

use super::opencl::median_processor_seconds;
use crate::bench::Bench;
use crate::error::Result;
use crate::on_tercet::Backend;
use crate::reference::checksum;
use crate::table::{Line, Target, Unit};
use crate::{kernels, peer};
use tercet::Source;

/// Processor time is counted in hundredths of a second, so a round needs many launches.
const LAUNCHES: usize = 40;
const LANES: usize = 3;

/// A launch of a kernel in groups.cl.
#[derive(Clone, Copy)]
pub struct GroupWork {
    pub kernel: &'static str,
    pub n: usize,
    /// The floats in each input, and in the output.
    pub floats: [usize; 2],
    pub global: [usize; 2],
    pub local: [usize; 2],
}

/// Tercet's figure is all that the caller and the workers spend, hashing included, for each lane.
pub fn against_pocl(bench: &mut Bench, work: GroupWork) -> Result<()> {
    let GroupWork { kernel: name, n, floats: [inputs, outputs], global, local } = work;
    let (runtime, pocl) = (bench.runtime(Backend::Native, "")?, bench.process(peer::POCL_GROUPS)?);
    let kernel = runtime.kernel(Source::portable(name, kernels::GROUPS))?;
    let values = Vec::from_iter((0..inputs).map(|at| (at % 251) as f32 / 256.0));
    let (a, b, out) =
        (runtime.upload(&values)?, runtime.upload(&values)?, runtime.zeros::<f32>(outputs)?);
    let launch = || {
        kernel.launch_groups(global, local).input(&a).input(&b).output(&out).scalar(n as i32).run()
    };
    launch()?;
    let sizes =
        [global, local].as_flattened().iter().map(|size| format!(" {size}")).collect::<String>();
    let [own, theirs] = median_processor_seconds(
        bench.times(5),
        (&runtime, || (0..LAUNCHES).try_for_each(|_| launch().map(drop))),
        (&pocl, &format!("{name} {LAUNCHES} {n} {inputs} {outputs}{sizes}")),
        || Ok(checksum(&out.read()?)),
    )?;
    let line = Line::new("processor time per lane", Unit::Seconds, own / (LAUNCHES * LANES) as f64);
    bench.report(line.against("PoCL, once", theirs).target(Target::AtMost(1.0)));
    Ok(())
}
