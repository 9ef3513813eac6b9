//! The last lines that a worker printed. A thread keeps emptying its pipe, so printing never
//! stalls.

use rustix::event::{PollFd, PollFlags, poll};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tercet_backends::HostLimit;
use tercet_core::Failure;

/// When set, all that kernels and drivers print also goes to the parent's standard error.
const OUTPUT_VARIABLE: &str = "TERCET_WORKER_OUTPUT";

const MOST_LINES: usize = 10;
const MOST_BYTES: usize = 2048;
/// No pipe holds more by default.
const PIPE_BYTES: u64 = 1 << 20;
const READER_STACK: usize = 128 << 10;
/// Opens the quotation in a message. The next `"` closes it.
const QUOTATION: &str = ", after the worker printed \"";

#[derive(Debug)]
pub(crate) struct Output {
    pipe: PipeReader,
    text: Mutex<Text>,
}

#[derive(Debug, Default)]
struct Text {
    tail: Vec<u8>,
    /// What has yet to be copied to standard error. `None` unless [`OUTPUT_VARIABLE`] is set.
    to_echo: Option<Vec<u8>>,
}

impl Output {
    /// Starts the thread, and gives the pipe's write end. The thread ends when that is closed.
    pub fn start() -> io::Result<(Arc<Self>, PipeWriter)> {
        let (pipe, write_end) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let to_echo = std::env::var_os(OUTPUT_VARIABLE).map(|_| Vec::new());
        let output = Arc::new(Self { pipe, text: Mutex::new(Text { tail: Vec::new(), to_echo }) });
        let reader = Arc::clone(&output);
        let thread = std::thread::Builder::new().name("tercet-output".into());
        thread.stack_size(READER_STACK).spawn(move || reader.drain_until_closed())?;
        Ok((output, write_end))
    }

    fn drain_until_closed(&self) {
        loop {
            let _ = poll(&mut [PollFd::new(&self.pipe, PollFlags::IN)], None);
            let (mut text, is_open) = self.read();
            let to_echo = text.to_echo.as_mut().map(std::mem::take);
            // Writing to standard error may block, so the lock is released first.
            drop(text);
            if let Some(bytes) = to_echo {
                let _ = io::stderr().write_all(printable(&bytes).as_bytes());
            }
            if !is_open {
                return;
            }
        }
    }

    /// Reads what the pipe holds, and says whether more may come.
    fn read(&self) -> (MutexGuard<'_, Text>, bool) {
        let mut text = self.text.lock().unwrap_or_else(PoisonError::into_inner);
        let Text { tail, to_echo } = &mut *text;
        let old = tail.len();
        let read = (&self.pipe).take(PIPE_BYTES).read_to_end(tail);
        to_echo.iter_mut().for_each(|to_echo| to_echo.extend(tail.iter().skip(old)));
        tail.drain(..tail.len().saturating_sub(MOST_BYTES));
        (text, !matches!(read, Ok(0)))
    }

    fn last_lines(&self, count: usize) -> String {
        let text = printable(&self.read().0.tail);
        let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        lines.get(lines.len().saturating_sub(count)..).unwrap_or_default().join("\n")
    }

    /// Whether the last lines are those of a C++ runtime, about an exception that nothing caught.
    pub fn has_exception(&self) -> bool {
        let lines = self.last_lines(MOST_LINES);
        lines.contains("terminate called after throwing") || lines.contains("uncaught exception")
    }

    /// The host limit that the last lines name. An abort may add a line or two of its own.
    pub fn limit(&self) -> Option<HostLimit> {
        HostLimit::in_log(&self.last_lines(3))
    }

    /// Adds the last lines to the failure that ends the worker.
    pub fn quote_in(&self, mut failure: Failure) -> Failure {
        let lines = self.last_lines(MOST_LINES).replace('"', "'").replace('\n', "\n  ");
        if !lines.is_empty() {
            failure.message += &format!("{QUOTATION}{lines}\"");
        }
        failure
    }
}

/// A message without what it quotes of workers' output, which may be a user's data.
pub fn without_worker_output(message: &str) -> String {
    let (mut kept, mut rest) = (String::new(), message);
    while let Some((before, quotation)) = rest.split_once(QUOTATION) {
        kept += before;
        rest = quotation.split_once('"').map_or("", |(_, after)| after);
    }
    kept + rest
}

/// The text with control characters replaced, so that it is safe to print on a terminal.
fn printable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace(|c: char| c.is_control() && c != '\n' && c != '\t', "?")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_never_stalls_and_leaves_a_short_plain_quotation() {
        let (output, mut worker) = Output::start().unwrap();
        let quoted = || output.quote_in(Failure::invalid("it ended")).message;
        assert_eq!(quoted(), "it ended");
        worker.write_all(&vec![b'x'; 8 << 20]).unwrap();
        assert_eq!(quoted().matches('x').count(), MOST_BYTES);

        (0..100).for_each(|line| writeln!(worker, "{line}").unwrap());
        worker.write_all("\x1b[2J\r\u{9b} \"last\"".as_bytes()).unwrap();
        let message = quoted();
        assert!(
            message.starts_with("it ended, after the worker printed \"91\n  92\n"),
            "{message}"
        );
        assert!(message.ends_with("99\n  ?[2J?? 'last'\""), "{message}");
        assert_eq!(without_worker_output(&format!("{message}; {message}.")), "it ended; it ended.");
    }
}
