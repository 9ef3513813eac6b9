//! Ctrl-C and SIGTERM, turned into a cancellation so that a run can still write its receipt.

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::signal_name;
use std::thread;
use tercet_job::{Cancellation, Error, Result};

/// From now on, Ctrl-C and SIGTERM do not end the process, but trigger the returned cancellation.
pub fn cancel_on_signal() -> Result<Cancellation> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ]).map_err(Error::io)?;
    let cancellation = Cancellation::default();
    let trigger = cancellation.clone();
    let listen = move || {
        // SIGXFSZ is caught and dropped, so a write beyond the file size limit gives an error.
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            trigger.cancel(format!("interrupted by {}", signal_name(signal).unwrap_or("a signal")));
        }
    };
    thread::Builder::new().spawn(listen).map_err(Error::io)?;
    Ok(cancellation)
}
