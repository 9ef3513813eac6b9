//! Makes text from another host safe for a terminal, a log and a receipt.

/// The most characters of a text that are kept. Only a compiler's log comes near it.
const LONGEST_TEXT: usize = 1 << 16;

/// Replaces control characters with `?`, and cuts the text to a bounded length.
pub(super) fn sanitize(text: &mut String) {
    let is_plain = |c: char| !c.is_control() || c == '\n' || c == '\t';
    let plain = text.chars().filter(|&c| c != '\r').map(|c| if is_plain(c) { c } else { '?' });
    *text = plain.take(LONGEST_TEXT).collect();
}
