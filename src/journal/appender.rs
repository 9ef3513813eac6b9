//! Adds records to a journal, and rotates its files.
//!
//! Each batch starts from what is on disk, so a crash, a failed write and another process that
//! shares the journal are all one case.

use super::folder::LockedFolder;
use super::format::{Body, Chain, Entry, Gap, Line, MAX_LINE_BYTES, VERSION, check_version};
use serde_json::Value;
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// The size limit is divided among this many files.
const FILES: u64 = 16;
/// More than the first record of a file takes, or its last.
const FRAME_BYTES: u64 = 512;
/// The most records that are repeated in each new file.
const MOST_CONTEXT: usize = 256;

pub(crate) struct Appender {
    folder: PathBuf,
    size: u64,
    run: String,
    /// This run's start, its kernels and what it has out of service, the oldest first.
    context: Vec<Entry>,
    /// The first line of the file that was last written to, which has all the context.
    last_header: Vec<u8>,
}

impl Appender {
    pub fn new(folder: PathBuf, size: u64, run: String) -> Self {
        Self { folder, size, run, context: Vec::new(), last_header: Vec::new() }
    }

    /// Takes entries from the front as they reach the disk.
    pub fn append(&mut self, pending: &mut VecDeque<Entry>) -> io::Result<()> {
        crate::durable::create_dir(&self.folder)?;
        let folder = LockedFolder::new(&self.folder, File::try_lock)?;
        while !pending.is_empty() {
            let file = self.newest(&folder)?;
            let (text, count) = self.lines_that_fit(&file, pending)?;
            if count == 0 {
                self.rotate(&folder, &file)?;
                continue;
            }
            file.append(&text)?;
            self.last_header = file.header;
            pending.drain(..count).for_each(|entry| self.keep_if_context(entry));
        }
        Ok(())
    }

    fn file_size(&self) -> u64 {
        self.size / FILES
    }

    /// The lines for as many entries as the file has room for. A new file has room for one.
    fn lines_that_fit(
        &self,
        file: &Tail,
        pending: &VecDeque<Entry>,
    ) -> io::Result<(String, usize)> {
        let (mut text, mut chain, mut count) = (String::new(), file.chain, 0);
        for entry in self.context.iter().filter(|_| file.header != self.last_header) {
            let (line, after) = chain.append(&self.run, entry)?;
            if (text.len() + line.len()) as u64 <= self.file_size() / 4 {
                (text, chain) = (text + &line, after);
            }
        }
        for entry in pending {
            let (mut line, mut after) = chain.append(&self.run, entry)?;
            if line.len() as u64 > MAX_LINE_BYTES.min(self.file_size() / 2) {
                let mut gap = Gap::default();
                gap.add(&entry.body);
                (line, after) = chain.append(&self.run, &Entry::new(entry.time, Body::Gap(gap)))?;
            }
            if file.len + (text.len() + line.len()) as u64 + 2 * FRAME_BYTES > self.file_size() {
                break;
            }
            (text, chain, count) = (text + &line, after, count + 1);
        }
        Ok((text, count))
    }

    fn keep_if_context(&mut self, entry: Entry) {
        let subject = |body: &Body| match body {
            Body::Start(_) => Some(Value::Null),
            Body::Kernel { name, digest, .. } => Some(serde_json::json!([name, digest])),
            Body::Event(fields) => {
                let is_standing =
                    ["degraded", "released"].contains(&fields.get("event")?.as_str()?);
                fields.get("id").filter(|_| is_standing).cloned()
            }
            _ => None,
        };
        let Some(own) = subject(&entry.body) else { return };
        self.context.retain(|old| subject(&old.body).as_ref() != Some(&own));
        if self.context.len() == MOST_CONTEXT {
            let oldest = self.context.iter().position(|it| matches!(it.body, Body::Kernel { .. }));
            self.context.remove(oldest.unwrap_or(1));
        }
        let is_release = match &entry.body {
            Body::Event(fields) => fields.get("event").is_some_and(|event| event == "released"),
            _ => false,
        };
        self.context.extend((!is_release).then_some(Entry { repeated: true, ..entry }));
    }

    /// The file to write to. It is made if there is none, and an unfinished rotation is undone.
    fn newest(&self, folder: &LockedFolder) -> io::Result<Tail> {
        let numbers = folder.numbers()?;
        let Some(&number) = numbers.last() else { return self.create(folder, 1, Chain::default()) };
        let file = Tail::open(folder, number)?;
        if file.is_closed {
            // Its successor was removed. That number stays unused, so that the removal shows.
            return self.create(folder, number.saturating_add(2), file.chain);
        }
        if let [.., before, _] = *numbers
            && file.len == file.header.len() as u64
            && let before = Tail::open(folder, before)?
            && !before.is_closed
        {
            return folder.remove(number).map(|()| before);
        }
        Ok(file)
    }

    /// The new file comes first, so a file that says that it is continued always is.
    fn rotate(&self, folder: &LockedFolder, full: &Tail) -> io::Result<()> {
        let (last_line, chain) = full.chain.append(&self.run, &Entry::now(Body::Continued))?;
        let number = full.number.checked_add(1).ok_or(io::ErrorKind::InvalidFilename)?;
        let oldest = self.create(folder, number, chain)?.oldest;
        full.append(&last_line)?;
        folder.numbers()?.into_iter().filter(|&it| it < oldest).try_for_each(|it| folder.remove(it))
    }

    fn create(&self, folder: &LockedFolder, number: u64, chain: Chain) -> io::Result<Tail> {
        let (mut oldest, mut taken) = (number, self.file_size() + 2 * FRAME_BYTES);
        let numbers = folder.numbers()?;
        for &older in numbers.iter().rev() {
            taken = taken.saturating_add(fs::metadata(folder.path_of(older))?.len());
            if taken > self.size {
                break;
            }
            oldest = older;
        }
        // If somebody has removed files that were to be kept, that must still show.
        if let Some(&newest) = numbers.last().filter(|_| taken <= self.size) {
            oldest = oldest.min(Tail::open(folder, newest)?.oldest);
        }
        let header = Body::File { version: VERSION, number, oldest, previous: chain.hash };
        folder.create(number, &chain.append(&self.run, &Entry::now(header))?.0)?;
        Tail::open(folder, number)
    }
}

/// The two ends of a file.
struct Tail {
    file: File,
    number: u64,
    header: Vec<u8>,
    oldest: u64,
    /// Up to the end of its last whole line.
    len: u64,
    chain: Chain,
    is_closed: bool,
}

impl Tail {
    /// Cuts off a line that a crash left unfinished. Other damage stays, for a check to find.
    fn open(folder: &LockedFolder, number: u64) -> io::Result<Self> {
        let file = folder.open(number, true)?;
        let stored = file.metadata()?.len();
        let read = |from: u64, to: u64| {
            let mut bytes = vec![0; (to - from) as usize];
            file.read_exact_at(&mut bytes, from).map(|()| bytes)
        };
        let start = read(0, stored.min(FRAME_BYTES))?;
        let header = start.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        check_version(header)?;
        let line_start = |mut end: u64| {
            while end > 0 {
                let from = end.saturating_sub(4096);
                match memchr::memrchr(b'\n', &read(from, end)?) {
                    Some(at) => return Ok(from + at as u64 + 1),
                    None => end = from,
                }
            }
            io::Result::Ok(0)
        };
        let len = line_start(stored)?;
        let last = line_start(len.saturating_sub(1))?.max(len.saturating_sub(MAX_LINE_BYTES));
        let last = read(last, len)?;
        let last = Line::parse(&last);
        if len < stored {
            file.set_len(len)?;
        }
        Ok(Self {
            oldest: match Line::parse(header).map(|line| line.record.entry.body) {
                Some(Body::File { oldest, .. }) => oldest,
                _ => number,
            },
            is_closed: last
                .as_ref()
                .is_some_and(|it| matches!(it.record.entry.body, Body::Continued)),
            chain: last.map(|line| line.chain).unwrap_or_default(),
            header: header.into(),
            file,
            number,
            len,
        })
    }

    /// After a failure none of the text stays, since all of it is written again later.
    fn append(&self, text: &str) -> io::Result<()> {
        let written = self.file.write_all_at(text.as_bytes(), self.len);
        written
            .and_then(|()| self.file.sync_data())
            .inspect_err(|_| _ = self.file.set_len(self.len))
    }
}
