//! From the devices that the backends find to the lanes that the scheduler may use.
//!
//! | File | Job |
//! |---|---|
//! | `survey` | What the backends found on this host |
//! | `filter`, `cards`, `cores`, `host` | Which devices count, which are one card, and where they are |
//! | `rocm` | The full addresses of AMD's cards |
//! | `layout` | [`LaneLayout`]: every lane, and what its worker opens |
//! | `quarantined_cores` | How the ledger names a CPU lane, and how lanes keep off bad cores |
//! | `selection`, `ranking` | Which devices a kernel prefers |
//! | `unused_gpus` | Why a kernel runs on the CPU though there is a GPU |
//! | `inventory` | The devices as users see them |
//! | `outage` | A lane or device that is out of service, as users see it |

mod cards;
mod cores;
mod filter;
mod host;
pub mod inventory;
mod layout;
mod outage;
mod quarantined_cores;
pub(crate) mod ranking;
pub(crate) mod rocm;
mod selection;
mod survey;
pub(crate) mod unused_gpus;

pub(crate) use cores::Cores;
pub use filter::BACKENDS;
pub(crate) use filter::Filter;
#[cfg(feature = "nats")]
pub(crate) use host::Host;
pub(crate) use host::Machine;
pub use host::split_id;
pub(crate) use layout::{LaneLayout, VIRTUAL};
pub use outage::Outage;
pub use ranking::Rank;
pub use selection::Candidate;
pub(crate) use selection::{Selection, Selector, in_order_of};
pub(crate) use survey::Survey;
