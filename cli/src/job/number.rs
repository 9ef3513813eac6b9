//! A written value as a number of a given type, by the library's rule.

use super::syntax::Literal;
use crate::problem::Problem;
use crate::text_file::TextFile;
use std::ops::Range;
use tercet::{Element, Scalar, dynamic};

/// The value at `span` as an argument.
pub fn scalar(
    file: &TextFile,
    span: Range<usize>,
    element: Element,
    literal: &Literal,
) -> Result<Scalar, Problem> {
    let converted = match *literal {
        Literal::Integer(value) => dynamic::Literal::Integer(value).convert(element),
        Literal::Bool(value) => dynamic::Literal::Integer(value.into()).convert(element),
        Literal::Float(value) => dynamic::Literal::Float(value).convert(element),
        Literal::Text(_) => {
            let wanted = if element.float().is_some() { "a number" } else { "an integer" };
            Err(format!("{element} needs {wanted}, not {literal}"))
        }
    };
    let converted = converted.map_err(|why| file.invalid(span.clone(), why))?;
    if let Some(warning) = converted.warning {
        crate::output::warn(&file.invalid(span, warning).report().message);
    }
    Ok(converted.scalar)
}

/// The same as it lies in memory. A complex number has no imaginary part.
pub fn bytes(
    file: &TextFile,
    span: Range<usize>,
    element: Element,
    literal: &Literal,
) -> Result<Vec<u8>, Problem> {
    let part = element.float().unwrap_or(element);
    let mut bytes = scalar(file, span, part, literal)?.bytes().to_vec();
    bytes.resize(element.size() as usize, 0);
    Ok(bytes)
}
