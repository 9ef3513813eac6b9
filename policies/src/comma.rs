//! A comma in a number marks thousands in some countries, and decimals in others.

use alloc::format;
use alloc::string::String;

pub(crate) fn is_in_number(c: char) -> bool {
    c.is_ascii_digit() || matches!(c, ',' | '.')
}

/// If a number in `text` has a comma before three digits, as in `1,500ms`, gives both readings.
pub fn ambiguous_comma(text: &str) -> Option<String> {
    text.split(|c| !is_in_number(c)).find_map(|number| {
        let number = number.trim_matches(',');
        let (whole, rest) = number.split_once(',')?;
        if rest.len() != 3 || whole.contains('.') || rest.contains([',', '.']) {
            return None;
        }
        let decimal = format!("{whole}.{rest}");
        let [large, small] =
            [&format!("{whole}{rest}"), decimal.trim_end_matches('0').trim_end_matches('.')]
                .map(|reading| text.replacen(number, reading, 1));
        Some(format!("`{text}` is ambiguous: it can mean `{large}` or `{small}`"))
    })
}
