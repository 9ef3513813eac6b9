//! The portable kernel language: a closed subset of OpenCL C that means the same everywhere.
//!
//! One pass preprocesses, parses and type-checks the source, and writes it out again in a
//! backend's dialect. So every backend refuses the same source with the same message, and no
//! compiler sees a construct that it could read in its own way.

mod borders;
mod builtins;
mod call;
mod declaration;
mod expression;
mod footprint;
mod interior;
mod lines;
mod literal;
mod local_memory;
mod macros;
mod members;
mod operator;
mod parser;
mod preprocess;
mod program;
mod specifier;
mod statement;
#[cfg(test)]
pub(crate) mod tests;
mod token;
mod types;

pub use lines::without_false_continuations;
pub(crate) use lines::{LogicalLine, line_marker, logical_lines, with_line_feeds};

use crate::lack::Lack;
use crate::{Code, Feature};
use builtins::{BUILTINS, Body};
use parser::Parser;
use tercet_core::{Failure, Signature};
use token::Place;

/// How deep blocks, expressions, types, macro arguments and calls may each nest.
const MOST_NESTING: usize = 100;

/// The language that a backend's compiler reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// GNU C. The text has no entry point. It ends with macros for the loop that follows it:
    /// `TC_UNPACK(args)` declares the arguments from an array of pointers to them, `TC_CALL(item)`
    /// runs one `tc_item`, and `TC_USES_GROUPS` says whether its local and group ids are read.
    /// `TC_BOUND_INTERIOR` limits the ids for which `tc_item::interior` may be set, by calls of
    /// `TC_FROM(id)`, `TC_BEFORE(id)` and `TC_BEFORE_VALUE(value, offset, reach)`.
    /// `TC_OWN_ITEM_SIZES` has a number and a comma for each parameter: the size of its items if a
    /// work-item touches only the one with its first global id, else 0.
    C,
    OpenCl,
    Cuda,
}

impl Dialect {
    fn helper_linkage(self) -> &'static str {
        match self {
            Self::C => "static inline __attribute__((always_inline))",
            Self::OpenCl => "static inline",
            Self::Cuda => "static __device__ inline",
        }
    }
}

/// A portable kernel, ready for a compiler.
#[derive(Debug)]
pub(crate) struct Translation {
    /// It needs no compiler flags beyond those for strict floats.
    pub text: String,
    /// The text makes its compiler confirm the size of each struct.
    pub signature: Signature,
    /// The source names a float type, or has a float literal.
    #[cfg(feature = "opencl")]
    pub uses_floats: bool,
}

fn uses(feature: Feature, written: &str, place: &Place) -> Lack {
    Lack::Used { feature, evidence: format!("{written} at {place}") }
}

fn outside(what: &str) -> String {
    format!("{what} is not in the portable subset; a kernel given as `opencl` or `cuda` may use it")
}

/// The source as it was written, after its `#define`s and a `#line`.
pub(crate) fn with_defines(code: &Code) -> String {
    // The empty comment keeps a trailing backslash from joining the next line to the macro.
    let defines = code.defines.iter().map(|(name, text)| format!("#define {name} {text} /**/\n"));
    defines.chain([line_marker(1, &code.origin), code.text.clone(), "\n".into()]).collect()
}

/// Unedited source with its macros expanded, if this preprocessor can read it.
#[cfg(feature = "opencl")]
pub(crate) fn expanded(code: &Code) -> Option<String> {
    let is_pragma =
        |line: &LogicalLine<'_>| crate::tokens::tokens(&line.code).starts_with(&["#", "pragma"]);
    let text =
        logical_lines(&code.text).filter(|line| !is_pragma(line)).map(|line| line.text).collect();
    let tokens = preprocess::preprocess(&Code { text, ..code.clone() }).ok()?;
    Some(tokens.iter().flat_map(|token| [&*token.text, " "]).collect())
}

/// Translates a portable kernel, and names it `symbol`.
pub(crate) fn translate_as(
    code: &Code,
    dialect: Dialect,
    symbol: &str,
) -> Result<Translation, Failure> {
    let start = Place { file: code.origin.as_str().into(), line: 1 };
    let tokens = preprocess::preprocess(code)?;
    let names_maths = BUILTINS
        .iter()
        .filter(|builtin| matches!(builtin.body, Body::Portable))
        .any(|builtin| tokens.iter().any(|token| token.is(builtin.name)));
    let mut parser = Parser::new(tokens, dialect, &start);
    if names_maths {
        parser.read_maths(preprocess::maths()?)?;
    }
    parser.file(&code.entry, symbol)?;
    program::assemble(&parser, code)
}
