//! The C lexer. It serves portable source, and the backends' scans of unedited OpenCL C and CUDA.
//!
//! The lexer refuses nothing: a character that C has no use for is a [`TokenKind::Mark`].

mod lexer;
mod lines;

pub(crate) use lexer::is_number;
pub use lexer::{Token, TokenKind, is_word, tokens, words_and_marks};
pub use lines::{
    LogicalLine, line_marker, logical_lines, with_line_feeds, without_false_continuations,
};
