//! The workloads, their data, and their results as the host computes them.

use crate::{Result, examples};
use std::hint::black_box;
use std::time::{Duration, Instant};

/// The inputs repeat after this many values, so a reference result is cheap at any size.
pub const PERIOD: usize = 1021;
pub const STENCIL_WIDTH: usize = 4096;
pub const MATRIX_SIDE: usize = 8192;
/// What the examples' job files say.
pub const HEAT_RATE: f32 = 0.2;
pub const TILE: usize = 16;

/// What one operation does. The kernels are in `kernels/`, but for the examples'.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// `out = a * x + y`. PyTorch always fuses that, so `a` is 1/4, for which fusing changes no bit.
    Saxpy,
    /// The same in place: each launch needs the last one's result, so checkpoints are taken.
    Chain,
    /// `depth` dependent multiplications and additions for each value.
    Churn,
    /// `depth` steps of a heat stencil, voted on at the end.
    Stencil,
    /// `depth` launches that each change one diagonal of a matrix, voted on at the end.
    Diagonal,
    /// examples/edges, on an image that is the first bytes of `x`.
    Sobel,
    /// examples/heat: `depth` steps with one vote.
    Heat,
    /// examples/matmul: `out = x y`, for square matrices.
    Matmul,
}

impl Task {
    /// Whether the result is `y` itself.
    pub fn is_in_place(self) -> bool {
        matches!(self, Self::Chain | Self::Stencil | Self::Diagonal | Self::Heat)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub task: Task,
    /// Floats in each buffer.
    pub count: usize,
    /// Floats in a row of a buffer.
    pub width: usize,
    pub depth: u32,
}

pub fn churn(x: f32, y: f32, depth: u32) -> f32 {
    (0..depth).fold(y, |value, _| value * 0.99999 + x)
}

/// The depth at which one value's churn takes that long on this processor.
pub fn depth_lasting(time: Duration) -> u32 {
    const TRIAL: u32 = 100_000;
    let trial = |_| {
        let start = Instant::now();
        black_box(churn(black_box(1.0), 1.0, TRIAL));
        start.elapsed()
    };
    let quickest = (0..20).map(trial).min().unwrap_or(time);
    (f64::from(TRIAL) * time.div_duration_f64(quickest)) as u32
}

/// One period of the inputs `x` and `y`: noise between 1 and 2.
fn noise() -> [Vec<f32>; 2] {
    [0x9e37_79b9_u32, 0x85eb_ca6b].map(|factor| {
        let value = |at: u32| f32::from_bits(at.wrapping_mul(factor) >> 9 | 1f32.to_bits());
        (1..=PERIOD as u32).map(value).collect()
    })
}

fn stencil_step(ring: Vec<f32>) -> Vec<f32> {
    let ahead = |by: usize| ring.iter().cycle().skip(by % PERIOD);
    let [left, up] = [1, STENCIL_WIDTH].map(|by| ahead(PERIOD - by % PERIOD));
    let around = ahead(1).zip(left).zip(ahead(STENCIL_WIDTH)).zip(up);
    let cell = |(here, (((right, left), down), up)): (&f32, (((&f32, _), _), _))| {
        0.96 * here + 0.01 * (right + left + down + up)
    };
    ring.iter().zip(around).map(cell).collect()
}

/// The sum of the values' bits.
pub fn checksum<'a>(values: impl IntoIterator<Item = &'a f32>) -> u64 {
    values.into_iter().map(|value| u64::from(value.to_bits())).sum()
}

impl Work {
    pub fn new(task: Task, bytes: usize) -> Self {
        Self::plane(task, bytes / size_of::<f32>(), 1)
    }

    pub fn plane(task: Task, width: usize, height: usize) -> Self {
        Self { task, count: width * height, width, depth: 0 }
    }

    pub fn height(&self) -> usize {
        self.count / self.width
    }

    pub fn depth(self, depth: u32) -> Self {
        Self { depth, ..self }
    }

    pub fn bytes(&self) -> usize {
        self.count * size_of::<f32>()
    }

    pub fn kernel(&self) -> String {
        format!("{:?}", self.task).to_lowercase()
    }

    pub fn inputs(&self) -> [Vec<f32>; 2] {
        noise().map(|period| {
            let mut values = period.repeat(self.count.div_ceil(PERIOD));
            values.truncate(self.count);
            values
        })
    }

    /// Fails unless `found` is the checksum of the result after this many operations.
    pub fn check(&self, found: u64, operations: usize) -> Result<()> {
        let expected = self.checksum_after(operations);
        let wrong = || format!("the result's checksum is {found}, and should be {expected}").into();
        (found == expected).then_some(()).ok_or_else(wrong)
    }

    fn checksum_after(&self, operations: usize) -> u64 {
        let [x, y] = noise();
        let with = |y: Vec<f32>, formula: &dyn Fn(f32, f32) -> f32| -> Vec<f32> {
            x.iter().zip(y).map(|(&x, y)| formula(x, y)).collect()
        };
        let repeat = |times, step: &dyn Fn(_) -> _| (0..times).fold(y.clone(), |y, _| step(y));
        let saxpy = |y| with(y, &|x, y| 0.25 * x + y);
        let period = match self.task {
            Task::Saxpy => repeat(1, &saxpy),
            Task::Chain => repeat(operations, &saxpy),
            Task::Churn => (0..self.depth).fold(y.clone(), |mut y, _| {
                // A step for all values at once, which is many times quicker than value by value.
                y.iter_mut().zip(&x).take(self.count).for_each(|(y, &x)| *y = churn(x, *y, 1));
                y
            }),
            Task::Stencil => repeat(operations * self.depth as usize, &stencil_step),
            Task::Diagonal => repeat(operations, &|y| with(y, &|_, y| y + 1.0)),
            Task::Sobel => return checksum(&examples::sobel(self)),
            Task::Heat => return checksum(&examples::heat(self, operations)),
            Task::Matmul => return checksum(&examples::matmul(self)),
        };
        let is_written = |at: usize| {
            self.task != Task::Diagonal
                || (at - at / MATRIX_SIDE) % MATRIX_SIDE < self.depth as usize
        };
        let values = (0..self.count).zip(period.iter().zip(&y).cycle());
        checksum(values.map(|(at, (new, old))| if is_written(at) { new } else { old }))
    }
}
