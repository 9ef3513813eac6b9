//! The filters, and one cycle of the loop.

use tercet::{Buffer, Cycle, Kernel, Result, Runtime, Source};

pub const TARGETS: usize = 256;
/// Seconds from one tick to the next.
pub const PERIOD: f32 = 0.01;

pub struct Tracker {
    track: Kernel,
    filters: Buffer<f32>,
    readings: Buffer<f32>,
    positions: Buffer<f32>,
    /// The tick that the filters have reached.
    tick: u16,
}

impl Tracker {
    /// Does all that is slow before the loop starts: workers, compilers and memory.
    pub fn new(rt: &Runtime) -> Result<Self> {
        let source = Source::portable("track", include_str!("kalman.cl"))
            .define("SPEED_NOISE", "0.5f")
            .define("READING_NOISE", "0.1f");
        let knowing_nothing = [0.0, 0.0, 100.0, 0.0, 100.0];
        Ok(Self {
            track: rt.kernel(source)?,
            filters: rt.upload(&knowing_nothing.repeat(TARGETS))?,
            readings: rt.zeros(TARGETS)?,
            positions: rt.zeros(TARGETS)?,
            tick: 0,
        })
    }

    /// Gives verified positions before the cycle's deadline, or an error.
    pub fn step(&mut self, cycle: Cycle, tick: u16, readings: &[f32]) -> Result<[f32; TARGETS]> {
        let launch = self.track.launch([TARGETS]).in_out(&self.filters).input(&self.readings);
        let (dt, mut positions) = (f32::from(tick - self.tick) * PERIOD, [0.0; TARGETS]);
        // A cycle that fails leaves the filters as they were, so the next takes a longer step.
        cycle
            .transaction(launch.output(&self.positions).scalar(dt))
            .write(&self.readings, readings)
            .read_into(&self.positions, &mut positions)
            .run()?;
        self.tick = tick;
        Ok(positions)
    }
}

/// Where a simulated target really is.
pub fn true_position(target: usize, tick: u16) -> f32 {
    target as f32 / 50.0 * (f32::from(tick) * PERIOD - 1.0)
}

/// A simulated sensor, which is off by up to half a metre.
pub fn sense(tick: u16) -> [f32; TARGETS] {
    let noise = |target| (target * 37 + usize::from(tick) * 61) % 101;
    std::array::from_fn(|target| true_position(target, tick) + noise(target) as f32 / 100.0 - 0.5)
}
