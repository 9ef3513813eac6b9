//! Wakes an event loop from any thread without the GIL, through a descriptor that the loop watches.

use crate::error::exception;
use crate::pending::lock;
use pyo3::prelude::*;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Wake, Waker};
use tercet::Error;

/// Both ends close together, so a ring never meets a broken pipe or a reused descriptor.
struct Line {
    reader: UnixStream,
    writer: UnixStream,
    /// The numbers rung and not yet taken. The socket holds one byte while there are any.
    rung: Mutex<Vec<u64>>,
}

/// Rings a bell with one number. It does nothing once the bell is gone.
struct Ringer(Weak<Line>, u64);

impl Wake for Ringer {
    fn wake(self: Arc<Self>) {
        let Some(line) = self.0.upgrade() else { return };
        let mut rung = lock(&line.rung);
        if rung.is_empty() {
            let _ = (&line.writer).write(&[0]);
        }
        rung.push(self.1);
    }
}

#[pyclass(frozen, module = "tercet._native")]
pub struct Bell(Arc<Line>);

impl Bell {
    pub fn waker(&self, number: u64) -> Waker {
        Arc::new(Ringer(Arc::downgrade(&self.0), number)).into()
    }
}

#[pymethods]
impl Bell {
    #[new]
    fn new() -> PyResult<Self> {
        let open = || -> io::Result<_> {
            let (reader, writer) = UnixStream::pair()?;
            reader.set_nonblocking(true)?;
            Ok(Self(Arc::new(Line { reader, writer, rung: Mutex::default() })))
        };
        open()
            .map_err(|cause| exception(Error::host(format!("a launch cannot be awaited: {cause}"))))
    }

    /// It can be read while there are numbers to take.
    fn fileno(&self) -> i32 {
        self.0.reader.as_raw_fd()
    }

    /// The numbers that it has been rung with since the last call.
    fn take(&self) -> Vec<u64> {
        let mut rung = lock(&self.0.rung);
        let _ = (&self.0.reader).read(&mut [0]);
        std::mem::take(&mut rung)
    }
}
