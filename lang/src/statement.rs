//! Reads statements and writes their translation.

use super::expression::Expr;
use super::literal::{integer_text, wrapped};
use super::parser::{Function, Parser};
use super::preprocess::UNROLL;
use super::token::{Position, Result};
use super::types::{Kind, Type, promoted};
use super::{Target, outside};
use crate::lex::line_marker;
use std::collections::HashSet;

/// What the enclosing code allows.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    result: &'a Type,
    can_break: bool,
    can_continue: bool,
}

impl<'a> Context<'a> {
    pub fn of(function: &'a Function) -> Self {
        Self { result: &function.result, can_break: false, can_continue: false }
    }

    fn in_loop(self) -> Self {
        Self { can_break: true, can_continue: true, ..self }
    }
}

/// A part of a `for` that is left out.
fn nothing() -> Expr {
    Expr::new(String::new(), Kind::Void.into())
}

impl Parser {
    /// Adds a line to the function, marked so that a compiler's message points at `place`.
    pub fn write(&mut self, place: &Position, line: &str) {
        self.body.text += &format!("\n{}{line}\n", line_marker(place.line.max(1), &place.file));
    }

    pub fn block_item(&mut self, context: &Context<'_>, tops_kernel: bool) -> Result<()> {
        if self.starts_type(self.peek()) {
            self.declaration(tops_kernel)
        } else {
            self.statement(context)
        }
    }

    fn statement(&mut self, context: &Context<'_>) -> Result<()> {
        let pragma = self.unroll()?;
        let place = self.peek().place.clone();
        let line = match &*self.peek().text.clone() {
            "{" => return self.block(context),
            "if" => return self.branches(context),
            "for" => return self.scoped(|parser| parser.for_loop(&pragma, context)),
            "switch" => return self.nested(|parser| parser.switch(context)),
            "while" => {
                let condition = self.keyword_and_condition("while")?;
                self.write(&place, &format!("{pragma}{condition}"));
                return self.block(&context.in_loop());
            }
            "do" => {
                self.take();
                self.write(&place, &format!("{pragma}do"));
                self.block(&context.in_loop())?;
                self.keyword_and_condition("while")?
            }
            "return" => self.return_value(context.result)?,
            "break" if context.can_break => self.take().text.to_string(),
            "continue" if context.can_continue => self.take().text.to_string(),
            word @ ("break" | "continue" | "case" | "default") => {
                return place
                    .refuse(format!("`{word}` is not directly in a statement that takes it"));
            }
            ";" => String::new(),
            _ if self.at_name() && self.peek_past(1).is(":") => {
                return place.refuse(outside("a label"));
            }
            _ => self.expression()?.text,
        };
        self.write(&place, &(line + ";"));
        self.expect(";")
    }

    /// A block, or one statement, which gets braces of its own.
    fn block(&mut self, context: &Context<'_>) -> Result<()> {
        self.body.text += "{";
        self.nested(|parser| {
            if !parser.eat("{") {
                return parser.statement(context);
            }
            parser.scoped(|parser| {
                while !parser.eat("}") {
                    parser.block_item(context, false)?;
                }
                Ok(())
            })
        })?;
        self.body.text += "}";
        Ok(())
    }

    /// The line for a `#pragma unroll`, if one comes next. C compilers do better without it.
    fn unroll(&mut self) -> Result<String> {
        if !self.eat(UNROLL) {
            return Ok(String::new());
        }
        let count = if self.peek().is(";") { None } else { Some(self.constant()?) };
        self.expect(";")?;
        if !matches!(&*self.peek().text, "for" | "while" | "do") {
            return self.unexpected("a loop after `#pragma unroll`");
        }
        let count = count.map(|count| count.clamp(1, 1024).to_string()).unwrap_or_default();
        Ok(if self.dialect == Target::C { String::new() } else { format!("{UNROLL} {count}\n") })
    }

    fn keyword_and_condition(&mut self, keyword: &str) -> Result<String> {
        self.expect(keyword)?;
        self.expect("(")?;
        let condition = self.condition()?.text;
        self.expect(")")?;
        Ok(format!("{keyword} ({condition})"))
    }

    fn condition(&mut self) -> Result<Expr> {
        let condition = self.expression()?;
        self.truth(condition)
    }

    fn branches(&mut self, context: &Context<'_>) -> Result<()> {
        loop {
            let place = self.peek().place.clone();
            let condition = self.keyword_and_condition("if")?;
            self.write(&place, &condition);
            self.block(context)?;
            if !self.eat("else") {
                return Ok(());
            }
            self.body.text += " else ";
            if !self.peek().is("if") {
                return self.block(context);
            }
        }
    }

    fn for_loop(&mut self, pragma: &str, context: &Context<'_>) -> Result<()> {
        let place = self.take().place;
        self.expect("(")?;
        self.body.text += "{";
        let mark = self.interior.mark();
        if self.starts_type(self.peek()) {
            self.declaration(false)?;
        } else {
            let start = self.optional_expression(";")?;
            self.write(&place, &(start.text + ";"));
        }
        let condition = if self.peek().is(";") { nothing() } else { self.condition()? };
        self.expect(";")?;
        let step = self.optional_expression(")")?;
        self.interior.count(mark, condition.form, step.form);
        self.write(&place, &format!("{pragma}for (; {}; {})", condition.text, step.text));
        self.block(&context.in_loop())?;
        self.body.text += "}";
        Ok(())
    }

    fn optional_expression(&mut self, end: &str) -> Result<Expr> {
        let read = if self.peek().is(end) { nothing() } else { self.expression()? };
        self.expect(end).map(|()| read)
    }

    fn return_value(&mut self, result: &Type) -> Result<String> {
        self.take();
        match (result.kind == Kind::Void, self.peek().is(";")) {
            (true, true) => Ok("return".into()),
            (false, false) => {
                let value = self.expression()?;
                Ok(format!("return {}", self.converted(value, result)?.text))
            }
            _ => self.refuse(format!("this function returns {result}")),
        }
    }

    fn switch(&mut self, context: &Context<'_>) -> Result<()> {
        let place = self.take().place;
        self.expect("(")?;
        let subject = self.expression()?;
        let Some(number) = subject.of_type.integer().map(promoted) else {
            return self.refuse(format!("cannot switch on {}", subject.of_type));
        };
        let subject = self.converted(subject, &number.into())?.text;
        self.write(&place, &format!("switch ({subject}) {{"));
        self.expect(")")?;
        self.expect("{")?;
        let mut cases = HashSet::new();
        while !self.eat("}") {
            let case = if self.eat("case") {
                Some(wrapped(self.constant()?, number))
            } else if self.eat("default") {
                None
            } else if self.starts_type(self.peek()) {
                return self
                    .peek()
                    .place
                    .refuse("put braces around a case that declares a variable");
            } else {
                self.statement(&Context { can_break: true, ..*context })?;
                continue;
            };
            self.expect(":")?;
            if !cases.insert(case) {
                return self.refuse("this case appears twice");
            }
            self.body.text += &case.map_or("default:;".into(), |value| {
                format!("case {}:;", integer_text(value, number, self.dialect))
            });
        }
        self.body.text += "}";
        Ok(())
    }
}
