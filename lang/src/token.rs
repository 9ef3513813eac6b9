//! The tokens that the preprocessor hands to the parser.

use crate::error::Position;
use crate::lex::{self, LogicalLine};
use std::rc::Rc;

/// The token that stands for `#pragma unroll`. The count, if there is one, and a `;` follow.
pub(crate) const UNROLL: &str = "#pragma unroll";

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub text: Rc<str>,
    pub position: Position,
    /// White space comes before the token.
    pub is_spaced: bool,
    /// The token named a macro inside that macro's own expansion, so it is never expanded.
    pub is_unexpandable: bool,
}

impl Token {
    pub fn new(text: &str, position: &Position) -> Self {
        let position = position.clone();
        Self { text: text.into(), position, is_spaced: true, is_unexpandable: false }
    }

    pub fn is(&self, text: &str) -> bool {
        *self.text == *text
    }

    pub fn is_word(&self) -> bool {
        lex::is_word(&self.text)
    }
}

/// The tokens of `line`, which starts at `start`.
pub(crate) fn tokens_of(line: &LogicalLine<'_>, start: &Position) -> Vec<Token> {
    let (mut tokens, mut is_spaced) = (Vec::new(), false);
    for token in lex::tokens(&line.code) {
        if token.is_code() {
            let line = start.line + line.lines_before(token.offset);
            let position = Position { line, ..start.clone() };
            tokens.push(Token { is_spaced, ..Token::new(token.text, &position) });
        }
        is_spaced = !token.is_code();
    }
    tokens
}

/// Whether `word` is in a list of words with a space between each two.
pub(crate) fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}
