//! The preprocessor. No backend's own is used, since each predefines different macros.

use super::macros::Macros;
use super::parser::Parser;
use super::token::{Position, Result, Token, tokenize};
use crate::Source;
use crate::lex::{logical_lines, with_line_feeds};

/// Stands for `#pragma unroll`. The count, if there is one, and a `;` follow.
pub(crate) const UNROLL: &str = "#pragma unroll";

/// An `#if` that has not met its `#endif`.
struct Conditional {
    place: Position,
    taking: bool,
    /// No later branch can be taken.
    done: bool,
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

/// The tokens of maths.cl, which no macro of the user's can change.
pub(crate) fn maths() -> Result<Vec<Token>> {
    let mut preprocessor = Preprocessor::new()?;
    preprocessor.read(include_str!("maths/maths.h"), "<built-in>")?;
    preprocessor.read(include_str!("maths/maths.cl"), "<maths>")?;
    Ok(preprocessor.output)
}

pub(crate) fn preprocess(code: &Source<'_>) -> Result<Vec<Token>> {
    let mut preprocessor = Preprocessor::new()?;
    for (name, text) in code.defines {
        preprocessor.read(&format!("#define {name} {text}"), "<defines>")?;
    }
    let text = with_line_feeds(code.text.trim_start_matches('\u{feff}'));
    preprocessor.read(&text, code.origin)?;
    Ok(preprocessor.output)
}

impl Preprocessor {
    fn new() -> Result<Self> {
        let mut preprocessor = Self::default();
        preprocessor.read(include_str!("predefined.h"), "<built-in>")?;
        Ok(preprocessor)
    }

    fn read(&mut self, text: &str, file: &str) -> Result<()> {
        let mut next = Position { file: file.into(), line: 1 };
        for line in logical_lines(text) {
            let place = next.clone();
            next.line += line.breaks.len() + 1;
            if line.open_comment {
                return place.refuse("this comment never ends");
            }
            match tokenize(&line, &place).as_slice() {
                [hash] if hash.is("#") => {}
                [hash, name, rest @ ..] if hash.is("#") => self.directive(name, rest, &mut next)?,
                tokens if self.is_taking() => self.unexpanded.extend_from_slice(tokens),
                _ => {}
            }
        }
        match self.conditionals.last() {
            Some(open) => open.place.refuse("this `#if` has no `#endif`"),
            None => self.flush(),
        }
    }

    fn is_taking(&self) -> bool {
        self.conditionals.last().is_none_or(|conditional| conditional.taking)
    }

    fn flush(&mut self) -> Result<()> {
        self.output.extend(self.macros.expand(std::mem::take(&mut self.unexpanded), 0)?);
        Ok(())
    }

    /// Handles `#if` and its kin, and says whether this was one of them.
    fn conditional(&mut self, name: &Token, rest: &[Token]) -> Result<bool> {
        let done = match &*name.text {
            "if" | "ifdef" | "ifndef" => !self.is_taking(),
            "elif" | "else" | "endif" => match self.conditionals.pop() {
                Some(_) if name.is("endif") => return Ok(true),
                Some(open) if !open.had_else => open.done,
                _ => return name.place.refuse(format!("this `#{}` has no `#if`", name.text)),
            },
            _ => return Ok(false),
        };
        let taking = !done
            && match (&*name.text, rest) {
                ("else", _) => true,
                ("if" | "elif", _) => self.evaluate(rest, &name.place)?,
                (_, [word]) => self.macros.is_defined(&word.text) == name.is("ifdef"),
                _ => return name.place.refuse(format!("`#{}` takes one name", name.text)),
            };
        let (place, had_else) = (name.place.clone(), name.is("else"));
        self.conditionals.push(Conditional { place, taking, done: done || taking, had_else });
        Ok(true)
    }

    fn evaluate(&mut self, mut rest: &[Token], place: &Position) -> Result<bool> {
        let truth = |holds| Token::new(if holds { "1" } else { "0" }, place);
        let mut tokens = Vec::new();
        while let [first, after @ ..] = rest {
            let (name, after) = match after {
                _ if !first.is("defined") => (None, after),
                [open, name, close, after @ ..] if open.is("(") && close.is(")") => {
                    (Some(name), after)
                }
                [name, after @ ..] if name.is_word() => (Some(name), after),
                _ => return place.refuse("`defined` takes one name"),
            };
            let defined = name.map(|name| truth(self.macros.is_defined(&name.text)));
            tokens.push(defined.unwrap_or_else(|| first.clone()));
            rest = after;
        }
        let mut tokens = self.macros.expand(tokens, 0)?;
        for word in tokens.iter_mut().filter(|token| token.is_word()) {
            *word = truth(word.is("true"));
        }
        Parser::condition_of_directive(tokens, place)
    }

    /// `next` is the place of the line after the directive.
    fn directive(&mut self, name: &Token, rest: &[Token], next: &mut Position) -> Result<()> {
        if self.conditional(name, rest)? || !self.is_taking() {
            return Ok(());
        }
        let place = &name.place;
        let spelled = || -> String {
            rest.iter()
                .flat_map(|token| [if token.spaced { " " } else { "" }, &token.text])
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
                self.unexpanded.push(Token::new(UNROLL, place));
                self.unexpanded.extend_from_slice(count);
                self.unexpanded.push(Token::new(";", place));
            }
            ("pragma", _) if is_harmless_pragma(rest) => {}
            ("warning", _) => {}
            ("error", _) => return place.refuse(format!("#error{}", spelled())),
            ("include", _) => {
                return place.refuse(format!(
                    "cannot include{}: a portable kernel has no system headers, and includes only \
                     files that lie beside its own file",
                    spelled()
                ));
            }
            (name, _) => return place.refuse(super::outside(&format!("`#{name}{}`", spelled()))),
        }
        Ok(())
    }
}

/// Whether the pragma asks only for what every portable kernel has anyway.
fn is_harmless_pragma(tokens: &[Token]) -> bool {
    match *tokens.iter().map(|token| &*token.text).collect::<Vec<_>>() {
        ["once" | "nounroll"] | ["OPENCL" | "STDC", "FP_CONTRACT", "OFF"] => true,
        ["OPENCL", "EXTENSION", name, ":", "enable" | "disable"] => {
            matches!(name, "cl_khr_fp64" | "cl_amd_fp64" | "cl_khr_byte_addressable_store")
                || (name.contains("_int32_") && name.ends_with("_atomics"))
        }
        _ => false,
    }
}
