//! Macro definitions and their expansion.

use crate::error::{Position, Result};
use crate::lex;
use crate::limits::{LONGEST_PASTE, MOST_EXPANDED_TOKENS, MOST_NESTING};
use crate::token::Token;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

const VARIADIC: &str = "__VA_ARGS__";

struct Macro {
    /// `None` if the macro takes no parentheses.
    params: Option<Vec<Rc<str>>>,
    body: Vec<Token>,
}

/// What is still to be scanned, the next item last.
type Input = Vec<Item>;

enum Item {
    Token(Token),
    /// The end of this macro's replacement.
    End(Rc<str>),
}

#[derive(Default)]
pub(super) struct Macros {
    defined: HashMap<Rc<str>, Rc<Macro>>,
    /// The macros whose replacements are being scanned.
    active: HashSet<Rc<str>>,
    tokens_made: usize,
}

impl Macros {
    pub fn is_defined(&self, name: &str) -> bool {
        self.defined.contains_key(name)
    }

    pub fn undefine(&mut self, name: &str) {
        self.defined.remove(name);
    }

    /// Defines `name` from the rest of its `#define` line.
    pub fn define(&mut self, name: &Token, rest: &[Token]) -> Result<()> {
        let (params, body) = match rest {
            [open, rest @ ..] if open.is("(") && !open.is_spaced => {
                let close = rest.iter().position(|token| token.is(")"));
                let Some((list, [_, body @ ..])) = close.and_then(|at| rest.split_at_checked(at))
                else {
                    return name.position.refuse("the macro's parameters lack their `)`");
                };
                let groups = list.split(|token| token.is(",")).filter(|_| !list.is_empty());
                let params = groups.map(|group| match group {
                    [param] if param.is_word() => Ok(param.text.clone()),
                    [param] if param.is("...") => Ok(VARIADIC.into()),
                    _ => name.position.refuse("a macro's parameter must be a name or `...`"),
                });
                (Some(params.collect::<Result<_>>()?), body)
            }
            _ => (None, rest),
        };
        self.defined.insert(name.text.clone(), Rc::new(Macro { params, body: body.to_vec() }));
        Ok(())
    }

    /// Replaces every macro in `tokens`, which stand `depth` deep in the arguments of macros.
    pub fn expand(&mut self, tokens: Vec<Token>, depth: usize) -> Result<Vec<Token>> {
        let mut input: Input = tokens.into_iter().rev().map(Item::Token).collect();
        let mut output = Vec::new();
        while let Some(token) = self.next(&mut input) {
            let Some(definition) =
                self.defined.get(&token.text).filter(|_| !token.is_unexpandable).cloned()
            else {
                let line = || Token::new(&token.position.line.to_string(), &token.position);
                output.push(if token.is("__LINE__") { line() } else { token });
                continue;
            };
            if depth > MOST_NESTING {
                return token.position.refuse(format!("macros nest more than {MOST_NESTING} deep"));
            }
            let mut args = Vec::new();
            if let Some(params) = &definition.params {
                match self.next(&mut input) {
                    Some(open) if open.is("(") => {
                        args = self.arguments(&token, params, &mut input)?
                    }
                    other => {
                        input.extend(other.map(Item::Token));
                        output.push(token);
                        continue;
                    }
                }
            }
            let replacement = self.substitute(&definition, &args, &token.position, depth)?;
            self.active.insert(token.text.clone());
            input.push(Item::End(token.text));
            input.extend(replacement.into_iter().rev().map(Item::Token));
        }
        Ok(output)
    }

    fn next(&mut self, input: &mut Input) -> Option<Token> {
        loop {
            match input.pop()? {
                Item::End(name) => drop(self.active.remove(&name)),
                Item::Token(mut token) => {
                    token.is_unexpandable |= self.active.contains(&token.text);
                    return Some(token);
                }
            }
        }
    }

    fn count_tokens(&mut self, tokens: usize, position: &Position) -> Result<()> {
        self.tokens_made += tokens;
        if self.tokens_made > MOST_EXPANDED_TOKENS {
            return position
                .refuse(format!("macros expand to more than {MOST_EXPANDED_TOKENS} tokens"));
        }
        Ok(())
    }

    /// Reads the arguments of a macro's call, from after the `(`.
    fn arguments(
        &mut self,
        name: &Token,
        params: &[Rc<str>],
        input: &mut Input,
    ) -> Result<Vec<Vec<Token>>> {
        let variadic = params.last().is_some_and(|last| **last == *VARIADIC);
        let (mut args, mut arg, mut open) = (Vec::new(), Vec::new(), 0);
        loop {
            let Some(token) = self.next(input) else {
                return name.position.refuse(format!("the call of `{}` lacks its `)`", name.text));
            };
            self.count_tokens(1, &name.position)?;
            match &*token.text {
                ")" if open == 0 => break,
                "," if open == 0 && !(variadic && args.len() + 1 == params.len()) => {
                    args.push(std::mem::take(&mut arg));
                }
                text => {
                    open += i64::from(text == "(") - i64::from(text == ")");
                    arg.push(token);
                }
            }
        }
        if !(params.is_empty() && arg.is_empty()) {
            args.push(arg);
        }
        if variadic && args.len() + 1 == params.len() {
            args.push(Vec::new());
        }
        if args.len() != params.len() {
            let (wanted, given) = (params.len(), args.len());
            let problem = format!("`{}` takes {wanted} arguments, but got {given}", name.text);
            return name.position.refuse(problem);
        }
        Ok(args)
    }

    /// The macro's body with `args` in place. Messages about the body point at the call.
    fn substitute(
        &mut self,
        definition: &Macro,
        args: &[Vec<Token>],
        position: &Position,
        depth: usize,
    ) -> Result<Vec<Token>> {
        let mut output: Vec<Token> = Vec::new();
        let (mut pasting, mut left_is_empty) = (false, true);
        let mut body = definition.body.iter().peekable();
        while let Some(token) = body.next() {
            if token.is("##") {
                pasting = true;
                continue;
            }
            let is_pasted = pasting || body.peek().is_some_and(|next| next.is("##"));
            let mut named = definition.params.iter().flatten().zip(args);
            let mut piece = match named.find(|(param, _)| token.is(param)) {
                Some((_, arg)) if is_pasted => arg.clone(),
                Some((_, arg)) => self.expand(arg.clone(), depth + 1)?,
                None => vec![Token { position: position.clone(), ..token.clone() }],
            };
            // A very long token costs as much to copy as many short ones.
            let weight: usize = piece.iter().map(|token| 1 + token.text.len() / 64).sum();
            self.count_tokens(weight + 1, position)?;
            if pasting
                && !left_is_empty
                && let Some(right) = piece.first_mut()
                && let Some(left) = output.pop()
            {
                let text = format!("{}{}", left.text, right.text);
                if text.len() > LONGEST_PASTE || !is_one_token(&text) {
                    return position
                        .refuse(format!("pasting gives `{text:.40}`, which is not a valid token"));
                }
                *right = Token::new(&text, position);
            }
            left_is_empty = piece.is_empty() && (left_is_empty || !pasting);
            pasting = false;
            output.append(&mut piece);
        }
        Ok(output)
    }
}

fn is_one_token(text: &str) -> bool {
    lex::tokens(text).next().is_some_and(|token| token.is_code() && token.text == text)
}
