//! Names the no-break spaces that source picks up from web pages. Compilers show them as blanks.

use crate::{Code, Language};
use tercet_core::Failure;
use tercet_lang::lex::{TokenKind, tokens};
use tercet_policies::{Blame, ErrorKind};

const NO_BREAK_SPACES: [char; 3] = ['\u{a0}', '\u{2007}', '\u{202f}'];

impl Code {
    /// Adds the place of the first no-break space to a compiler's refusal of unedited source.
    pub fn explain(&self, mut failure: Failure) -> Failure {
        if matches!(self.language, Language::OpenCl | Language::Cuda)
            && (failure.kind, failure.blame) == (ErrorKind::Build, Blame::Kernel)
            && let Some((file, line, space)) = first_no_break_space(&self.origin, &self.text)
        {
            failure.message = format!(
                "{}\n{file}:{line}: this line has a no-break space (U+{:04X}); replace each with a \
                 plain space",
                failure.message.trim_end(),
                u32::from(space),
            );
        }
        failure
    }
}

/// Its file, its line and itself. Those in comments and quotes do no harm.
fn first_no_break_space<'a>(origin: &'a str, text: &'a str) -> Option<(&'a str, usize, char)> {
    use TokenKind::{BlockComment, LineComment, OpenComment, Quoted};
    let (offset, space) = tokens(text)
        .filter(|token| !matches!(token.kind, BlockComment | LineComment | OpenComment | Quoted))
        .find_map(|it| Some((it.offset, it.text.chars().find(|c| NO_BREAK_SPACES.contains(c))?)))?;
    let (mut file, mut line) = (origin, 1_usize);
    for earlier in text.get(..offset)?.split_inclusive('\n').filter(|it| it.ends_with('\n')) {
        let marker = earlier.strip_prefix("#line ").and_then(|it| it.split_once(' '));
        (file, line) = marker
            .and_then(|(line, file)| Some((file.trim().trim_matches('"'), line.parse().ok()?)))
            .unwrap_or((file, line.saturating_add(1)));
    }
    Some((file, line, space))
}

#[cfg(test)]
mod tests {
    #[test]
    fn one_in_code_is_located_and_others_are_passed_over() {
        for (text, place) in [
            ("// ~\n/* ~\n */ \"~\"\n", None),
            ("// ~\nint~x;\n~", Some(("k.cu", 2))),
            ("\n#line 7 \"a b.h\"\n\n  ~x", Some(("a b.h", 8))),
        ] {
            let text = text.replace('~', "\u{a0}");
            let found = super::first_no_break_space("k.cu", &text);
            assert_eq!(found.map(|(file, line, _)| (file, line)), place, "{text}");
        }
    }
}
