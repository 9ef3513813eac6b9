//! The workloads and their inputs.

use std::hint::black_box;
use std::time::{Duration, Instant};

/// The inputs repeat after this many values, so a reference result is cheap at any size.
pub const PERIOD: usize = 1021;
pub const STENCIL_WIDTH: usize = 4096;
pub const MATRIX_SIDE: usize = 8192;
/// What the examples' job files say.
pub const HEAT_RATE: f32 = 0.2;
pub const TILE: usize = 16;

/// What one operation does. The kernels are in `kernels/` and in `../examples`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// `out = a * x + y`. PyTorch always fuses that, so `a` is 1/4, for which fusing changes no
    /// bit.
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

/// A task at one size.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub task: Task,
    /// Floats in each buffer.
    pub count: usize,
    /// Floats in a row of a buffer.
    pub width: usize,
    /// How many steps an operation has, for the tasks that say so.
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
pub fn noise() -> [Vec<f32>; 2] {
    [0x9e37_79b9_u32, 0x85eb_ca6b].map(|factor| {
        let value = |at: u32| f32::from_bits(at.wrapping_mul(factor) >> 9 | 1f32.to_bits());
        (1..=PERIOD as u32).map(value).collect()
    })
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
}
