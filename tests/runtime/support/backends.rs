//! Turns one function into a test for each backend.

/// Makes one test of each function per backend, and one on an agent. It takes the device filter.
macro_rules! on_every_backend {
    ($($test:ident),+ $(,)?) => {
        #[cfg(feature = "nats")]
        mod needs_nats {
            $(#[test] #[ignore = "needs nats-server"] fn $test() {
                crate::hosts::on_an_agent("native", super::$test)
            })+
        }
        on_every_local_backend!($($test),+);
    };
}

/// As `on_every_backend`, without the test on an agent.
macro_rules! on_every_local_backend {
    ($($test:ident),+ $(,)?) => {
        mod native {
            $(#[test] fn $test() { super::$test("native") })+
        }
        on_cuda_and_opencl!($($test),+);
    };
}

/// As `on_every_local_backend`, without `native`.
macro_rules! on_cuda_and_opencl {
    ($($test:ident),+ $(,)?) => {
        mod needs_pocl {
            $(#[test] #[ignore = "needs PoCL"] fn $test() { super::$test(crate::support::POCL) })+
        }
        mod needs_gpu_cuda {
            $(#[test] #[ignore = "needs a GPU"] fn $test() { super::$test("cuda") })+
        }
        mod needs_gpu_opencl {
            $(#[test] #[ignore = "needs a GPU"] fn $test() { super::$test("opencl,!cpu") })+
        }
    };
}

/// OpenCL on the CPU alone, even where there is a GPU.
pub const POCL: &str = "cpu,!native,!rust";
