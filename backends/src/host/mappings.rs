//! What a process has mapped into its memory.

use std::ops::Range;

/// One line of a process's `maps`.
#[derive(Clone, Debug)]
pub struct Mapping {
    /// Where it lies.
    pub addresses: Range<u64>,
    /// Whether it can be read.
    pub is_readable: bool,
    /// Whether it can be written.
    pub is_writable: bool,
    /// Whether it can be run.
    pub is_code: bool,
    /// Where it begins in its file.
    pub offset: u64,
    /// Its file's path, a name such as `[heap]`, or nothing.
    pub name: String,
}

impl Mapping {
    /// Those of the process with this id, in order. Empty if that process is gone.
    pub fn all_of(pid: u32) -> Vec<Self> {
        let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        String::from_utf8_lossy(&maps).lines().filter_map(Self::parse).collect()
    }

    fn parse(line: &str) -> Option<Self> {
        let (mut fields, hex) = (line.splitn(6, ' '), |text| u64::from_str_radix(text, 16).ok());
        let ((start, end), rights) = (fields.next()?.split_once('-')?, fields.next()?);
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            is_readable: rights.contains('r'),
            is_writable: rights.contains('w'),
            is_code: rights.contains('x'),
            offset: hex(fields.next()?)?,
            name: fields.nth(2).unwrap_or_default().trim_start().into(),
        })
    }

    /// Whether its pages are a stored file's, and so the same for all who map that file, until one
    /// of them writes.
    pub fn is_of_file(&self) -> bool {
        self.name.starts_with('/') && !self.name.starts_with("/memfd:")
    }
}
