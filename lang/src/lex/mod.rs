//! Splits unedited source into tokens, well enough to find names in it.

mod lines;

pub use lines::{
    LogicalLine, line_marker, logical_lines, with_line_feeds, without_false_continuations,
};

/// Whether the token is a name or a keyword.
pub fn is_word(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || c == '_')
}

/// Words and single marks, without comments and quoted text.
pub fn words_and_marks(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        let past =
            |end: &str| text.get(2..).and_then(|rest| rest.find(end)).map(|at| at + 2 + end.len());
        let (len, kept) = match first {
            '/' if text.starts_with("//") => (past("\n"), false),
            '/' if text.starts_with("/*") => (past("*/"), false),
            '"' | '\'' => {
                let mut escaped = false;
                let end = text.char_indices().skip(1).find(|&(_, c)| {
                    !std::mem::replace(&mut escaped, c == '\\') && (c == first || c == '\n')
                });
                (end.map(|(at, _)| at + 1), false)
            }
            _ if in_word(first) => (text.find(|c| !in_word(c)), true),
            _ => (Some(first.len_utf8()), !first.is_whitespace()),
        };
        let (token, rest) = text.split_at(len.unwrap_or(text.len()));
        tokens.extend(kept.then_some(token));
        text = rest;
    }
    tokens
}
