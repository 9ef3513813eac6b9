//! The parts that an expression's text is put together from.

use crate::tree::ExprId;
use std::borrow::Cow;

/// A part of an expression's text.
pub(super) enum Piece {
    Text(Cow<'static, str>),
    /// An operand, whose own pieces go here.
    Operand(ExprId),
    /// The same, but an array stays one where pointers have bounds.
    Place(ExprId),
    /// A pointer with bounds to what an operand names.
    Address(ExprId),
}

impl From<&'static str> for Piece {
    fn from(text: &'static str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Piece {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<ExprId> for Piece {
    fn from(operand: ExprId) -> Self {
        Self::Operand(operand)
    }
}

/// A list of [`Piece`]s, from texts and operands.
macro_rules! pieces {
    ($($piece:expr),* $(,)?) => { vec![$(Piece::from($piece)),*] };
}
pub(super) use pieces;
