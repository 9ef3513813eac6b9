//! Rows about moving and hashing bytes.

use crate::bench::Bench;
use crate::error::{Absent, Result};
use crate::measure::{Figure, timed};
use crate::on_tercet::Backend;
use crate::table::{Line, Target, Unit};
use crate::work::Work;

pub fn hash_rate(bench: &mut Bench, backend: &str, least: f64) -> Result<()> {
    let runtime = tercet::Runtime::builder().devices(backend).stateless().open();
    let devices = runtime.map_err(|why| Absent(why.to_string()))?.inventory().devices;
    if devices.iter().all(|device| device.kind == tercet::DeviceKind::Cpu) {
        return Err(Absent(format!("`{backend}` has no GPU")).into());
    }
    let rate = tercet_backends::hash_rate(backend, 1 << 30).map_err(|failure| failure.message)?;
    let line = Line::new("1 GiB", Unit::BytesPerSecond, rate.bytes_per_second);
    bench.report(line.target(Target::AtLeast(least)));
    Ok(())
}

/// A write until every lane has checked it, and a read of a result that only the lanes hold.
pub fn transfer(bench: &mut Bench, backend: Backend, work: Work) -> Result<()> {
    let (mut loaded, [x, _]) = (bench.load(backend, work)?, work.inputs());
    let (mut writes, mut reads, mut copies) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..bench.times(5) {
        writes.push(timed(|| Ok(loaded.x.write(&x).and_then(|()| loaded.runtime.settle())?))?);
        loaded.run_routine()?;
        loaded.settle()?;
        reads.push(timed(|| Ok(loaded.out.read_bytes()?))?);
        loaded.run_routine()?;
        loaded.settle()?;
        copies.push(timed(|| Ok(loaded.out.read()?))?);
    }
    crate::measure::Contender::finish(&mut loaded)?;
    for (what, times) in [("write", writes), ("read", reads), ("read to a vector", copies)] {
        let rate = work.bytes() as f64 / Figure::of(times).median;
        bench.report(Line::new(what, Unit::BytesPerSecond, rate));
    }
    Ok(())
}
