//! Reads statements.

use super::Parser;
use crate::error::{Result, outside_subset};
use crate::token::UNROLL;
use crate::tree::{Block, Branch, ExprId, Prototype, Statement, StatementKind, Type, Unroll};
use std::collections::HashSet;
use tercet_core::Element;

/// A larger count in a `#pragma unroll` is cut to this.
const MOST_UNROLLED: i128 = 1024;

/// What the enclosing code allows.
#[derive(Clone, Copy)]
struct Context<'a> {
    /// The type that the function returns.
    result: &'a Type,
    can_break: bool,
    can_continue: bool,
}

impl Context<'_> {
    fn in_loop(self) -> Self {
        Self { can_break: true, can_continue: true, ..self }
    }
}

impl Parser {
    pub(super) fn function_body(&mut self, function: &Prototype) -> Result<Block> {
        let context = Context { result: &function.result, can_break: false, can_continue: false };
        self.expect("{")?;
        self.block_items(context, function.is_kernel)
    }

    /// Declarations and statements, from after a `{` to its `}`.
    fn block_items(&mut self, context: Context<'_>, allows_local: bool) -> Result<Block> {
        let mut block = Block::new();
        while !self.eat("}") {
            if self.starts_type(self.peek()) {
                block.extend(self.declaration(allows_local)?);
            } else {
                block.push(self.statement(context)?);
            }
        }
        Ok(block)
    }

    /// A block in braces, or one statement.
    fn block(&mut self, context: Context<'_>) -> Result<Block> {
        self.nested(|parser| match parser.eat("{") {
            true => parser.scoped(|parser| parser.block_items(context, false)),
            false => Ok(vec![parser.statement(context)?]),
        })
    }

    fn statement(&mut self, context: Context<'_>) -> Result<Statement> {
        let unroll = self.unroll()?;
        let position = self.peek().position.clone();
        let kind = match &*self.peek().text {
            "{" => self.block(context).map(StatementKind::Block),
            "if" => self.if_statement(context),
            "for" => self.scoped(|parser| parser.for_loop(unroll, context)),
            "while" => self.while_loop(unroll, context),
            "do" => self.do_loop(unroll, context),
            "switch" => self.nested(|parser| parser.switch(context)),
            _ => self.simple_statement(context),
        }?;
        Ok(Statement { kind, position })
    }

    /// A statement that holds no other, and its `;`.
    fn simple_statement(&mut self, context: Context<'_>) -> Result<StatementKind> {
        let first = self.peek().clone();
        let kind = match &*first.text {
            ";" => StatementKind::Empty,
            "return" => StatementKind::Return(self.return_value(context.result)?),
            _ if context.can_break && self.eat("break") => StatementKind::Break,
            _ if context.can_continue && self.eat("continue") => StatementKind::Continue,
            word @ ("break" | "continue" | "case" | "default") => {
                let problem = format!(
                    "`{word}` is misplaced: `break` needs a loop or a `switch`, `continue` needs a \
                     loop, and `case` and `default` must be directly in a `switch`"
                );
                return first.position.refuse(problem);
            }
            _ if self.at_name() && self.peek_second().is(":") => {
                return first.position.refuse(outside_subset("a label"));
            }
            _ => StatementKind::Expression(self.expression()?.id),
        };
        self.expect(";").map(|()| kind)
    }

    fn return_value(&mut self, result: &Type) -> Result<Option<ExprId>> {
        self.expect("return")?;
        match (result.is_void(), self.peek().is(";")) {
            (true, true) => Ok(None),
            (false, false) => {
                let value = self.expression()?;
                Ok(Some(self.checker.converted(value, result)?.id))
            }
            _ => self.checker.refuse(format!("this function returns {result}")),
        }
    }

    /// A `#pragma unroll`, if one comes next.
    fn unroll(&mut self) -> Result<Option<Unroll>> {
        if !self.eat(UNROLL) {
            return Ok(None);
        }
        let count = self.unless_at(";", Self::constant)?;
        if !matches!(&*self.peek().text, "for" | "while" | "do") {
            return self.unexpected("a loop after `#pragma unroll`");
        }
        Ok(Some(Unroll { count: count.map(|count| count.clamp(1, MOST_UNROLLED)) }))
    }

    /// Reads something that may be left out, and then `end`.
    fn unless_at<T>(&mut self, end: &str, parse: fn(&mut Self) -> Result<T>) -> Result<Option<T>> {
        let parsed = if self.peek().is(end) { None } else { Some(parse(self)?) };
        self.expect(end).map(|()| parsed)
    }

    fn condition(&mut self) -> Result<ExprId> {
        let condition = self.expression()?;
        Ok(self.checker.condition(condition)?.id)
    }

    fn keyword_and_condition(&mut self, keyword: &str) -> Result<ExprId> {
        self.expect(keyword)?;
        self.expect("(")?;
        let condition = self.condition()?;
        self.expect(")").map(|()| condition)
    }

    fn if_statement(&mut self, context: Context<'_>) -> Result<StatementKind> {
        let mut branches = Vec::new();
        let otherwise = loop {
            let position = self.peek().position.clone();
            let condition = self.keyword_and_condition("if")?;
            branches.push(Branch { position, condition, body: self.block(context)? });
            if !self.eat("else") {
                break None;
            }
            if !self.peek().is("if") {
                break Some(self.block(context)?);
            }
        };
        Ok(StatementKind::If { branches, otherwise })
    }

    fn while_loop(
        &mut self,
        unroll: Option<Unroll>,
        context: Context<'_>,
    ) -> Result<StatementKind> {
        let condition = self.keyword_and_condition("while")?;
        Ok(StatementKind::While { unroll, condition, body: self.block(context.in_loop())? })
    }

    fn do_loop(&mut self, unroll: Option<Unroll>, context: Context<'_>) -> Result<StatementKind> {
        self.expect("do")?;
        let body = self.block(context.in_loop())?;
        let condition = self.keyword_and_condition("while")?;
        self.expect(";")?;
        Ok(StatementKind::DoWhile { unroll, body, condition })
    }

    fn for_loop(&mut self, unroll: Option<Unroll>, context: Context<'_>) -> Result<StatementKind> {
        let position = self.take().position;
        self.expect("(")?;
        let start = if self.starts_type(self.peek()) {
            self.declaration(false)?
        } else {
            let start = self.unless_at(";", Self::expression)?;
            let kind =
                start.map_or(StatementKind::Empty, |start| StatementKind::Expression(start.id));
            vec![Statement { kind, position }]
        };
        let condition = self.unless_at(";", Self::condition)?;
        let step = self.unless_at(")", Self::expression)?.map(|step| step.id);
        let body = self.block(context.in_loop())?;
        Ok(StatementKind::For { unroll, start, condition, step, body })
    }

    fn switch(&mut self, context: Context<'_>) -> Result<StatementKind> {
        self.expect("switch")?;
        self.expect("(")?;
        let subject = self.expression()?;
        let (subject, number) = self.checker.switch_subject(subject)?;
        self.expect(")")?;
        self.expect("{")?;
        let (mut body, mut seen) = (Block::new(), HashSet::new());
        while !self.eat("}") {
            if self.peek().is("case") || self.peek().is("default") {
                body.push(self.case(number, &mut seen)?);
            } else if self.starts_type(self.peek()) {
                let problem = "put braces around a case that declares a variable";
                return self.peek().position.refuse(problem);
            } else {
                body.push(self.statement(Context { can_break: true, ..context })?);
            }
        }
        Ok(StatementKind::Switch { subject: subject.id, body })
    }

    /// A label of a switch on a `number`. `seen` has the values of the labels before it.
    fn case(&mut self, number: Element, seen: &mut HashSet<Option<i128>>) -> Result<Statement> {
        let keyword = self.take();
        let value = keyword.is("case").then(|| self.constant()).transpose()?;
        let label = value.map(|value| self.checker.integer(value, number));
        self.expect(":")?;
        if !seen.insert(label.as_ref().and_then(|label| label.value)) {
            return self.checker.refuse("this case appears twice");
        }
        let kind = StatementKind::Case(label.map(|label| label.id));
        Ok(Statement { kind, position: keyword.position })
    }
}
