//! The portable kernel language: a closed subset of OpenCL C that means the same everywhere.
//!
//! Text goes in; text and facts come out. Every target refuses the same source with the same
//! message, and no target's compiler sees a construct that it could read in its own way.
//!
//! [`translate`] takes a source through these modules, in this order:
//!
//! | Module | Job |
//! |---|---|
//! | [`lex`] | Splits text into lines and tokens. The backends also scan unedited C with it |
//! | `preprocess` | Runs directives and expands macros |
//! | `parse`, `check` | Read the grammar, check names and types, and build the `tree` |
//! | `analysis` | Passes over the tree. Each finds one fact, and says what it guarantees |
//! | `emit` | Writes the tree as C, OpenCL C or CUDA |
//!
//! A backend then needs [`launch`] to run the result. Apart from those, [`may_race`] scans any
//! kernel's source for signs of a race.
//!
//! Only `emit` knows the target. To add a built-in function, add a row to `builtins` or `composites`.
//!
//! ```
//! use tercet_lang::{Source, Target, translate};
//!
//! let text = "__kernel void twice(__global int* x) { x[get_global_id(0)] *= 2; }";
//! let source = Source { text, origin: "twice.cl", defines: &[], entry: "twice" };
//! let cuda = translate(&source, Target::Cuda, "my_kernel")?;
//! assert!(cuda.text.contains("__global__ void my_kernel("));
//! assert_eq!(cuda.signature.params[0].name, "x");
//! # Ok::<(), tercet_lang::Error>(())
//! ```

#![forbid(unsafe_code)]

mod analysis;
mod builtins;
mod check;
mod composites;
mod emit;
mod error;
pub mod launch;
pub mod lex;
mod limits;
mod maths;
mod members;
mod number;
mod parse;
mod preprocess;
mod races;
#[cfg(test)]
mod testing;
mod token;
mod tree;

pub use builtins::kernel_with_every_builtin;
pub use error::{Error, Position};
pub use members::{NestedMember, flatten_members};
pub use races::may_race;

use analysis::{Features, Program};
use lex::LogicalLine;
use preprocess::preprocess;
use tercet_core::Signature;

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

/// The language that a backend's compiler reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// GNU C, with these functions:
    ///
    /// - Each variant is `void (const void **args, const u64 sizes[3][3], u64 next, u64 last)`. It
    ///   takes the address of each argument, and for a `__local` parameter that of its `u32` size;
    ///   the global sizes, the local sizes and the numbers of groups; and a range of work-items to
    ///   run. Ranges that together cover the launch run each work-item once.
    /// - The symbol after [`launch::OWN_ITEMS`] is `u64 (u64 position)`. It gives the size of that
    ///   buffer's items if each work-item touches only the item with its own first global id, and
    ///   else 0. That holds for ids up to `INT_MAX`.
    C,
    /// OpenCL C. Each `__local` parameter's size in bytes is a further `uint` parameter, after the
    /// kernel's own.
    OpenCl,
    /// CUDA C++. The `__local` parameters are left out, and share the launch's dynamic shared
    /// memory. See [`launch::LOCAL_ALIGNMENT`].
    Cuda,
}

/// A portable kernel, ready for a compiler.
#[derive(Debug)]
pub struct Translation {
    /// It needs the compiler settings for strict floats, and C also `-fno-strict-aliasing`.
    pub text: String,
    /// The text makes its compiler confirm the size of each struct.
    pub signature: Signature,
    /// How to launch it.
    pub launch: launch::LaunchInfo,
    /// The kernel may write to a buffer whose parameter is `const`.
    pub may_discard_const: bool,
    /// The source names a float type, or has a float literal.
    pub uses_floats: bool,
    /// The kernel divides `float`s, or takes a square root of one.
    pub divides_floats: bool,
    /// The kernel may copy a whole struct whose size is not a power of two.
    pub copies_odd_structs: bool,
}

/// Translates a portable kernel, and names it `symbol`.
pub fn translate(source: &Source<'_>, target: Target, symbol: &str) -> Result<Translation, Error> {
    let module = read(source)?;
    let program = Program::of(&module, source.origin, source.entry)?;
    let features = Features::of(&program);
    let (text, launch) = match target {
        Target::C => emit::c(&program, &features, symbol),
        Target::OpenCl => Ok(emit::opencl(&program, &features, symbol)),
        Target::Cuda => Ok(emit::cuda(&program, symbol)),
    }?;
    let signature = analysis::signature(&program);
    let Features { uses_floats, divides_floats, copies_odd_structs, .. } = features;
    let may_discard_const = module.discards_const;
    Ok(Translation {
        text,
        signature,
        launch,
        may_discard_const,
        uses_floats,
        divides_floats,
        copies_odd_structs,
    })
}

/// Unedited source with its macros expanded and its pragmas gone, if this preprocessor can read it.
pub fn expand_macros(source: &Source<'_>) -> Option<String> {
    let is_pragma =
        |line: &LogicalLine<'_>| lex::words_and_marks(&line.code).starts_with(&["#", "pragma"]);
    let lines = lex::logical_lines(source.text).filter(|line| !is_pragma(line));
    let text: String = lines.map(|line| line.text).collect();
    let tokens = preprocess(&[(source.origin, &text)], source.defines).ok()?;
    Some(tokens.iter().flat_map(|token| [&*token.text, " "]).collect())
}

/// Preprocesses, parses and checks a source.
fn read(source: &Source<'_>) -> Result<tree::Module, Error> {
    let tokens = preprocess(&[(source.origin, source.text)], source.defines)?;
    let start = Position { file: source.origin.into(), line: 1 };
    let parse =
        |tokens: Vec<_>| parse::module(maths::library_for(&tokens)?, tokens, &start, source.entry);
    // A file often holds other kernels too, and those may use what the language lacks.
    parse(tokens.clone())
        .or_else(|refusal| parse::without_unused(tokens, source.entry).map_or(Err(refusal), parse))
}
