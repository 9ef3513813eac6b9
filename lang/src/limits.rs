//! The limits that keep a translation's time and stack bounded, whatever the source.

/// How deep blocks, expressions, types, macro arguments and calls may each nest. Code may recurse
/// over any of those. A chain such as `a + b + c` does not count as nesting, so nothing may
/// recurse down an expression's left operands without a limit of its own.
pub(crate) const MOST_NESTING: usize = 100;

/// Tokens that macro expansion may make in all. It stops a macro that doubles at each level.
pub(crate) const MOST_EXPANDED_TOKENS: usize = 1 << 20;

/// The length in bytes of a token that `##` makes.
pub(crate) const LONGEST_PASTE: usize = 1024;

/// The size in bytes of any type.
pub(crate) const LARGEST_TYPE: u64 = 16 << 20;

/// The size in bytes of a private variable. A GPU gives a work-item little more, and a CPU lane
/// keeps the variable on its stack.
pub(crate) const LARGEST_PRIVATE: u64 = 64 << 10;
