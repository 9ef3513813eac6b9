//! The preprocessor. No target's own is used, since each predefines different macros.

mod macros;
#[cfg(test)]
mod tests;

use crate::error::{Position, Result, outside_subset};
use crate::lex::{logical_lines, with_line_feeds};
use crate::parse::directive_condition;
use crate::token::{Token, UNROLL, tokens_of};
use macros::Macros;

/// An `#if` that has not met its `#endif`.
struct Conditional {
    position: Position,
    /// The current branch's lines are kept.
    is_taken: bool,
    /// No later branch can be taken.
    is_done: bool,
    had_else: bool,
}

#[derive(Default)]
struct Preprocessor {
    macros: Macros,
    conditionals: Vec<Conditional>,
    /// Tokens since the macros last changed. A macro's call may span lines.
    unexpanded: Vec<Token>,
    output: Vec<Token>,
}

/// The tokens of `files`, each given as a name and a text, read one after the other.
pub(crate) fn preprocess(
    files: &[(&str, &str)],
    defines: &[(String, String)],
) -> Result<Vec<Token>> {
    let mut preprocessor = Preprocessor::default();
    preprocessor.read(include_str!("predefined.h"), "<built-in>")?;
    for (name, text) in defines {
        preprocessor.read(&format!("#define {name} {text}"), "<defines>")?;
    }
    for (name, text) in files {
        preprocessor.read(&with_line_feeds(text.trim_start_matches('\u{feff}')), name)?;
    }
    Ok(preprocessor.output)
}

impl Preprocessor {
    fn read(&mut self, text: &str, file: &str) -> Result<()> {
        let mut next = Position { file: file.into(), line: 1 };
        for line in logical_lines(text) {
            let position = next.clone();
            next.line += line.height();
            if line.has_open_comment {
                return position.refuse("this comment never ends");
            }
            match tokens_of(&line, &position).as_slice() {
                [hash] if hash.is("#") => {}
                [hash, name, rest @ ..] if hash.is("#") => self.directive(name, rest, &mut next)?,
                tokens if self.is_taking() => self.unexpanded.extend_from_slice(tokens),
                _ => {}
            }
        }
        match self.conditionals.last() {
            Some(open) => open.position.refuse("this `#if` has no `#endif`"),
            None => self.flush(),
        }
    }

    fn is_taking(&self) -> bool {
        self.conditionals.last().is_none_or(|conditional| conditional.is_taken)
    }

    /// Expands the waiting tokens, with the macros as they are now.
    fn flush(&mut self) -> Result<()> {
        self.output.extend(self.macros.expand(std::mem::take(&mut self.unexpanded), 0)?);
        Ok(())
    }

    /// Handles a directive from `#if` to `#endif`, and says whether this was one.
    fn conditional(&mut self, name: &Token, rest: &[Token]) -> Result<bool> {
        let is_done = match &*name.text {
            "if" | "ifdef" | "ifndef" => !self.is_taking(),
            "elif" | "else" | "endif" => match self.conditionals.pop() {
                Some(_) if name.is("endif") => return Ok(true),
                Some(open) if !open.had_else => open.is_done,
                _ => return name.position.refuse(format!("this `#{}` has no `#if`", name.text)),
            },
            _ => return Ok(false),
        };
        let is_taken = !is_done
            && match (&*name.text, rest) {
                ("else", _) => true,
                ("if" | "elif", _) => self.evaluate(rest, &name.position)?,
                (_, [word]) => self.macros.is_defined(&word.text) == name.is("ifdef"),
                _ => return name.position.refuse(format!("`#{}` takes one name", name.text)),
            };
        let (position, had_else) = (name.position.clone(), name.is("else"));
        self.conditionals.push(Conditional {
            position,
            is_taken,
            is_done: is_done || is_taken,
            had_else,
        });
        Ok(true)
    }

    fn evaluate(&mut self, mut rest: &[Token], position: &Position) -> Result<bool> {
        let truth = |holds| Token::new(if holds { "1" } else { "0" }, position);
        let mut tokens = Vec::new();
        while let [first, after @ ..] = rest {
            let (name, after) = match after {
                _ if !first.is("defined") => (None, after),
                [open, name, close, after @ ..] if open.is("(") && close.is(")") => {
                    (Some(name), after)
                }
                [name, after @ ..] if name.is_word() => (Some(name), after),
                _ => return position.refuse("`defined` takes one name"),
            };
            let defined = name.map(|name| truth(self.macros.is_defined(&name.text)));
            tokens.push(defined.unwrap_or_else(|| first.clone()));
            rest = after;
        }
        let mut tokens = self.macros.expand(tokens, 0)?;
        for word in tokens.iter_mut().filter(|token| token.is_word()) {
            *word = truth(word.is("true"));
        }
        directive_condition(tokens, position)
    }

    /// `next` is the position of the line after the directive.
    fn directive(&mut self, name: &Token, rest: &[Token], next: &mut Position) -> Result<()> {
        if self.conditional(name, rest)? || !self.is_taking() {
            return Ok(());
        }
        let position = &name.position;
        let spelled = || -> String {
            rest.iter()
                .flat_map(|token| [if token.is_spaced { " " } else { "" }, &token.text])
                .collect()
        };
        match (&*name.text, rest) {
            ("define", [word, rest @ ..]) if word.is_word() => {
                self.flush()?;
                self.macros.define(word, rest)?;
            }
            ("undef", [word]) => {
                self.flush()?;
                self.macros.undefine(&word.text);
            }
            ("line", [number, file @ ..]) if let Ok(line) = number.text.parse::<u32>() => {
                next.line = line as usize;
                if let [file] = file {
                    next.file = file.text.trim_matches('"').into();
                }
            }
            ("pragma", [word, count @ ..]) if word.is("unroll") => {
                self.unexpanded.push(Token::new(UNROLL, position));
                self.unexpanded.extend_from_slice(count);
                self.unexpanded.push(Token::new(";", position));
            }
            // Any other pragma is a hint or a permission. What an extension adds is refused by name.
            ("pragma", [word, ..]) if word.is("pack") => {
                return position.refuse(outside_subset("`#pragma pack`"));
            }
            ("pragma" | "warning", _) => {}
            ("error", _) => return position.refuse(format!("#error{}", spelled())),
            ("include", _) => {
                return position.refuse(format!(
                    "cannot include{}: a portable kernel has no system headers, and includes only \
                     files that lie beside its own file or in its `include` folders",
                    spelled()
                ));
            }
            (name, _) => {
                return position.refuse(outside_subset(&format!("`#{name}{}`", spelled())));
            }
        }
        Ok(())
    }
}
