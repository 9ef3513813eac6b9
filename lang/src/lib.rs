//! The portable kernel language: a closed subset of OpenCL C that means the same everywhere.
//!
//! One pass preprocesses, parses and type-checks the source, and writes it out again in a
//! backend's dialect. So every backend refuses the same source with the same message, and no
//! compiler sees a construct that it could read in its own way.

#![forbid(unsafe_code)]

mod borders;
mod builtins;
mod call;
mod declaration;
mod error;
mod expression;
mod footprint;
mod interior;
pub mod lex;
mod literal;
mod local_memory;
mod macros;
mod members;
mod operator;
mod parser;
mod preprocess;
mod program;
mod signature;
mod specifier;
mod statement;
mod token;
mod types;

pub use builtins::kernel_with_every_builtin;
pub use error::{Error, Feature, Position};
pub use members::{NestedMember, flatten_members};

use builtins::{BUILTINS, Body};
use error::outside_subset as outside;
use lex::{LogicalLine, logical_lines};
use parser::Parser;
use tercet_core::Signature;

/// How deep blocks, expressions, types, macro arguments and calls may each nest.
const MOST_NESTING: usize = 100;

/// The language that a backend's compiler reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// GNU C. The text has no entry point. It ends with macros for the loop that follows it:
    /// `TC_UNPACK(args)` declares the arguments from an array of pointers to them, `TC_CALL(item)`
    /// runs one `tc_item`, and `TC_USES_GROUPS` says whether its local and group ids are read.
    /// `TC_BOUND_INTERIOR` limits the ids for which `tc_item::interior` may be set, by calls of
    /// `TC_FROM(id)`, `TC_BEFORE(id)` and `TC_BEFORE_VALUE(value, offset, reach)`.
    /// `TC_OWN_ITEM_SIZES` has a number and a comma for each parameter: the size of its items if a
    /// work-item touches only the one with its first global id, else 0.
    C,
    /// OpenCL C.
    OpenCl,
    /// CUDA C++.
    Cuda,
}

impl Target {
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
pub struct Translation {
    /// It needs no compiler flags beyond those for strict floats.
    pub text: String,
    /// The text makes its compiler confirm the size of each struct.
    pub signature: Signature,
    /// The source names a float type, or has a float literal.
    pub uses_floats: bool,
}

/// A file of kernels.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// The source, with its own headers already in place.
    pub text: &'a str,
    /// What messages call the text.
    pub origin: &'a str,
    /// Macros, as names and replacement texts.
    pub defines: &'a [(String, String)],
    /// The kernel to translate.
    pub entry: &'a str,
}

fn uses(feature: Feature, position: &Position) -> Error {
    Error::Unsupported { feature, position: position.clone() }
}

/// Unedited source with its macros expanded, if this preprocessor can read it.
pub fn expand_macros(code: &Source<'_>) -> Option<String> {
    let is_pragma =
        |line: &LogicalLine<'_>| lex::words_and_marks(&line.code).starts_with(&["#", "pragma"]);
    let text: String =
        logical_lines(code.text).filter(|line| !is_pragma(line)).map(|line| line.text).collect();
    let tokens = preprocess::preprocess(&Source { text: &text, ..*code }).ok()?;
    Some(tokens.iter().flat_map(|token| [&*token.text, " "]).collect())
}

/// Translates a portable kernel, and names it `symbol`.
pub fn translate(code: &Source<'_>, dialect: Target, symbol: &str) -> Result<Translation, Error> {
    let start = Position { file: code.origin.into(), line: 1 };
    let tokens = preprocess::preprocess(code)?;
    let names_maths = BUILTINS
        .iter()
        .filter(|builtin| matches!(builtin.body, Body::Portable))
        .any(|builtin| tokens.iter().any(|token| token.is(builtin.name)));
    let mut parser = Parser::new(tokens, dialect, &start);
    if names_maths {
        parser.read_maths(preprocess::maths()?)?;
    }
    parser.file(code.entry, symbol)?;
    program::assemble(&parser, code)
}
