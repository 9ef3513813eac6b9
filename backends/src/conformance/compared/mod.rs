//! Tests that run one portable kernel on several backends, and compare the bits.

mod differential;
mod expression;
mod indices;
mod setting;
mod statement;
mod sweep;
mod vector;

use super::TestSubject;
use crate::DeviceKind::{Cpu, Gpu};
use crate::cpu::native::Native;
use crate::cuda::Cuda;
use crate::opencl::OpenCl;

fn native() -> TestSubject {
    let mut native = TestSubject::new(&Native, Cpu);
    native.cores = (0..std::thread::available_parallelism().unwrap().get()).collect();
    native
}

/// The generated kernels, for a compiler that has no device to run them.
pub(crate) fn generated() -> impl Iterator<Item = crate::Code> {
    differential::seeds().map(|seed| statement::kernel(seed, true).code)
}

#[test]
fn no_check_that_a_proof_leaves_out_could_fail() {
    indices::compare(&native(), 6);
}

mod needs_pocl {
    use super::*;

    #[test]
    #[ignore = "needs PoCL"]
    fn generated_indices_fault_exactly_when_wrong() {
        indices::compare(&TestSubject::new(&OpenCl, Cpu), 1);
    }

    #[test]
    #[ignore = "needs PoCL"]
    fn generated_kernels_agree() {
        differential::compare(&[TestSubject::new(&OpenCl, Cpu), native()]);
    }

    #[test]
    #[ignore = "needs PoCL"]
    fn maths_on_spread_inputs() {
        sweep::measure(&[TestSubject::new(&OpenCl, Cpu), native()], 20);
    }
}

mod needs_rusticl {
    use super::*;

    #[test]
    #[ignore = "needs rusticl"]
    fn generated_integer_kernels_agree() {
        differential::compare(&[
            TestSubject::new(&crate::opencl::tests::Rusticl(&OpenCl), Cpu),
            native(),
        ]);
    }
}

mod needs_gpu {
    use super::*;

    fn subjects() -> [TestSubject; 3] {
        [TestSubject::new(&OpenCl, Gpu), TestSubject::new(&Cuda, Gpu), native()]
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn generated_kernels_agree() {
        differential::compare(&subjects());
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn generated_indices_fault_exactly_when_wrong() {
        subjects().iter().for_each(|subject| indices::compare(subject, 1));
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn maths_on_spread_inputs() {
        sweep::measure(&subjects(), 26);
    }
}
