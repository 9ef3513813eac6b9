//! Splits text into C's preprocessing tokens.

/// The operators of several characters, the longest first.
const OPERATORS: [&str; 23] = [
    "<<=", ">>=", "...", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=",
    "-=", "*=", "/=", "%=", "&=", "|=", "^=", "##",
];

/// What sort of token a piece of text is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A name or a keyword.
    Word,
    /// Anything that starts like a number, valid or not.
    Number,
    /// A string or a character in quotes. If the closing quote is missing, the line's end ends it.
    Quoted,
    /// An operator, a bracket, or any other single character.
    Mark,
    /// White space within a line.
    Blank,
    /// A line feed.
    LineEnd,
    /// From `//` to just before the line feed.
    LineComment,
    /// From `/*` to `*/`.
    BlockComment,
    /// From `/*` to the end of a text that has no `*/`.
    OpenComment,
}

/// A piece of the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    /// What sort of token it is.
    pub kind: TokenKind,
    /// As written.
    pub text: &'a str,
    /// Where it starts in the text, in bytes.
    pub offset: usize,
}

impl<'a> Token<'a> {
    /// The token that starts at `offset`, or `None` at the end of `text`.
    pub(super) fn at(text: &'a str, offset: usize) -> Option<Self> {
        let rest = text.get(offset..)?;
        let first = rest.chars().next()?;
        // A length of `None` means the rest of the text.
        let (kind, len) = match first {
            '\n' => (TokenKind::LineEnd, Some(1)),
            '/' if rest.starts_with("//") => (TokenKind::LineComment, rest.find('\n')),
            '/' if let Some(body) = rest.strip_prefix("/*") => match body.find("*/") {
                Some(len) => (TokenKind::BlockComment, Some(len + "/**/".len())),
                None => (TokenKind::OpenComment, None),
            },
            '"' | '\'' => (TokenKind::Quoted, quoted_len(rest, first)),
            _ if is_blank(first) => (TokenKind::Blank, rest.find(|c| !is_blank(c))),
            _ if is_number(rest) => (TokenKind::Number, number_len(rest)),
            _ if is_word(rest) => (TokenKind::Word, rest.find(|c| !continues_word(c))),
            _ => {
                let operator = OPERATORS.iter().find(|operator| rest.starts_with(**operator));
                (TokenKind::Mark, Some(operator.map_or(first.len_utf8(), |found| found.len())))
            }
        };
        Some(Self { kind, text: rest.get(..len.unwrap_or(rest.len()))?, offset })
    }

    /// The offset just past the token.
    pub(super) fn end(&self) -> usize {
        self.offset + self.text.len()
    }

    /// Whether the token is code, and not white space or a comment.
    pub fn is_code(&self) -> bool {
        use TokenKind::{Mark, Number, Quoted, Word};
        matches!(self.kind, Word | Number | Quoted | Mark)
    }
}

/// Every token of `text`, with white space and comments. To honour backslashes that join lines,
/// pass the code of a [`LogicalLine`](super::LogicalLine).
pub fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    std::iter::successors(Token::at(text, 0), |token| Token::at(text, token.end()))
}

/// The words, numbers and marks of `text`, for finding names in source that is not parsed.
///
/// Operators come one character at a time, since only a parser knows whether `>>` closes two
/// templates. Comments and quoted text are left out.
pub fn words_and_marks(text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for Token { kind, text, .. } in tokens(text) {
        match kind {
            TokenKind::Word | TokenKind::Number => found.push(text),
            TokenKind::Mark => found.extend(text.matches(|c: char| !c.is_whitespace())),
            _ => {}
        }
    }
    found
}

/// Whether a token is a name or a keyword.
pub fn is_word(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || c == '_')
}

pub(crate) fn is_number(token: &str) -> bool {
    token.strip_prefix('.').unwrap_or(token).starts_with(|c: char| c.is_ascii_digit())
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\x0b' | '\x0c')
}

fn continues_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn number_len(text: &str) -> Option<usize> {
    let mut previous = ' ';
    let end = text.char_indices().find(|&(at, c)| {
        let before = std::mem::replace(&mut previous, c);
        !match c {
            '.' => true,
            '+' | '-' => matches!(before, 'e' | 'E' | 'p' | 'P'),
            // C++ separates digits with apostrophes.
            '\'' => text.get(at + 1..).is_some_and(|after| after.starts_with(continues_word)),
            _ => continues_word(c),
        }
    });
    end.map(|(at, _)| at)
}

fn quoted_len(text: &str, quote: char) -> Option<usize> {
    let mut chars = text.char_indices().skip(1).peekable();
    while let Some((at, c)) = chars.next() {
        match c {
            '\n' => return Some(at),
            '\\' => _ = chars.next_if(|&(_, escaped)| escaped != '\n'),
            _ if c == quote => return Some(at + 1),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(text: &str) -> Vec<&str> {
        tokens(text).filter(Token::is_code).map(|token| token.text).collect()
    }

    #[test]
    fn the_longest_token_is_taken() {
        assert_eq!(code("a+++b>>=c->d"), ["a", "++", "+", "b", ">>=", "c", "->", "d"]);
        assert_eq!(code("1e-3f+.5-0x1p+2"), ["1e-3f", "+", ".5", "-", "0x1p+2"]);
        assert_eq!(code("größe 1'000 2'.'"), ["größe", "1'000", "2", "'.'"]);
    }

    #[test]
    fn quotes_and_comments_hide_each_other() {
        assert_eq!(code(r#""a\"/*" '\\' /* " */ b // '"#), [r#""a\"/*""#, r"'\\'", "b"]);
        assert_eq!(code("don't\nstop /*/ x"), ["don", "'t", "stop"]);
    }

    #[test]
    fn tokens_cover_the_text() {
        let text = "a \t/* b */ “c” \"d\\\n// e\n/* f";
        assert_eq!(tokens(text).map(|token| token.text).collect::<String>(), text);
    }

    #[test]
    fn a_scan_sees_single_marks_and_no_quoted_text() {
        let found = words_and_marks("A<B<1.5f>> x = \"y\";\r\n// z");
        assert_eq!(found, ["A", "<", "B", "<", "1.5f", ">", ">", "x", "=", ";"]);
    }
}
