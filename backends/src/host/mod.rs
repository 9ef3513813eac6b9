//! The machine that lanes run on, and what it may refuse a process.
//!
//! - `limit`: recognises a limit of the host in an error, and builds the failure that names it.
//! - `memory`: how much memory there is, and how much is left.
//! - `mappings`: what a process has mapped into its memory.
//! - `huge_pages`: Linux's transparent huge pages.
//! - `signals`: keeps a broken pipe from ending the process.
//! - `user_folder`: where a user's cache and state are kept.

mod huge_pages;
mod limit;
mod mappings;
mod memory;
mod signals;
mod user_folder;

pub(crate) use huge_pages::huge_page_size;
pub use huge_pages::prefer_huge_pages;
pub use limit::{HostLimit, or_host_limit, thread_failure};
pub(crate) use limit::{build_failure, folder_failure};
pub use mappings::Mapping;
#[cfg(fuzzing)]
pub(crate) use memory::available_under;
pub use memory::{available_host_memory, oom_kills, total_host_memory};
pub use signals::survive_failed_writes;
pub use user_folder::user_folder;
