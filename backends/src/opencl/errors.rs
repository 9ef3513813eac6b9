//! Turns OpenCL's error codes into failures.

use opencl3::error_codes::*;
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

/// What NVIDIA's driver returns, from any call, once a kernel has used a bad address.
const NVIDIA_FAULT: i32 = -9999;

/// A call that did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Error {
    pub call: &'static str,
    pub code: i32,
    /// The code tells how queued work ended, not what was wrong with a request.
    pub late: bool,
}

impl Error {
    /// Makes errors from the codes with which `call` refuses a request.
    pub fn of(call: &'static str) -> impl Fn(i32) -> Self {
        move |code| Self { call, code, late: false }
    }

    /// Makes errors from the codes with which `call` reports on queued work.
    pub fn late(call: &'static str) -> impl Fn(i32) -> Self {
        move |code| Self { call, code, late: true }
    }
}

impl From<Error> for Failure {
    fn from(Error { call, code, late }: Error) -> Self {
        use ErrorKind::*;
        let (kind, blame) = match (code, late) {
            (CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY, _)
            | (CL_OUT_OF_RESOURCES | CL_INVALID_BUFFER_SIZE, false) => (Resources, Blame::Caller),
            // There is no code for a trap, so drivers use these.
            (NVIDIA_FAULT | CL_INVALID_COMMAND_QUEUE, _)
            | (CL_OUT_OF_RESOURCES | CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, true) => {
                (KernelFault, Blame::Kernel)
            }
            (CL_DEVICE_NOT_FOUND | CL_DEVICE_NOT_AVAILABLE | CL_CONTEXT_TERMINATED_KHR, _) => {
                (DeviceLost, Blame::Driver)
            }
            (CL_BUILD_PROGRAM_FAILURE | CL_INVALID_KERNEL_DEFINITION, false) => {
                (Build, Blame::Kernel)
            }
            (
                CL_COMPILER_NOT_AVAILABLE
                | CL_INVALID_BINARY
                | CL_INVALID_BUILD_OPTIONS
                | CL_INVALID_OPERATION
                | CL_KERNEL_ARG_INFO_NOT_AVAILABLE
                | DLOPEN_FUNCTION_NOT_AVAILABLE,
                false,
            ) => (Unsupported, Blame::Caller),
            (
                CL_INVALID_VALUE
                | CL_INVALID_KERNEL_NAME
                | CL_INVALID_ARG_INDEX
                | CL_INVALID_ARG_VALUE
                | CL_INVALID_ARG_SIZE
                | CL_INVALID_KERNEL_ARGS
                | CL_INVALID_WORK_GROUP_SIZE
                | CL_INVALID_WORK_ITEM_SIZE
                | CL_INVALID_GLOBAL_WORK_SIZE,
                false,
            ) => (InvalidInput, Blame::Caller),
            _ => (DeviceLost, Blame::Unknown),
        };
        if kind == Unsupported {
            let why = match code {
                CL_COMPILER_NOT_AVAILABLE => "its driver has no compiler",
                CL_INVALID_BINARY => "its driver does not know this binary",
                CL_KERNEL_ARG_INFO_NOT_AVAILABLE => "its driver does not describe parameters",
                _ => "its driver lacks something that the code needs",
            };
            return crate::capability::Unsupported::Refused(why.into()).into();
        }
        let hint = "; the kernel probably read or wrote outside its buffers";
        let hint = if kind == KernelFault { hint } else { "" };
        let message = format!("{call} failed with {} ({code}){hint}", error_text(code));
        // Once a command has ended abnormally, nothing in its context can be relied on.
        let fatal = late || matches!(kind, KernelFault | DeviceLost);
        if code == CL_OUT_OF_HOST_MEMORY {
            return Self { fatal, ..crate::HostLimit::MEMORY.failure(message) };
        }
        Self { fatal, ..Self::new(kind, blame, message) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_means_more_when_it_comes_late() {
        for (code, late, kind, fatal) in [
            (CL_OUT_OF_RESOURCES, false, ErrorKind::Resources, false),
            (CL_OUT_OF_RESOURCES, true, ErrorKind::KernelFault, true),
            (CL_OUT_OF_HOST_MEMORY, true, ErrorKind::Resources, true),
            (CL_INVALID_VALUE, false, ErrorKind::InvalidInput, false),
            (CL_INVALID_VALUE, true, ErrorKind::DeviceLost, true),
            (NVIDIA_FAULT, false, ErrorKind::KernelFault, true),
            (-4321, false, ErrorKind::DeviceLost, true),
        ] {
            let failure = Failure::from(Error { call: "clFinish", code, late });
            assert_eq!((failure.kind, failure.fatal), (kind, fatal), "{failure}");
            assert!(failure.message.contains(&code.to_string()), "{failure}");
        }
    }
}
