//! Writes the loops with which a work-group clears its memory.

use super::dialect::identifier;
use crate::analysis::LocalMemory;

/// How a target names a work-item's group.
pub(super) struct WorkGroup {
    /// The work-item's number within the group, over all dimensions.
    pub id: &'static str,
    pub size: &'static str,
    /// The qualifier of a pointer into work-group memory.
    pub space: &'static str,
    pub barrier: &'static str,
}

/// The `unsigned` that holds the size of what a `__local` parameter points to.
pub(super) fn size_name(parameter: &LocalMemory<'_>) -> String {
    identifier(&parameter.variable.name) + "_bytes"
}

/// Clears `locals`. This starts the kernel, so every work-item reaches its barrier.
pub(super) fn clearing(locals: &[LocalMemory<'_>], group: &WorkGroup) -> String {
    if locals.is_empty() {
        return String::new();
    }
    let WorkGroup { id, size, space, barrier } = group;
    let mut text = format!("{{ const unsigned tc_id = {id}, tc_size = {size}; ");
    for local in locals {
        let name = identifier(&local.variable.name);
        let (address, bytes) = match local.is_parameter() {
            true => (name, size_name(local)),
            false => (format!("&{name}"), format!("sizeof {name}")),
        };
        let words = if local.is_word_aligned { format!("{bytes} / 4") } else { "0".into() };
        for (unit, first, end) in
            [("unsigned", "0", &words), ("char", &format!("{words} * 4"), &bytes)]
        {
            text += &format!(
                "for (unsigned tc_at = {first} + tc_id; tc_at < {end}; tc_at += tc_size) \
                 (({space}{unit} *){address})[tc_at] = 0; "
            );
        }
    }
    text + barrier + "; } "
}
