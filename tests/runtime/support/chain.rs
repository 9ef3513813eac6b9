//! The workload that most tests run.

use tercet::report::Report;
use tercet::{Buffer, Error, ErrorKind, Guarantee, Kernel, Receipt, Runtime, Source};

const STIR: &str = "
    __kernel void stir(__global uint *state, __global const uint *key, uint round) {
        size_t i = get_global_id(0);
        state[i] = (state[i] ^ key[i]) * 2654435761u + round;
    }";

/// An in-place chain in which any wrong bit, lost launch or doubled launch shows at the end.
pub struct Chain {
    pub rt: Runtime,
    pub kernel: Kernel,
    pub state: Buffer<u32>,
    pub key: Buffer<u32>,
    pub expected: Vec<u32>,
    keys: Vec<u32>,
    round: u32,
}

impl Chain {
    pub fn new(rt: Runtime) -> Self {
        Self::of(rt, 3000)
    }

    pub fn of(rt: Runtime, len: u32) -> Self {
        let kernel = rt.kernel(Source::portable("stir", STIR)).unwrap();
        let expected: Vec<u32> = (0..len).map(|i| i.wrapping_mul(40503) + 1).collect();
        let keys: Vec<u32> = (0..len).map(|i| !i.rotate_left(9)).collect();
        let state = rt.upload(&expected).unwrap().named("state");
        let key = rt.upload(&keys).unwrap().named("key");
        Self { rt, kernel, state, key, expected, keys, round: 0 }
    }

    pub fn launch(&self) -> tercet::Launch<'_> {
        self.kernel
            .launch([self.keys.len()])
            .in_out(&self.state)
            .input(&self.key)
            .scalar(self.round)
    }

    /// Does to `expected` what one launch does.
    pub fn advance(&mut self) {
        for (state, key) in self.expected.iter_mut().zip(&self.keys) {
            *state = (*state ^ key).wrapping_mul(2654435761).wrapping_add(self.round);
        }
        self.round += 1;
    }

    pub fn try_step(&mut self) -> tercet::Result<Receipt> {
        self.launch().run().inspect(|_| self.advance())
    }

    #[track_caller]
    pub fn step(&mut self) -> Report {
        self.try_step().unwrap().report()
    }

    /// Launches back to back, without waiting for late ballots.
    #[track_caller]
    pub fn run(&mut self, launches: usize) -> Vec<Receipt> {
        (0..launches).map(|_| self.try_step().unwrap()).collect()
    }

    #[track_caller]
    pub fn verify(&self) {
        assert!(self.state.read().unwrap() == self.expected, "the state is wrong");
        assert!(self.key.read().unwrap() == self.keys, "the key is wrong");
    }

    /// Checks an error's kind, and its claim that every buffer is as it was.
    #[track_caller]
    pub fn verify_strong(&self, error: &Error, kind: ErrorKind) {
        assert_eq!((error.kind(), error.guarantee()), (kind, Guarantee::Strong), "{error}");
        self.verify();
    }
}
