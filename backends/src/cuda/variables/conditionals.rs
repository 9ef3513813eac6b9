//! Evaluates a file's `#if`s as far as that can be done without the compiler.
//!
//! A condition is an `Option<bool>` here, where `None` means unknown.

use std::collections::HashMap;
use tercet_lang::lex::{is_word, logical_lines, words_and_marks};

/// The lines of `source`, without the branches of an `#if` that are certainly not compiled.
pub(super) fn active_lines(source: &str) -> Vec<String> {
    // Each macro's value, or `None` if it is unknown whether the macro is defined.
    let mut macros = HashMap::<String, Option<String>>::new();
    // Whether each open branch is compiled, and whether an earlier branch of its `#if` was.
    let mut branches = Vec::<(Option<bool>, Option<bool>)>::new();
    let (mut lines, mut skipped, mut unknown) = (Vec::new(), 0, 0);
    for line in logical_lines(source) {
        let words = words_and_marks(&line.code);
        let value = |name: &str| match macros.get(name) {
            // The compiler and its headers define such names.
            None if ["_", "CUDA", "CU_", "CUB_", "CCCL", "THRUST"]
                .iter()
                .any(|it| name.starts_with(it)) =>
            {
                None
            }
            None => Some(None),
            Some(value) => value.as_deref().map(Some),
        };
        let defined = |name: &str| value(name).map(|value| value.is_some());
        let holds = |condition: &[&str]| match *condition {
            ["defined", name] | ["defined", "(", name, ")"] => defined(name),
            [word] if is_word(word) => Some(value(word)?.unwrap_or("0").parse::<u64>().ok()? != 0),
            [number] => Some(number.parse::<u64>().ok()? != 0),
            _ => None,
        };
        let holds = |condition: &[&str]| match *condition {
            ["!", ref rest @ ..] => holds(rest).map(|it| !it),
            _ => holds(condition),
        };
        let (closes, opens) = match *words {
            ["#", "ifdef", name] => (false, Some(defined(name))),
            ["#", "ifndef", name] => (false, Some(defined(name).map(|it| !it))),
            ["#", "if", ref condition @ ..] => (false, Some(holds(condition))),
            ["#", "elif", ref condition @ ..] => (true, Some(holds(condition))),
            ["#", "else", ..] => (true, Some(Some(true))),
            ["#", "endif", ..] => (true, None),
            _ => (false, None),
        };
        let mut taken = Some(false);
        if let Some((was, earlier)) = branches.pop_if(|_| closes) {
            skipped -= usize::from(was == Some(false));
            unknown -= usize::from(was.is_none());
            taken = if earlier == Some(true) || was == Some(false) { earlier } else { was };
        }
        if let Some(holds) = opens {
            let now = match (taken, holds) {
                (Some(true), _) | (_, Some(false)) => Some(false),
                _ => taken.and(holds),
            };
            skipped += usize::from(now == Some(false));
            unknown += usize::from(now.is_none());
            branches.push((now, taken));
        }
        match *words {
            _ if skipped > 0 => continue,
            ["#", "define", name, ref body @ ..] => {
                macros.insert(name.into(), (unknown == 0).then(|| body.concat()));
            }
            ["#", "undef", name] if unknown == 0 => _ = macros.remove(name),
            ["#", "undef", name] => _ = macros.insert(name.into(), None),
            ["#", ..] => continue,
            _ => {}
        }
        lines.push(line.code);
    }
    lines
}
