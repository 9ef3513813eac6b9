//! The driver joins the scheduler to workers, the clock and the ledger.
//!
//! There is no scheduler thread on the hot path: the calling thread takes the lock and runs the
//! scheduler itself. The supervisor thread does so only while no caller is waiting.
//!
//! | File | Job |
//! |---|---|
//! | `shared` | What the threads of one runtime share: the locked driver, the clock, the policy |
//! | `lock` | Which thread runs the scheduler and watches the lanes, and who wakes whom |
//! | `state/` | [`Driver`]: feeds the scheduler its events, and carries out its commands |
//! | `scheduler`, `calls`, `connections`, `copies`, `kernels`, `ledger_view` | The parts of `Driver` |
//! | `port`, `bulk_transfer` | Requests to one lane, and the values that move with them |
//! | `supervisor`, `order`, `thread_pool` | Slow work, which is done off the lock |
//! | `observer`, `faults` | The one place where faults are injected and campaigns watch |

mod bulk_transfer;
mod calls;
mod connections;
mod copies;
#[cfg(feature = "inject")]
pub(crate) mod faults;
mod kernels;
mod ledger_view;
mod lock;
mod observer;
mod order;
mod port;
mod scheduler;
mod shared;
mod state;
pub(crate) mod supervisor;
#[cfg(test)]
#[cfg(feature = "rust")]
mod tests;
mod thread_pool;

pub(crate) use calls::{Given, RecordCell, Submission};
pub(crate) use kernels::KernelCode;
pub(crate) use ledger_view::Unwritten;
pub(crate) use observer::SensorReport;
pub(crate) use order::{Check, Written};
pub(crate) use shared::SharedDriver;
pub(crate) use state::{Driver, Handle};

/// The observer of this build.
type Observer = std::cfg_select! {
    feature = "inject" => faults::FaultObserver,
    _ => observer::NoObserver,
};
