//! Splits C source into lines as a preprocessor does.

/// One or more lines of the file, joined by backslashes or by a comment.
pub(crate) struct LogicalLine<'a> {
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
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Code,
    Quotes(char),
    Escape(char),
    LineComment,
    BlockComment,
}

pub(crate) fn logical_lines(mut rest: &str) -> impl Iterator<Item = LogicalLine<'_>> {
    let mut next_number = 1;
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (mut code, mut breaks, mut within) = (String::new(), Vec::new(), Within::Code);
        let mut chars = rest.chars().peekable();
        let mut len = 0;
        while let Some(c) = chars.next() {
            len += c.len_utf8();
            let mut followed_by = |next| chars.next_if_eq(&next).inspect(|_| len += 1).is_some();
            match (within, c) {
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
        })
    })
}

/// The directive that makes the next line number `line` of `file`.
pub(crate) fn line_marker(line: usize, file: &str) -> String {
    // These would end the string, start an escape or a trigraph, or end the line.
    let unsafe_in_string = |c: char| matches!(c, '"' | '\\' | '?') || c.is_control();
    format!("#line {line} \"{}\"\n", file.replace(unsafe_in_string, "_"))
}
