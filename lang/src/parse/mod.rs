//! The grammar. A recursive-descent parser reads the preprocessor's tokens, and hands each
//! construct to the [`Checker`], which builds the tree.

mod declaration;
mod expression;
mod initialiser;
mod statement;
mod types;
mod unused;

pub(crate) use unused::without_unused;

use crate::check::Checker;
use crate::error::{Position, Result, outside_subset};
use crate::limits::MOST_NESTING;
use crate::number::number_named;
use crate::token::{Token, is_listed};
use crate::tree::Module;

const KEYWORDS: &str = "break case continue default do else false for if return sizeof switch true \
    while void signed unsigned struct enum const volatile restrict __restrict __restrict__ global \
    __global local __local constant __constant private __private kernel __kernel typedef static \
    inline __inline __inline__ register __attribute__ union extern __const";

/// Words of C and OpenCL C that the subset leaves out.
const LEFT_OUT: &str = "goto auto half asm __asm__ typeof __typeof__ _Pragma _Generic \
    _Complex _Atomic _Alignas _Alignof _Static_assert image1d_t image2d_t image3d_t sampler_t \
    event_t read_only write_only __read_only __write_only";

const NO_BREAK_SPACES: [char; 3] = ['\u{a0}', '\u{2007}', '\u{202f}'];

/// Reads the maths library, which may be empty, and then a source whose kernel `entry` is to be
/// translated. The source starts at `start`.
pub(crate) fn module(
    maths: Vec<Token>,
    source: Vec<Token>,
    start: &Position,
    entry: &str,
) -> Result<Module> {
    let mut checker = Parser::new(maths, Checker::new(start), start).file(entry)?;
    checker.end_maths_library();
    Ok(Parser::new(source, checker, start).file(entry)?.finish())
}

/// Whether the condition of an `#if` holds. Its macros have been expanded.
pub(crate) fn directive_condition(tokens: Vec<Token>, start: &Position) -> Result<bool> {
    let mut parser = Parser::new(tokens, Checker::for_directive(start), start);
    let value = parser.constant()?;
    if parser.at_end() { Ok(value != 0) } else { parser.unexpected("the end of the line") }
}

struct Parser {
    /// What is still to be read, the next token last.
    unread: Vec<Token>,
    /// Stands for every token after the last.
    end: Token,
    depth: usize,
    /// From an attribute of the declaration that is being read.
    required_group: Option<[u32; 3]>,
    checker: Checker,
}

impl Parser {
    fn new(mut tokens: Vec<Token>, checker: Checker, start: &Position) -> Self {
        let end = Token::new("", tokens.last().map_or(start, |last| &last.position));
        tokens.reverse();
        Self { unread: tokens, end, depth: 0, required_group: None, checker }
    }

    fn at_end(&self) -> bool {
        self.unread.is_empty()
    }

    fn peek(&self) -> &Token {
        self.unread.last().unwrap_or(&self.end)
    }

    fn peek_second(&self) -> &Token {
        self.unread.iter().nth_back(1).unwrap_or(&self.end)
    }

    fn take(&mut self) -> Token {
        let token = self.unread.pop().unwrap_or_else(|| self.end.clone());
        self.checker.advance_to(&token.position);
        token
    }

    /// Reads the next token if it is `text`.
    fn eat(&mut self, text: &str) -> bool {
        self.peek().is(text) && self.take().is(text)
    }

    /// Reads the next token if `parse` makes something of it.
    fn eat_as<T>(&mut self, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        parse(&self.peek().text).inspect(|_| drop(self.take()))
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { self.unexpected(&format!("`{text}`")) }
    }

    /// A name is ASCII, since the targets' compilers differ in what else they take.
    fn at_name(&self) -> bool {
        let text = &self.peek().text;
        self.peek().is_word()
            && text.is_ascii()
            && !(is_listed(KEYWORDS, text) || is_listed(LEFT_OUT, text))
            && number_named(text).is_none()
    }

    fn name(&mut self) -> Result<Token> {
        if self.at_name() { Ok(self.take()) } else { self.unexpected("a name") }
    }

    /// Reads items with commas between them, from after a `(` to its `)`.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(")") {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Refuses the source because the next token is not what was `wanted`.
    fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        let Token { text, position, .. } = self.peek();
        position.refuse(match &**text {
            "" => format!("expected {wanted}, but the source ends"),
            _ if is_listed(LEFT_OUT, text) => outside_subset(&format!("`{text}`")),
            _ if text.contains(NO_BREAK_SPACES) => {
                "this line has a no-break space, as text from a web page may; type a plain one"
                    .into()
            }
            _ if text.starts_with('"') => outside_subset("a string"),
            // What is missing belongs to the line before.
            _ if wanted == "`;`" => {
                return self.checker.refuse(format!("expected `;` before `{text}`"));
            }
            _ => format!("expected {wanted}, but found `{}`", text.escape_debug()),
        })
    }

    /// Runs `parse` one level deeper. Every recursion of the parser passes through here, so that
    /// no source can overflow the stack.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MOST_NESTING {
            return self.checker.refuse(format!("the code nests more than {MOST_NESTING} deep"));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn scoped<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.checker.open_scope();
        let parsed = parse(self);
        self.checker.close_scope();
        parsed
    }
}
