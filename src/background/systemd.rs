//! Tells systemd that this service is ready, how it stands, and that it is alive.
//!
//! The `sd-notify` crate blocks on a full socket, and cannot reach an abstract one.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

const MAX_STATUS_CHARS: usize = 500;

#[derive(Debug)]
pub(crate) struct Systemd {
    socket: UnixDatagram,
    address: SocketAddr,
}

impl Systemd {
    /// `None` unless systemd has started this process, and listens.
    pub fn connect() -> Option<Self> {
        let path = std::env::var_os("NOTIFY_SOCKET")?;
        let address = match path.as_bytes().strip_prefix(b"@") {
            Some(name) => SocketAddr::from_abstract_name(name),
            None => SocketAddr::from_pathname(path),
        };
        let socket = UnixDatagram::unbound().ok()?;
        socket.set_nonblocking(true).ok()?;
        Some(Self { socket, address: address.ok()? })
    }

    /// `wanted`, or less if the service's `WatchdogSec` calls for that.
    pub fn interval(&self, wanted: Duration) -> Duration {
        let micros = std::env::var("WATCHDOG_USEC").ok().and_then(|it| it.parse().ok());
        let limit = micros.filter(|&it| it > 0).map_or(Duration::MAX, Duration::from_micros);
        wanted.min(limit / 4).max(Duration::from_millis(1))
    }

    /// Every message says all, so one that is lost does no harm.
    pub fn report(&self, is_alive: bool, status: &str) {
        // A line break in a quarantine's reason would begin another command.
        let status = status.replace(char::is_control, " ");
        let beat = if is_alive { "READY=1\nWATCHDOG=1\n" } else { "" };
        let message = format!("{beat}STATUS={status:.MAX_STATUS_CHARS$}\n");
        let _ = self.socket.send_to_addr(message.as_bytes(), &self.address);
    }
}
