//! Stops another process, and reaches its memory through `/proc`.

use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tercet_backends::Mapping;

const STOP_LIMIT: Duration = Duration::from_secs(5);

/// Where a thread was stopped.
pub(super) struct Thread {
    pub stack_pointer: u64,
    pub program_counter: u64,
}

/// A process whose threads all stand still until this is dropped. A flip is then one flip, and
/// undoes no write of the process's own.
pub(super) struct Stopped {
    pid: Pid,
    folder: PathBuf,
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// The state and the parent's id, from the `stat` file in `folder`.
fn status(folder: &Path) -> Option<(String, u32)> {
    let stat = fs::read_to_string(folder.join("stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.into(), fields.next()?.parse().ok()?))
}

impl Stopped {
    /// `None` unless the process is alive, and a child of `parent`. The id may come from a process
    /// that has a flipped bit, and no stranger must be struck.
    pub fn new(pid: u32, parent: u32) -> Option<Self> {
        let folder = PathBuf::from(format!("/proc/{pid}"));
        status(&folder).filter(|(state, of)| *of == parent && state != "Z")?;
        let (stopped, began) = (Self { pid: Pid::from_raw(pid as i32)?, folder }, Instant::now());
        kill_process(stopped.pid, Signal::STOP).ok()?;
        for thread in stopped.thread_folders() {
            while status(&thread).is_some_and(|(state, _)| !["T", "Z", "X"].contains(&&*state)) {
                (began.elapsed() < STOP_LIMIT)
                    .then(|| std::thread::sleep(Duration::from_micros(20)))?;
            }
        }
        Some(stopped)
    }

    pub fn kill(self) {
        let _ = kill_process(self.pid, Signal::KILL);
    }

    fn thread_folders(&self) -> impl Iterator<Item = PathBuf> {
        let threads = fs::read_dir(self.folder.join("task")).into_iter().flatten();
        threads.flatten().map(|entry| entry.path())
    }

    /// The threads that `is_wanted`, given each one's name and whether it is the main one.
    pub fn threads(&self, is_wanted: impl Fn(&str, bool) -> bool) -> Vec<Thread> {
        let thread = |folder: PathBuf| {
            let name = fs::read_to_string(folder.join("comm")).ok()?;
            is_wanted(name.trim_end(), folder.file_name() == self.folder.file_name())
                .then_some(())?;
            let call = fs::read_to_string(folder.join("syscall")).ok()?;
            let mut last = call.split_whitespace().rev().map(hex);
            Some(Thread { program_counter: last.next()??, stack_pointer: last.next()?? })
        };
        self.thread_folders().filter_map(thread).collect()
    }

    pub fn mappings(&self) -> Vec<Mapping> {
        Mapping::all_of(self.pid.as_raw_pid().cast_unsigned())
    }

    pub fn memory(&self) -> io::Result<Memory> {
        File::options().read(true).write(true).open(self.folder.join("mem")).map(Memory)
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        let _ = kill_process(self.pid, Signal::CONT);
    }
}

/// A process's memory. A write to its code goes to a private copy of that page.
pub(super) struct Memory(File);

impl Memory {
    pub fn words(&self, addresses: Range<u64>) -> Option<Vec<u64>> {
        let mut words = vec![0; (addresses.end.checked_sub(addresses.start)? / 8) as usize];
        self.0.read_exact_at(bytemuck::cast_slice_mut(&mut words), addresses.start).ok()?;
        Some(words)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.words(address..address.checked_add(8)?)?.pop()
    }

    pub fn write(&self, address: u64, word: u64) -> Option<()> {
        self.0.write_all_at(&word.to_ne_bytes(), address).ok()
    }
}
