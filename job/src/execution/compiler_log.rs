//! Finds the user's line in what a compiler printed.

use crate::files::TextFile;
use crate::location::Location;
use std::path::Path;

/// The first place in `path` that a compiler's log reports an error at, as `path:3:7` or as `path(3)`.
pub fn first_compiler_error(log: &str, path: &Path) -> Option<Location> {
    let errors = log.lines().filter(|line| !line.contains("warning") && !line.contains("note:"));
    let mut places = errors.filter_map(|line| {
        let (_, rest) = line.split_once(path.to_str()?)?;
        let mut numbers = rest.strip_prefix([':', '('])?.split([':', ')']).map(str::parse::<usize>);
        Some((numbers.next()?.ok()?, numbers.next().and_then(Result::ok)))
    });
    let ((line, column), file) = (places.next()?, TextFile::read(path).ok()?);
    let mut lines = file.text.split_inclusive('\n');
    let start: usize = lines.by_ref().take(line.checked_sub(1)?).map(str::len).sum();
    let text = lines.next()?.trim_end();
    let column = column.and_then(|column| column.checked_sub(1)).filter(|&at| at < text.len());
    let from = text.floor_char_boundary(column.unwrap_or(text.len() - text.trim_start().len()));
    Some(file.location(start + from..start + text.len()))
}
