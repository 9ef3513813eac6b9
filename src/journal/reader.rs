//! Reads a journal from its oldest record to its newest, and checks the chain on the way.

use super::folder::{LockedFolder, name_of, numbers_in};
use super::format::{Body, Chain, Line, MAX_LINE_BYTES, check_version};
use super::summary::{Summary, Tally};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

/// Whether `folder` holds any file of a journal.
pub fn is_journal(folder: impl AsRef<Path>) -> bool {
    numbers_in(folder.as_ref()).is_ok_and(|numbers| !numbers.is_empty())
}

/// Checks the journal in `folder`, which may be in use, and says what it holds.
///
/// Damage is no error: it is in the summary's `discrepancies`. A journal that a later Tercet wrote
/// gives an error of the kind [`Unsupported`](io::ErrorKind::Unsupported).
pub fn summarize(folder: impl AsRef<Path>) -> io::Result<Summary> {
    let files = snapshot(folder.as_ref())?;
    let mut reader = Reader::default();
    let (first, newest) = (files.first().map(|it| it.0), files.last().map(|it| it.0));
    for (number, file) in files {
        reader.read(number, file, Some(number) == newest)?;
    }
    let Reader { mut tally, oldest, previous, chain, .. } = reader;
    match (first, previous) {
        (Some(first), Some(last)) => {
            if oldest < first {
                tally.flag(format!(
                    "{} is missing, and rotation did not remove it",
                    name_of(oldest)
                ));
            }
            if last.is_closed {
                tally.flag(format!("the file after {} is missing", name_of(last.number)));
            }
        }
        _ => tally.flag("the folder holds no journal".into()),
    }
    Ok(tally.finish(first > Some(1), chain.map(|chain| chain.hash)))
}

/// The files as they are at one moment. Writers wait only while they are opened.
fn snapshot(folder: &Path) -> io::Result<Vec<(u64, io::Take<File>)>> {
    let folder = LockedFolder::new(folder, File::try_lock_shared)?;
    let open = |number| {
        let file = folder.open(number, false)?;
        let len = file.metadata()?.len();
        Ok((number, file.take(len)))
    };
    folder.numbers()?.into_iter().map(open).collect()
}

#[derive(Clone, Copy)]
struct FileEnd {
    number: u64,
    is_closed: bool,
}

#[derive(Default)]
struct Reader {
    tally: Tally,
    /// `None` at the start, and after a line that cannot be read.
    chain: Option<Chain>,
    previous: Option<FileEnd>,
    /// The oldest file that the latest rotation kept.
    oldest: u64,
}

impl Reader {
    fn read(&mut self, number: u64, file: impl Read, is_newest: bool) -> io::Result<()> {
        let (mut file, mut bytes, name) = (BufReader::new(file), Vec::new(), name_of(number));
        let mut is_closed = false;
        for place in 1.. {
            bytes.clear();
            (&mut file).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)?;
            let is_at_end = file.fill_buf()?.is_empty();
            if place == 1 {
                if let Some(before) = self.previous.filter(|it| it.number + 1 != number) {
                    self.tally.flag(format!("{} is missing", name_of(before.number + 1)));
                    self.chain = None;
                } else if let Some(before) = self.previous.filter(|it| !it.is_closed) {
                    // A crash cut a rotation short, before anything was written to the new file.
                    if is_newest && is_at_end && Line::parse(&bytes).is_some() {
                        return Ok(());
                    }
                    self.tally.flag(format!("the end of {} is missing", name_of(before.number)));
                    self.chain = None;
                }
            } else if is_at_end && !bytes.ends_with(b"\n") {
                if is_closed && !bytes.is_empty() {
                    self.tally.flag(format!("{name} has text after its last record"));
                }
                self.tally.set_unfinished(bytes.len() as u64);
                break;
            }
            let line = Line::parse(&bytes);
            let flaw = self.check(line.as_ref(), (place == 1).then_some(number));
            // A later version keeps the chain, so a version that was merely edited is damage.
            if place == 1 && (flaw.is_none() || line.is_none()) {
                check_version(&bytes)?;
            }
            flaw.into_iter().for_each(|it| self.tally.flag(format!("{name}, line {place}: {it}")));
            self.chain = line.as_ref().map(|line| line.chain);
            if let Some(Line { record, .. }) = line {
                is_closed = matches!(record.entry.body, Body::Continued);
                self.tally.add(record);
            }
        }
        self.previous = Some(FileEnd { number, is_closed });
        Ok(())
    }

    /// What is wrong with a line, given the number of the file if the line `opens` one.
    fn check(&mut self, line: Option<&Line<'_>>, opens: Option<u64>) -> Option<&'static str> {
        let Some(Line { record, text, chain }) = line else { return Some("it is no record") };
        let before = match (&record.entry.body, opens) {
            (&Body::File { number, oldest, previous, .. }, _) if opens == Some(number) => {
                self.oldest = oldest;
                self.chain.unwrap_or(Chain { next: record.n, hash: previous })
            }
            (_, Some(_)) => return Some("it is not the record that begins this file"),
            _ => self.chain?,
        };
        if record.n != before.next {
            return Some("records before it were removed, added or moved");
        }
        (before.hash_of(text) != chain.hash).then_some("it does not match its hash")
    }
}
