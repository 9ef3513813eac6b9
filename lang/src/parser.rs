//! The state of a translation: the tokens, the names in scope, and what has been written so far.

use super::footprint::Footprint;
use super::interior::Interior;
use super::token::{Position, Result, Token};
use super::types::{Type, is_float, number_named};
use super::{MOST_NESTING, Target, outside};
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::rc::Rc;
use tercet_core::Element;

#[derive(Clone)]
pub(crate) enum Symbol {
    /// With its name in the translation.
    Variable(Type, String),
    Type(Type),
    Enumerator(i128),
    /// Its place in [`Parser::functions`].
    Function(usize),
}

pub(crate) struct Function {
    pub name: Token,
    /// Its name in the translation.
    pub emitted: String,
    pub is_kernel: bool,
    pub result: Type,
    pub params: Vec<(Option<Token>, Type)>,
    /// `None` while it is only declared.
    pub body: Option<Body>,
}

/// A function's definition.
#[derive(Default)]
pub(crate) struct Body {
    /// From the result's type to the closing brace.
    pub text: String,
    /// The functions that it calls, once for each call.
    pub calls: Vec<usize>,
    /// The first thing in it that the dialect lacks.
    pub lacks: Option<crate::Error>,
    /// It asks for its work-group, or its place in it.
    pub uses_groups: bool,
    pub locals: Vec<super::local_memory::Local>,
}

pub(crate) struct Parser {
    pub dialect: Target,
    /// What is still to be read, the next token last.
    tokens: Vec<Token>,
    /// Stands for every token after the last.
    end: Token,
    /// The place of the token that was read last.
    pub place: Position,
    /// The file's scope first. A tag is kept as `struct NAME` or `enum NAME`.
    pub scopes: Vec<HashMap<Rc<str>, Symbol>>,
    depth: usize,
    names_made: usize,
    /// The expression is an `#if`'s, whose integers all have 64 bits.
    pub in_directive: bool,
    /// The expression initialises a table, so it may call nothing.
    pub in_table: bool,
    /// The variables whose initialisers are being read.
    pub being_declared: Vec<Rc<str>>,
    pub uses_floats: bool,
    pub uses_double: bool,
    /// The structs, tables and built-in functions, each before its first use.
    pub preamble: String,
    /// The built-in functions that are in the preamble.
    pub instantiated: HashSet<String>,
    pub functions: Vec<Function>,
    /// The file scope of maths.cl, if the source may call it.
    pub maths: HashMap<Rc<str>, Symbol>,
    /// The function being read.
    pub body: Body,
    pub interior: Interior,
    pub footprint: Footprint,
}

const KEYWORDS: &str = "break case continue default do else false for if return sizeof switch true \
    while void signed unsigned struct enum const volatile restrict __restrict __restrict__ global \
    __global local __local constant __constant private __private kernel __kernel typedef static \
    inline __inline __inline__ register __attribute__";

/// Words of C and OpenCL C that the subset leaves out.
const LEFT_OUT: &str = "goto union extern auto half asm __asm__ typeof __typeof__ _Pragma _Generic \
    _Complex _Atomic _Alignas _Alignof _Static_assert image1d_t image2d_t image3d_t sampler_t \
    event_t read_only write_only __read_only __write_only";

pub(crate) fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn is_keyword(word: &str) -> bool {
    is_listed(KEYWORDS, word) || is_listed(LEFT_OUT, word) || number_named(word).is_some()
}

impl Parser {
    /// Notes a number type that the source names or writes.
    pub fn note_number(&mut self, number: Element) {
        self.uses_floats |= is_float(number);
        self.uses_double |= number == Element::F64;
    }

    pub fn new(mut tokens: Vec<Token>, dialect: Target, start: &Position) -> Self {
        let end = Token::new("", tokens.last().map_or(start, |last| &last.place));
        tokens.reverse();
        let sizes = [("size_t", Element::U64), ("ptrdiff_t", Element::I64)];
        let sizes = sizes.map(|(name, number)| (name.into(), Symbol::Type(number.into())));
        Self {
            dialect,
            tokens,
            end,
            place: start.clone(),
            scopes: vec![sizes.into()],
            depth: 0,
            names_made: 0,
            in_directive: false,
            in_table: false,
            being_declared: Vec::new(),
            uses_floats: false,
            uses_double: false,
            preamble: String::new(),
            instantiated: HashSet::new(),
            functions: Vec::new(),
            maths: HashMap::new(),
            body: Body::default(),
            interior: Interior::default(),
            footprint: Footprint::default(),
        }
    }

    /// Reads maths.cl ahead of the source, with names of its own.
    pub fn read_maths(&mut self, mut tokens: Vec<Token>) -> Result<()> {
        tokens.reverse();
        let (source, scopes) = (std::mem::replace(&mut self.tokens, tokens), self.scopes.clone());
        self.file("", "")?;
        self.maths = std::mem::replace(&mut self.scopes, scopes).pop().unwrap_or_default();
        self.tokens = source;
        Ok(())
    }

    /// The value of an `#if`'s expression, whose macros have been expanded.
    pub fn condition_of_directive(tokens: Vec<Token>, place: &Position) -> Result<bool> {
        let mut parser = Self { in_directive: true, ..Self::new(tokens, Target::C, place) };
        let value = parser.constant()?;
        if parser.at_end() { Ok(value != 0) } else { parser.unexpected("the end of the line") }
    }

    pub fn at_end(&self) -> bool {
        self.tokens.is_empty()
    }

    pub fn peek(&self) -> &Token {
        self.peek_past(0)
    }

    pub fn peek_past(&self, skipped: usize) -> &Token {
        self.tokens.iter().nth_back(skipped).unwrap_or(&self.end)
    }

    pub fn take(&mut self) -> Token {
        let token = self.tokens.pop().unwrap_or_else(|| self.end.clone());
        self.place = token.place.clone();
        token
    }

    /// Reads the next token if it is `text`.
    pub fn eat(&mut self, text: &str) -> bool {
        self.peek().is(text) && self.take().is(text)
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { self.unexpected(&format!("`{text}`")) }
    }

    pub fn at_name(&self) -> bool {
        self.peek().is_word() && !is_keyword(&self.peek().text)
    }

    pub fn name(&mut self) -> Result<Token> {
        if self.at_name() { Ok(self.take()) } else { self.unexpected("a name") }
    }

    /// Fails the build with a message about the token that was read last.
    pub fn refuse<T>(&self, problem: impl fmt::Display) -> Result<T> {
        self.place.refuse(problem)
    }

    /// Fails the build because the next token is not what was `wanted`.
    pub fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        let Token { text, place, .. } = self.peek();
        match &**text {
            "" => place.refuse(format!("expected {wanted}, but the source ends")),
            _ if is_listed(LEFT_OUT, text) => place.refuse(outside(&format!("`{text}`"))),
            _ if text.starts_with('"') => place.refuse(outside("a string")),
            // What is missing belongs to the line before.
            _ if wanted == "`;`" => self.refuse(format!("expected `;` before `{text}`")),
            _ => place.refuse(format!("expected {wanted}, but found `{}`", text.escape_debug())),
        }
    }

    /// Runs `parse` one level deeper, so that no source can overflow the stack.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MOST_NESTING {
            return self.refuse(format!("the code nests more than {MOST_NESTING} deep"));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    pub fn scoped<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scopes.push(HashMap::new());
        let parsed = parse(self);
        self.scopes.pop();
        parsed
    }

    pub fn lookup(&self, name: &str) -> Option<&Symbol> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name))
    }

    pub fn bind(&mut self, name: &Token, symbol: Symbol) -> Result<()> {
        let scope = self.scopes.last_mut();
        match (scope.and_then(|scope| scope.insert(name.text.clone(), symbol.clone())), symbol) {
            (None, _) => Ok(()),
            (Some(Symbol::Type(old)), Symbol::Type(new)) if old == new => Ok(()),
            _ => name.place.refuse(format!("`{}` is declared twice", name.text)),
        }
    }

    /// A name that nothing else has, in the source or in any backend's headers.
    pub fn fresh_name(&mut self, name: &str) -> String {
        self.names_made += 1;
        format!("tc{}_{name}", self.names_made)
    }
}
