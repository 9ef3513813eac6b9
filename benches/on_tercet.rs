//! A workload on Tercet, through the public API.

use crate::error::{Absent, Result};
use crate::kernels;
use crate::measure::{Contender, Round, timed};
use crate::reference::{self, checksum};
use crate::work::{HEAT_RATE, MATRIX_SIDE, TILE, Task, Work, churn};
use std::collections::VecDeque;
use std::time::Duration;
use tercet::{
    Buffer, Element, ErrorKind, Kernel, Launch, Pending, Policy, Receipt, Runtime, Sequence, Source,
};

/// The backend that all lanes use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backend {
    Cuda,
    Native,
    /// OpenCL on the CPU.
    Pocl,
    Rust,
}

impl Backend {
    /// A runtime with the default policy, changed by the keys in `policy`.
    pub fn open(self, policy: &str) -> Result<Runtime> {
        let devices = match self {
            Self::Pocl => "cpu,!native,!rust".into(),
            _ => format!("{self:?}").to_lowercase(),
        };
        match Runtime::builder()
            .policy(Policy::from_toml(policy)?)
            .devices(&devices)
            .stateless()
            .open()
        {
            Err(error) if error.kind() == ErrorKind::NoDevice => {
                Err(Absent(error.to_string()).into())
            }
            opened => Ok(opened?),
        }
    }

    pub fn source(self, work: &Work) -> Source {
        match (self, work.task) {
            (_, Task::Sobel) => Source::portable(work.kernel(), kernels::SOBEL),
            (_, Task::Heat) => Source::portable(work.kernel(), kernels::HEAT),
            (_, Task::Matmul) => Source::cuda(work.kernel(), kernels::MATMUL).define("TILE", TILE),
            (Self::Cuda, _) => Source::cuda(work.kernel(), kernels::GPU),
            (Self::Native | Self::Pocl, _) => Source::portable(work.kernel(), kernels::CPU),
            (Self::Rust, _) => Source::rust("churn", |call| {
                let (x, y) = (call.input::<f32>(0)?, call.input::<f32>(1)?);
                let (out, depth) = (call.output::<f32>(2)?, call.scalar(3)?);
                for ((out, &x), &y) in out.iter_mut().zip(x).zip(y) {
                    *out = churn(x, y, depth);
                }
                Ok(())
            }),
        }
    }
}

/// A workload that is loaded on a runtime, with its kernel and buffers.
pub struct TercetWork {
    pub runtime: Runtime,
    backend: Backend,
    work: Work,
    kernel: Kernel,
    pub x: Buffer<f32>,
    y: Buffer<f32>,
    /// Empty unless the work is on an image.
    image: Buffer<u8>,
    /// `y` itself, for work that is done in place.
    pub out: Buffer<f32>,
    operations: usize,
    /// Launches that may still be waiting for a ballot.
    unsettled: VecDeque<Receipt>,
}

impl TercetWork {
    pub fn new(runtime: &Runtime, backend: Backend, work: Work) -> Result<Self> {
        Self::with_kernel(runtime, backend, work, runtime.kernel(backend.source(&work))?)
    }

    pub fn with_own_buffers(&self) -> Result<Self> {
        Self::with_kernel(&self.runtime, self.backend, self.work, self.kernel.clone())
    }

    pub fn with_kernel(
        runtime: &Runtime,
        backend: Backend,
        work: Work,
        kernel: Kernel,
    ) -> Result<Self> {
        let [x, y] = work.inputs();
        let pixels = if work.task == Task::Sobel { work.count } else { 0 };
        let image = runtime.upload(bytemuck::cast_slice(&x).split_at(pixels).0)?;
        let (x, y) = (runtime.upload(&x)?, runtime.upload(&y)?);
        let out = if work.task.is_in_place() { y.clone() } else { runtime.zeros(work.count)? };
        let (runtime, unsettled) = (runtime.clone(), VecDeque::new());
        runtime.settle()?;
        Ok(Self { runtime, backend, work, kernel, x, y, image, out, operations: 0, unsettled })
    }

    fn over(&self, items: usize, block: usize) -> Launch<'_> {
        match self.backend {
            Backend::Cuda => self.kernel.launch_grid([items.div_ceil(block)], [block]),
            _ => self.kernel.launch([self.work.count]),
        }
    }

    fn saxpy(&self) -> Launch<'_> {
        let Self { x, y, out, work: Work { task, count, .. }, .. } = self;
        let launch = self.over(count.div_ceil(4), 256).input(x);
        let launch =
            if *task == Task::Chain { launch.in_out(y) } else { launch.input(y).output(out) };
        if self.backend == Backend::Cuda { launch.scalar(*count as u32) } else { launch }
    }

    /// Builds a saxpy's launch and checks it, without running it.
    pub fn check(&self) -> Result<()> {
        Ok(self.saxpy().check()?)
    }

    pub fn operation(&self) -> Sequence<'_> {
        let Self { runtime, kernel, x, y, out, work: Work { task, count, depth, .. }, .. } = self;
        let plane @ [width, height] = [self.work.width, self.work.height()];
        let over = |items, block| self.over(items, block);
        let step = |from, to| match task {
            Task::Heat => kernel.launch(plane).input(from).in_out(to).scalar(HEAT_RATE),
            _ => over(*count, 256).input(from).in_out(to).scalar(*count as u32),
        };
        match task {
            Task::Saxpy | Task::Chain => self.saxpy().into(),
            Task::Churn => over(*count, 128).input(x).input(y).output(out).scalar(*depth).into(),
            Task::Stencil | Task::Heat => {
                let there_and_back = runtime.sequence().then(step(y, x)).then(step(x, y));
                there_and_back.iterations(0..u64::from(depth / 2))
            }
            Task::Diagonal => {
                let step = over(MATRIX_SIDE, 256).in_out(y).iteration(Element::U32);
                runtime.sequence().then(step).iterations(0..u64::from(*depth))
            }
            Task::Sobel => {
                let launch = kernel.launch(plane).input(&self.image).output(out);
                launch.scalar(width as i32).scalar(height as i32).into()
            }
            Task::Matmul => {
                let tiles = kernel.launch_grid([width.div_ceil(TILE); 2], [TILE; 2]);
                let sides = [width as i32; 3].into_iter();
                sides.fold(tiles.input(x).input(y).output(out), Launch::scalar).into()
            }
        }
    }

    /// One operation, which need not be unanimous.
    pub fn run(&mut self) -> Result<Receipt> {
        self.operations += 1;
        Ok(self.operation().run()?)
    }

    pub fn submit(&mut self) -> Result<Pending> {
        self.operations += 1;
        Ok(self.operation().submit()?)
    }

    pub fn run_routine(&mut self) -> Result<()> {
        self.run().and_then(|receipt| self.expect_routine(receipt))
    }

    /// Fails, now or by [`settle`](Self::settle), unless every lane agrees.
    pub fn expect_routine(&mut self, receipt: Receipt) -> Result<()> {
        self.unsettled.push_back(receipt);
        self.check_receipts(Receipt::is_settled)
    }

    pub fn settle(&mut self) -> Result<()> {
        self.runtime.settle()?;
        self.check_receipts(|_| true)
    }

    /// Checks the oldest receipts, for as long as they are due.
    fn check_receipts(&mut self, is_due: impl Fn(&Receipt) -> bool) -> Result<()> {
        while let Some(receipt) = self.unsettled.pop_front_if(|receipt| is_due(receipt)) {
            if !receipt.is_routine() {
                return Err(format!("a launch was not unanimous: {:?}", receipt.report()).into());
            }
        }
        Ok(())
    }
}

impl Contender for TercetWork {
    fn round(&mut self, length: Duration) -> Result<Round> {
        let round = Round::of(length, || timed(|| self.run_routine()))?;
        Ok(Round { tail: timed(|| self.settle())?, ..round })
    }

    fn finish(&mut self) -> Result<()> {
        let result = self.out.read_bytes()?;
        reference::check(
            &self.work,
            checksum(bytemuck::cast_slice::<u8, f32>(&result)),
            self.operations,
        )
    }
}
