//! Workers: the processes and threads that hold lanes, seen from both sides.

mod compare;
mod descriptors;
mod ending;
mod entry;
mod exported_memory;
mod handle;
mod local_memory;
mod output;
mod prebuild;
mod probe;
mod process_settings;
mod program;
mod run;
mod salvage;
mod serve;
mod shelf;
mod variables;

pub use ending::keep_exit_statuses;
pub(crate) use exported_memory::ExportHandle;
pub use exported_memory::ExportedMemory;
pub use handle::Worker;
pub(crate) use output::Output;
pub use output::without_worker_output;
pub use prebuild::CompileRequest;
pub use probe::probe;
pub use process_settings::ProcessSettings;
#[cfg(feature = "cuda")]
pub(crate) use program::WHEELS_VARIABLE;
pub use program::{check_worker_program, find_wheels_in};
