//! Splits C source into lines as a preprocessor does.

use super::lexer::{Token, TokenKind};
use std::collections::VecDeque;

/// A backslash that ends a line joins the next line to it.
const CONTINUATION: &str = "\\\n";

/// One or more lines of the file, joined by backslashes or by a comment.
#[derive(Debug, Default)]
pub struct LogicalLine<'a> {
    /// The number of its first line in the file.
    pub number: usize,
    /// As written, with the line feed.
    pub text: &'a str,
    /// With each comment as a space, and the backslashes that join lines gone.
    pub code: String,
    /// The offsets in `code` at which a new line of the file starts.
    breaks: Vec<usize>,
    /// The file ends inside a comment.
    pub(crate) has_open_comment: bool,
    ends_with_line_comment: bool,
}

impl LogicalLine<'_> {
    /// How many lines of the file it spans.
    pub(crate) fn height(&self) -> usize {
        self.breaks.len() + 1
    }

    /// How many of its lines in the file end before this offset in its code.
    pub(crate) fn lines_before(&self, offset: usize) -> usize {
        self.breaks.partition_point(|&at| at <= offset)
    }
}

/// The logical lines of a text whose lines end with line feeds.
pub fn logical_lines(text: &str) -> impl Iterator<Item = LogicalLine<'_>> {
    let (mut joined, mut continuations) = (String::new(), VecDeque::new());
    for piece in text.split_inclusive('\n') {
        let continued = piece.strip_suffix(CONTINUATION);
        joined += continued.unwrap_or(piece);
        continuations.extend(continued.map(|before| Continuation {
            offset: joined.len(),
            follows_non_ascii: before.ends_with(|c: char| !c.is_ascii()),
        }));
    }
    Lines { unread: text, joined, offset: 0, continuations, next_number: 1 }
}

/// Where a backslash and its line feed were taken out.
struct Continuation {
    /// In [`Lines::joined`].
    offset: usize,
    follows_non_ascii: bool,
}

struct Lines<'a> {
    /// The rest of the text, as written.
    unread: &'a str,
    /// The whole text without its continuations, which C takes out before it finds tokens.
    joined: String,
    /// Where `unread` starts in `joined`.
    offset: usize,
    /// Those in `unread`.
    continuations: VecDeque<Continuation>,
    next_number: usize,
}

impl<'a> Iterator for Lines<'a> {
    type Item = LogicalLine<'a>;

    fn next(&mut self) -> Option<LogicalLine<'a>> {
        if self.unread.is_empty() {
            return None;
        }
        let mut line = LogicalLine { number: self.next_number, ..LogicalLine::default() };
        while self.read_token(&mut line) {}
        let len = self.unread.split_inclusive('\n').take(line.height()).map(str::len).sum();
        (line.text, self.unread) = self.unread.split_at_checked(len)?;
        self.next_number += line.height();
        Some(line)
    }
}

impl Lines<'_> {
    /// Adds the next token to `line`, and says whether the line goes on.
    fn read_token(&mut self, line: &mut LogicalLine<'_>) -> bool {
        while self.continuations.pop_front_if(|next| next.offset <= self.offset).is_some() {
            line.breaks.push(line.code.len());
        }
        if self.joined.get(self.offset..).is_some_and(|rest| rest.starts_with("//")) {
            self.skip_line_comment(line);
            return false;
        }
        let Some(token) = Token::at(&self.joined, self.offset) else { return false };
        let is_kept = token.is_code() || token.kind == TokenKind::Blank;
        while let Some(inside) = self.continuations.pop_front_if(|next| next.offset < token.end()) {
            let kept = if is_kept { inside.offset - token.offset } else { 0 };
            line.breaks.push(line.code.len() + kept);
        }
        self.offset = token.end();
        match token.kind {
            TokenKind::LineEnd => return false,
            TokenKind::BlockComment | TokenKind::OpenComment => {
                line.breaks.extend(token.text.matches('\n').map(|_| line.code.len()));
                line.has_open_comment = token.kind == TokenKind::OpenComment;
                line.code.push(' ');
            }
            _ => line.code += token.text,
        }
        true
    }

    /// Skips a `//` comment and the end of its line. The lexer cannot find that end, which may be
    /// a false continuation; see [`without_false_continuations`].
    fn skip_line_comment(&mut self, line: &mut LogicalLine<'_>) {
        line.ends_with_line_comment = true;
        loop {
            let end = self.continuations.front().map_or(self.joined.len(), |next| next.offset);
            if let Some(len) = self.joined.get(self.offset..end).and_then(|text| text.find('\n')) {
                self.offset += len + 1;
                return;
            }
            self.offset = end;
            if self.continuations.pop_front().is_none_or(|next| next.follows_non_ascii) {
                return;
            }
            line.breaks.push(line.code.len());
        }
    }
}

/// `text` with each CRLF or lone CR as a line feed.
pub fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Drops each backslash that ends a `//` comment after a non-ASCII character. In Shift-JIS, Big5 and
/// GBK that byte is half of a character, but a compiler would add the next line to the comment.
///
/// Text with no such comment comes back byte for byte, and so keeps its digest.
pub fn without_false_continuations(text: &str) -> String {
    let (plain, mut fixed) = (with_line_feeds(text), String::new());
    for line in logical_lines(&plain) {
        // Compilers also join lines when blanks follow the backslash.
        let end = line.text.rsplit_once('\\').filter(|(before, after)| {
            line.ends_with_line_comment
                && before.ends_with(|c: char| !c.is_ascii())
                && after.chars().all(|c| c.is_ascii() && c.is_whitespace())
        });
        let (before, after) = end.unwrap_or((line.text, ""));
        fixed.extend([before, after]);
    }
    if fixed == plain { text.into() } else { fixed }
}

/// The directive that makes the next line number `line` of `file`.
pub fn line_marker(line: usize, file: &str) -> String {
    // These would end the string, start an escape or a trigraph, or end the line.
    let unsafe_in_string = |c: char| matches!(c, '"' | '\\' | '?') || c.is_control();
    format!("#line {line} \"{}\"\n", file.replace(unsafe_in_string, "_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backslashes_and_comments_join_lines() {
        let text = "a\\\nb /* c\n */ d\ne /\\\n/ f \\\ng\n\"h\\\n//\" // é\\\ni";
        let lines: Vec<_> = logical_lines(text).collect();
        let found: Vec<_> = lines.iter().map(|line| (line.number, &*line.code)).collect();
        assert_eq!(found, [(1, "ab   d"), (4, "e "), (7, "\"h//\" "), (9, "i")]);
        assert_eq!([0, 1, 5].map(|offset| lines[0].lines_before(offset)), [0, 1, 2]);
        assert_eq!(lines.iter().map(|line| line.text).collect::<String>(), text);
    }

    #[test]
    fn only_a_backslash_that_ends_a_line_comment_after_non_ascii_is_dropped() {
        for (text, fixed) in [
            ("a // é\\\nb // é\\\nc // é\\", "a // é\nb // é\nc // é"),
            ("// é\\ \t\r\nb\r// é\\\rc", "// é \t\nb\n// é\nc"),
            ("// a\\\r\né\\\nb", "// a\\\né\nb"),
            ("0xff'ff'ff + 1'0 // é\\\n", "0xff'ff'ff + 1'0 // é\n"),
            ("u8'\"' + '1' // é\\\n", "u8'\"' + '1' // é\n"),
        ] {
            assert_eq!(without_false_continuations(text), fixed);
        }
        for text in [
            "// é \\\r\nb\r",
            "// é\\\\\nb",
            "// é\\ b\n",
            "/* // é\\\n */",
            "\"http://é\\\n\"",
            "#define A /* é */ é\\\n b",
        ] {
            assert_eq!(without_false_continuations(text), text);
        }
    }
}
