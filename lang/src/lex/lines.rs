//! Splits C source into lines as a preprocessor does.

/// One or more lines of the file, joined by backslashes or by a comment.
pub struct LogicalLine<'a> {
    /// The number of the first.
    pub number: usize,
    /// As written, with the line feed.
    pub text: &'a str,
    /// With each comment as a space, and the backslashes that join lines gone.
    pub code: String,
    /// The offsets in `code` at which a new line of the file starts.
    pub breaks: Vec<usize>,
    /// The file ends inside a comment.
    pub open_comment: bool,
    /// It ends with a `//` comment.
    line_comment: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Code,
    Quotes(char),
    Escape(char),
    LineComment,
    BlockComment,
}

/// The logical lines of a text.
pub fn logical_lines(mut rest: &str) -> impl Iterator<Item = LogicalLine<'_>> {
    let mut next_number = 1;
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (mut code, mut breaks, mut within) = (String::new(), Vec::new(), Within::Code);
        let mut chars = rest.chars().peekable();
        let (mut len, mut previous, mut in_number) = (0, ' ', false);
        while let Some(c) = chars.next() {
            len += c.len_utf8();
            let before = std::mem::replace(&mut previous, c);
            let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
            // C++ separates digits with apostrophes.
            in_number = match in_number {
                true => in_word(c) || matches!(c, '.' | '\''),
                false => c.is_ascii_digit() && !in_word(before),
            };
            let mut followed_by = |next| chars.next_if_eq(&next).inspect(|_| len += 1).is_some();
            match (within, c) {
                // See `without_false_continuations`.
                (Within::LineComment, '\\') if !before.is_ascii() => {}
                (_, '\\') if followed_by('\n') => breaks.push(code.len()),
                (Within::BlockComment, '\n') => breaks.push(code.len()),
                (Within::BlockComment, '*') if followed_by('/') => {
                    within = Within::Code;
                    code.push(' ');
                }
                (_, '\n') => break,
                (Within::BlockComment | Within::LineComment, _) => {}
                (Within::Code, '/') if followed_by('/') => within = Within::LineComment,
                (Within::Code, '/') if followed_by('*') => within = Within::BlockComment,
                _ => {
                    code.push(c);
                    within = match (within, c) {
                        (Within::Code, '\'') if in_number => within,
                        (Within::Code, '"' | '\'') => Within::Quotes(c),
                        (Within::Quotes(quote), '\\') => Within::Escape(quote),
                        (Within::Quotes(quote), _) if c == quote => Within::Code,
                        (Within::Escape(quote), _) => Within::Quotes(quote),
                        _ => within,
                    };
                }
            }
        }
        let text;
        (text, rest) = rest.split_at_checked(len)?;
        let number = next_number;
        next_number += breaks.len() + 1;
        Some(LogicalLine {
            number,
            text,
            code,
            breaks,
            open_comment: within == Within::BlockComment,
            line_comment: within == Within::LineComment,
        })
    })
}

/// `text` with each CRLF or lone CR as a line feed.
pub fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Drops each backslash that ends a `//` comment after a non-ASCII character. In Shift-JIS, Big5 and
/// GBK that byte is half of a character, but a compiler would add the next line to the comment.
///
/// Text with no such comment comes back byte for byte, and so keeps its digest.
pub fn without_false_continuations(text: &str) -> String {
    let (plain, mut fixed) = (with_line_feeds(text), String::new());
    for line in logical_lines(&plain) {
        // Compilers also join lines when blanks follow the backslash.
        let end = line.text.rsplit_once('\\').filter(|(before, after)| {
            line.line_comment
                && before.ends_with(|c: char| !c.is_ascii())
                && after.chars().all(|c| c.is_ascii() && c.is_whitespace())
        });
        let (before, after) = end.unwrap_or((line.text, ""));
        fixed.extend([before, after]);
    }
    if fixed == plain { text.into() } else { fixed }
}

/// The directive that makes the next line number `line` of `file`.
pub fn line_marker(line: usize, file: &str) -> String {
    // These would end the string, start an escape or a trigraph, or end the line.
    let unsafe_in_string = |c: char| matches!(c, '"' | '\\' | '?') || c.is_control();
    format!("#line {line} \"{}\"\n", file.replace(unsafe_in_string, "_"))
}

#[cfg(test)]
mod tests {
    use super::without_false_continuations;

    #[test]
    fn only_a_backslash_that_ends_a_line_comment_after_non_ascii_is_dropped() {
        for (text, fixed) in [
            ("a // é\\\nb // é\\\nc // é\\", "a // é\nb // é\nc // é"),
            ("// é\\ \t\r\nb\r// é\\\rc", "// é \t\nb\n// é\nc"),
            ("// a\\\r\né\\\nb", "// a\\\né\nb"),
            ("0xff'ff'ff + 1'0 // é\\\n", "0xff'ff'ff + 1'0 // é\n"),
            ("u8'\"' + '1' // é\\\n", "u8'\"' + '1' // é\n"),
        ] {
            assert_eq!(without_false_continuations(text), fixed);
        }
        for text in [
            "// é \\\r\nb\r",
            "// é\\\\\nb",
            "// é\\ b\n",
            "/* // é\\\n */",
            "\"http://é\\\n\"",
            "#define A /* é */ é\\\n b",
        ] {
            assert_eq!(without_false_continuations(text), text);
        }
    }
}
