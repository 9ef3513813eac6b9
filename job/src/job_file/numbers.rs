//! Gives a number in a job file its machine type, by the rule of [`tercet::dynamic::Literal`].

use super::syntax::Value;
use crate::error::Result;
use crate::files::TextFile;
use std::ops::Range;
use tercet::{Element, Scalar};

/// Converts the numbers of one file, and warns of each integer that has to be rounded.
pub struct Numbers<'a> {
    file: &'a TextFile,
    on_warning: &'a dyn Fn(&str),
}

impl<'a> Numbers<'a> {
    pub fn new(file: &'a TextFile, on_warning: &'a dyn Fn(&str)) -> Self {
        Self { file, on_warning }
    }

    /// The value at `span`, as a scalar argument.
    pub fn scalar(&self, span: Range<usize>, element: Element, value: &Value) -> Result<Scalar> {
        let converted = match value {
            Value::Number(literal) => literal.convert(element),
            Value::Text(text) => {
                let wanted = if element.float().is_some() { "a number" } else { "an integer" };
                Err(format!("{element} needs {wanted}, not {text:?}"))
            }
        };
        let converted = converted.map_err(|why| self.file.invalid(span.clone(), why))?;
        if let Some(warning) = converted.warning {
            (self.on_warning)(&self.file.location(span).annotate(&warning));
        }
        Ok(converted.scalar)
    }

    /// The value at `span`, as it lies in memory. A complex number gets no imaginary part.
    pub fn bytes(&self, span: Range<usize>, element: Element, value: &Value) -> Result<Vec<u8>> {
        let part = element.float().unwrap_or(element);
        let mut bytes = self.scalar(span, part, value)?.bytes().to_vec();
        bytes.resize(element.size() as usize, 0);
        Ok(bytes)
    }
}
