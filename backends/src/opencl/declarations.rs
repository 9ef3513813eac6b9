//! Splits OpenCL C into declarations, well enough to find what they name.

use std::collections::HashMap;
use tercet_lang::lex::{LogicalLine, is_word, words_and_marks};

/// The prefix of the macros that tell which branches of `#if`s are compiled. [`Scan`] defines one
/// in each branch, ending in the branch's number: its line, or 0 outside any `#if`.
pub(super) const BRANCH_MACRO: &str = "tercet_branch_";

/// A name that a declaration introduces.
pub(super) struct Declarator {
    pub name: String,
    /// The number of the `#if` branch that it is in.
    pub branch: usize,
    /// `[0]` for each of its dimensions.
    pub subscripts: String,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub branch: usize,
}

/// A token, and if it opens a bracket, what that encloses.
pub(super) type Item<'a> = (Token<'a>, &'a [Token<'a>]);

/// A source's code, from every branch of its `#if`s, and its macros.
pub(super) struct Scan<'a> {
    /// The source with a [`BRANCH_MACRO`] in each branch.
    pub instrumented: String,
    pub code: Vec<Token<'a>>,
    /// Whether each macro takes arguments.
    macros: HashMap<&'a str, bool>,
    /// The tokens of each macro's definitions.
    pub bodies: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> Scan<'a> {
    pub fn new(lines: &'a [LogicalLine<'a>]) -> Self {
        let mut macros = HashMap::from([("__attribute__", true)]);
        let mut bodies = HashMap::<_, Vec<_>>::new();
        let (mut instrumented, mut code, mut branches) =
            (format!("#define {BRANCH_MACRO}0\n"), Vec::new(), vec![]);
        // The depth of braces at each open `#if`. Where its branches each open or close a brace, as
        // with two heads of one function, only the first is read.
        let (mut depth, mut depths, mut left_out_from) = (0, Vec::new(), None);
        for line in lines {
            instrumented += line.text;
            match *words_and_marks(&line.code) {
                ["#", "endif", ..] => {
                    left_out_from.take_if(|level| *level == branches.len());
                    _ = (branches.pop(), depths.pop());
                }
                ["#", word @ ("if" | "ifdef" | "ifndef" | "elif" | "else"), ..] => {
                    if branches.pop_if(|_| word.starts_with("el")).is_none() {
                        depths.push(depth);
                    } else if depths.last() != Some(&depth) {
                        left_out_from.get_or_insert(depths.len());
                    }
                    branches.push(line.number);
                    instrumented += &format!("#define {BRANCH_MACRO}{}\n", line.number);
                }
                ["#", "define", name, ref body @ ..] => {
                    macros.insert(name, line.code.contains(&format!(" {name}(")));
                    bodies.entry(name).or_default().extend(body);
                }
                ["#", ..] => {}
                _ if left_out_from.is_some() => {}
                ref texts => {
                    let nesting = |text: &&str| i64::from(*text == "{") - i64::from(*text == "}");
                    depth += texts.iter().map(nesting).sum::<i64>();
                    let branch = branches.last().copied().unwrap_or(0);
                    code.extend(texts.iter().map(|&text| Token { text, branch }));
                }
            }
        }
        Self { instrumented, code, macros, bodies }
    }

    pub fn takes_arguments(&self, name: &str) -> bool {
        self.macros.get(name) == Some(&true)
    }

    /// Macros and attributes may stand anywhere in a declaration, and name nothing.
    pub fn without_macros(&self, mut items: &[Item<'a>]) -> Vec<Item<'a>> {
        let mut kept = Vec::new();
        while let Some(item) = items.split_off_first() {
            let is_call = items.first().is_some_and(|next| next.0.text == "(");
            match self.macros.get(item.0.text) {
                Some(_) if is_call => _ = items.split_off_first(),
                Some(false) => {}
                _ => kept.push(*item),
            }
        }
        kept
    }
}

/// Groups `tokens` into those at the top level, each opening bracket with its contents.
pub(super) fn items<'a>(mut tokens: &'a [Token<'a>]) -> Vec<Item<'a>> {
    let mut items = Vec::<Item>::new();
    while let Some(&token) = tokens.split_off_first() {
        // A header that C++ also reads puts its structs within `extern "C" {`.
        let opens = matches!(token.text, "(" | "[" | "{")
            && items.last().is_none_or(|before| before.0.text != "extern");
        let mut depth = usize::from(opens);
        let is_inside = |token: &&Token| {
            match token.text {
                "(" | "[" | "{" if depth > 0 => depth += 1,
                ")" | "]" | "}" => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth > 0
        };
        let len = tokens.iter().take_while(is_inside).count();
        items.push((token, tokens.split_off(..len).unwrap_or_default()));
        tokens = tokens.get(usize::from(opens)..).unwrap_or_default();
    }
    items
}

/// What a declaration introduces, except pointers, functions, bit-fields and arrays of no length.
pub(super) fn declarators(declaration: &[Item]) -> Vec<Declarator> {
    let after_body = declaration.rsplit(|item| item.0.text == "{").next().unwrap_or_default();
    let one = |items: &[Item]| {
        let is_plain = |(token, inside): &Item| {
            is_word(token.text) || (token.text == "[" && !inside.is_empty())
        };
        let name = items.iter().rfind(|item| is_word(item.0.text))?.0;
        let subscripts = "[0]".repeat(items.iter().filter(|item| item.0.text == "[").count());
        let declarator = Declarator { name: name.text.into(), branch: name.branch, subscripts };
        items.iter().all(is_plain).then_some(declarator)
    };
    after_body.split(|item| item.0.text == ",").filter_map(one).collect()
}
