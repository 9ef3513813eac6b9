//! A worker's life: how it is started, what it does first, and how its end is noticed.
//!
//! In the parent:
//!
//! - `handle`: [`Worker`] starts, kills and reaps one worker.
//! - `program`: which executable a worker is.
//! - `ending`: why a worker ended.
//! - `probe`, `prebuild`: workers that list devices, or compile one kernel, and then end.
//!   `one_shot` waits for their answer.
//! - `settings`: checks that the cores and priority that a policy asks for can be had.
//! - `fork_guard`: tells the parent from a forked copy of it, which has no workers.
//!
//! In the worker:
//!
//! - `entry`: takes the process over before `main`, and passes it to `serve/`.

mod ending;
mod entry;
mod fork_guard;
mod handle;
mod one_shot;
mod prebuild;
mod probe;
mod program;
mod settings;

pub use ending::keep_exit_statuses;
pub use entry::serve_as_interpreter;
pub use fork_guard::ForkGuard;
pub use handle::Worker;
pub use prebuild::prebuild;
pub use probe::probe;
pub use program::{check_worker_program, find_wheels_in};
pub use settings::{secure_settings, spares_a_core};
