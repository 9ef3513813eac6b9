//! Preprocessing tokens, and the places that messages point at.

pub(crate) use crate::error::{Position, Result};
use crate::lex::LogicalLine;
use std::rc::Rc;

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub text: Rc<str>,
    pub place: Position,
    /// White space comes before it.
    pub spaced: bool,
    /// It named a macro inside that macro's own expansion, so it is never expanded.
    pub inert: bool,
}

impl Token {
    pub fn new(text: &str, place: &Position) -> Self {
        Self { text: text.into(), place: place.clone(), spaced: true, inert: false }
    }

    pub fn is(&self, text: &str) -> bool {
        *self.text == *text
    }

    pub fn is_word(&self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
    }
}

/// The longest first.
const OPERATORS: [&str; 23] = [
    "<<=", ">>=", "...", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=",
    "-=", "*=", "/=", "%=", "&=", "|=", "^=", "##",
];

/// The tokens of `line`, which starts at `start`.
pub(crate) fn tokenize(line: &LogicalLine<'_>, start: &Position) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut rest = line.code.as_str();
    loop {
        let trimmed = rest.trim_start_matches([' ', '\t', '\x0b', '\x0c']);
        let Some((text, after)) = first_token(trimmed) else { return tokens };
        let offset = line.code.len() - trimmed.len();
        let line = start.line + line.breaks.partition_point(|&at| at <= offset);
        let spaced = trimmed.len() < rest.len();
        tokens.push(Token { spaced, ..Token::new(text, &Position { line, ..start.clone() }) });
        rest = after;
    }
}

/// Splits `text` after its first token. A stray character is a token, for the parser to refuse.
pub(crate) fn first_token(text: &str) -> Option<(&str, &str)> {
    let first = text.chars().next()?;
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut previous = first;
    let len = if is_number(text) {
        text.find(|c| {
            let signed_exponent = matches!((previous, c), ('e' | 'E' | 'p' | 'P', '+' | '-'));
            previous = c;
            !(in_word(c) || c == '.' || signed_exponent)
        })
    } else if in_word(first) {
        text.find(|c| !in_word(c))
    } else if matches!(first, '"' | '\'') {
        let mut escaped = true;
        let close = text.find(|c| {
            let closes = c == first && !escaped;
            escaped = c == '\\' && !escaped;
            closes
        });
        close.map(|at| at + 1)
    } else {
        let operator = OPERATORS.iter().find(|operator| text.starts_with(**operator));
        Some(operator.map_or(first.len_utf8(), |operator| operator.len()))
    };
    text.split_at_checked(len.unwrap_or(text.len()))
}

pub(crate) fn is_number(text: &str) -> bool {
    text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit())
}
