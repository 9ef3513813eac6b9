//! Explains the TOML syntax errors whose cause is hard to see.

use crate::comma::{ambiguous_comma, is_in_number};
use alloc::format;
use alloc::string::String;

/// Advice for a syntax error at byte `from` of some TOML, if it is one of the usual mistakes.
pub fn syntax_advice(text: &str, from: usize) -> Option<String> {
    let causes = [bad_escape, comma_in_number, pasted_character];
    causes.iter().find_map(|cause| cause(text, from))
}

/// For a path such as `"C:\data"`. The parser stops after the backslash, or after the digits that
/// follow a `\u`, `\U` or `\x`.
fn bad_escape(text: &str, from: usize) -> Option<String> {
    let (_, escape) = text.get(..from)?.rsplit_once('\\')?;
    let digits = escape.strip_prefix(['u', 'U', 'x']).or(escape.is_empty().then_some(""))?;
    digits.chars().all(|c| c.is_ascii_hexdigit()).then(|| {
        "in double quotes a backslash starts an escape; write a path with `/`, and other text in \
         single quotes"
            .into()
    })
}

/// For a number such as `1,500`. The parser stops inside the number, or just after it.
fn comma_in_number(text: &str, from: usize) -> Option<String> {
    let rest = text.get(from..)?.trim_start_matches(is_in_number);
    let before = text.strip_suffix(rest)?.trim_end_matches([' ', ',']);
    ambiguous_comma(before.rsplit(|c| !is_in_number(c)).next()?)
}

/// A no-break space or a curly quote, pasted from a document, looks just like the ASCII one.
fn pasted_character(text: &str, from: usize) -> Option<String> {
    let mut line = text.get(from..)?.chars().take_while(|c| !['\n', '#'].contains(c));
    let odd = line.find(|c| !c.is_ascii())?;
    Some(format!("retype the character U+{:04X} as plain ASCII", u32::from(odd)))
}
