//! What the passes' tests share. Each source is the file `k.cl`, and its entry is `k`.

use crate::analysis::Program;
use crate::{Source, Target, read, translate};

pub(crate) fn source(text: &str) -> Source<'_> {
    Source { text, origin: "k.cl", defines: &[], entry: "k" }
}

pub(crate) fn with_program<T>(text: &str, pass: impl FnOnce(&Program<'_>) -> T) -> T {
    let module = read(&source(text)).unwrap();
    pass(&Program::of(&module, "k.cl", "k").unwrap())
}

/// The message with which `text` is refused.
pub(crate) fn refusal(text: &str) -> String {
    translate(&source(text), Target::OpenCl, "k").unwrap_err().to_string()
}
