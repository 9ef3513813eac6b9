//! The threads that serve a runtime beside its supervisor. Each waits for something outside, such as
//! a disk, a driver or a watchdog, and so holds the driver's lock only to report.

mod code_scrubber;
mod heartbeat;
mod journal_writer;
mod ledger_writer;
mod sensors;
mod systemd;

pub(crate) use code_scrubber::CodeScrubber;
pub(crate) use heartbeat::{Heartbeat, OnBeat};
pub(crate) use journal_writer::JournalWriter;
pub(crate) use ledger_writer::{LedgerWriter, OpenLedger};
pub(crate) use sensors::{SensorPaths, SensorThread};
pub(crate) use systemd::Systemd;
