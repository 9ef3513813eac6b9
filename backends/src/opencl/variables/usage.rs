//! Judges from a function's tokens whether it reads or writes a variable.

use crate::opencl::declarations::Declarator;
use tercet_lang::lex::is_word;

/// The most that a function does with a variable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    Read,
    /// The function passes an array on without an index, so the array may be written elsewhere.
    Escape,
    Write,
}

/// `None` if the function does not mention the variable.
pub(super) fn use_of(variable: &Declarator, function: &[&str]) -> Option<Use> {
    let mut most = None;
    for at in (0..function.len()).filter(|&at| function.get(at) == Some(&&*variable.name)) {
        let (before, after) = function.split_at(at);
        match *before {
            [.., "."] | [.., "-", ">"] => continue,
            // The function declares a local of that name, which hides the variable from here on.
            [.., word] if is_word(word) && !matches!(word, "return" | "else" | "do" | "sizeof") => {
                break;
            }
            _ => {}
        }
        let mut depth = 0;
        let mut rest = after.iter().copied().skip_while(|token| {
            depth += i64::from(*token == "[") - i64::from(*token == "]");
            depth > 0 || (depth == 0 && (matches!(*token, "]" | ".") || is_word(token)))
        });
        let writes = match [(); 3].map(|()| rest.next().unwrap_or_default()) {
            ["=", next, _] => next != "=",
            ["+", "+", _] | ["-", "-", _] | ["<", "<", "="] | [">", ">", "="] => true,
            [operator, "=", _] => "+-*/%&|^".contains(operator),
            _ => false,
        };
        let usage = if writes
            || matches!(before, [.., "(" | "," | "=", "&"] | [.., "+", "+"] | [.., "-", "-"])
        {
            Use::Write
        } else if !variable.subscripts.is_empty() && after.get(1) != Some(&"[") {
            Use::Escape
        } else {
            Use::Read
        };
        most = most.max(Some(usage));
    }
    most
}
