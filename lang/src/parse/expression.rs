//! Reads expressions.

use super::Parser;
use crate::check::{Called, Operand};
use crate::error::{Result, outside_subset};
use crate::lex::{self, is_number};
use crate::token::Token;
use crate::tree::BinaryOp::{self, *};
use crate::tree::{Step, Type, UnaryOp};
use tercet_core::Element::I32;

/// How tightly a binary operator binds. Assignments and `?:` are looser than all but the comma.
fn precedence(operator: BinaryOp) -> u8 {
    match operator {
        Comma => 0,
        Or => 1,
        And => 2,
        BitOr => 3,
        BitXor => 4,
        BitAnd => 5,
        Equal | NotEqual => 6,
        Less | Greater | LessOrEqual | GreaterOrEqual => 7,
        ShiftLeft | ShiftRight => 8,
        Add | Subtract => 9,
        Multiply | Divide | Remainder => 10,
    }
}

impl Parser {
    pub(super) fn expression(&mut self) -> Result<Operand> {
        let mut left = self.assignment()?;
        while self.eat(",") {
            let right = self.assignment()?;
            left = self.checker.binary(left, Comma, right)?;
        }
        Ok(left)
    }

    /// An integer that is known before the kernel runs.
    pub(super) fn constant(&mut self) -> Result<i128> {
        self.checker.open_constants += 1;
        let operand = self.nested(Self::conditional);
        self.checker.open_constants -= 1;
        match operand?.value {
            Some(value) => Ok(value),
            None => self
                .checker
                .refuse("expected an integer made of literals, macros, enums and `const` integers"),
        }
    }

    pub(super) fn assignment(&mut self) -> Result<Operand> {
        let target = self.conditional()?;
        let operator = self.eat_as(|token| match token.strip_suffix('=')? {
            "" => Some(None),
            operator => BinaryOp::from_token(operator).map(Some),
        });
        let Some(operator) = operator else { return Ok(target) };
        let value = self.nested(Self::assignment)?;
        self.checker.assign(target, operator, value)
    }

    fn conditional(&mut self) -> Result<Operand> {
        let condition = self.tighter_than(Comma)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let yes = self.nested(Self::expression)?;
        self.expect(":")?;
        let no = self.nested(Self::conditional)?;
        self.checker.select(condition, yes, no)
    }

    /// A chain of the binary operators that bind more tightly than `outer`.
    fn tighter_than(&mut self, outer: BinaryOp) -> Result<Operand> {
        let is_tighter = |operator: &BinaryOp| precedence(*operator) > precedence(outer);
        let mut left = self.unary()?;
        while let Some(operator) =
            self.eat_as(|token| BinaryOp::from_token(token).filter(is_tighter))
        {
            let right = self.nested(|parser| parser.tighter_than(operator))?;
            left = self.checker.binary(left, operator, right)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Operand> {
        if self.eat_parenthesis_before_type() {
            return self.cast();
        }
        if self.eat("sizeof") {
            return self.size_of();
        }
        if let Some(step) = self.eat_as(Step::from_token) {
            let operand = self.nested(Self::unary)?;
            return self.checker.step(step, operand, true);
        }
        if let Some(operator) = self.eat_as(UnaryOp::from_token) {
            let operand = self.nested(Self::unary)?;
            return self.checker.unary(operator, operand);
        }
        let operand = self.primary()?;
        self.postfix(operand)
    }

    fn eat_parenthesis_before_type(&mut self) -> bool {
        self.peek().is("(") && self.starts_type(self.peek_second()) && self.eat("(")
    }

    /// The rest of a cast, after its `(`.
    fn cast(&mut self) -> Result<Operand> {
        let ty = self.nested(Self::type_and_parenthesis)?;
        if self.peek().is("{") {
            if ty.vector().is_none() {
                return self.checker.refuse(outside_subset("a compound literal"));
            }
            let literal = self.nested(|parser| parser.vector_in_braces(&ty))?;
            return self.postfix(literal);
        }
        if ty.vector().is_some() && !self.starts_type(self.peek_second()) && self.eat("(") {
            return self.nested(|parser| parser.vector_literal(&ty));
        }
        let operand = self.nested(Self::unary)?;
        self.checker.cast(operand, &ty)
    }

    /// What follows `(T)(` for a vector type. With one value that is a cast.
    fn vector_literal(&mut self, ty: &Type) -> Result<Operand> {
        match <[_; 1]>::try_from(self.list(Self::assignment)?) {
            Ok([only]) => {
                let operand = self.checker.parenthesized(only);
                let operand = self.postfix(operand)?;
                self.checker.cast(operand, ty)
            }
            Err(parts) => {
                let literal = self.checker.vector_literal(ty, parts, false)?;
                self.postfix(literal)
            }
        }
    }

    fn size_of(&mut self) -> Result<Operand> {
        let measured = match self.eat_parenthesis_before_type() {
            true => self.nested(Self::type_and_parenthesis)?,
            false => self.nested(Self::unary)?.ty,
        };
        self.checker.size_of(&measured)
    }

    fn postfix(&mut self, mut operand: Operand) -> Result<Operand> {
        loop {
            operand = if self.eat("[") {
                let index = self.nested(Self::expression)?;
                self.expect("]")?;
                self.checker.subscript(operand, index)?
            } else if self.peek().is(".") || self.peek().is("->") {
                let is_through_pointer = self.take().is("->");
                let name = self.name()?;
                self.checker.field(operand, name, is_through_pointer)?
            } else if let Some(step) = self.eat_as(Step::from_token) {
                self.checker.step(step, operand, false)?
            } else {
                return Ok(operand);
            };
        }
    }

    fn primary(&mut self) -> Result<Operand> {
        if self.eat("(") {
            let inner = self.nested(Self::expression)?;
            self.expect(")")?;
            return Ok(self.checker.parenthesized(inner));
        }
        if is_number(&self.peek().text) || self.peek().text.starts_with('\'') {
            let literal = self.take();
            return self.checker.literal(&literal.text);
        }
        if let Some(holds) = self.eat_as(|token| token.parse::<bool>().ok()) {
            return Ok(self.checker.integer(holds.into(), I32));
        }
        if !self.at_name() {
            return self.unexpected("an expression");
        }
        let name = self.take();
        if self.eat("(") {
            self.nested(|parser| parser.call(&name))
        } else {
            self.checker.named(&name)
        }
    }

    /// The rest of a call, after its `(`.
    fn call(&mut self, name: &Token) -> Result<Operand> {
        let called = self.checker.resolve_call(name)?;
        if matches!(called, Called::Print) {
            return self.print();
        }
        let args = self.list(Self::assignment)?;
        match called {
            Called::Composite => self.composite(name, args),
            _ => self.checker.call(name, called, args),
        }
    }

    /// What follows `printf(`.
    fn print(&mut self) -> Result<Operand> {
        let between_quotes =
            |token: &str| Some(token.strip_prefix('"')?.strip_suffix('"')?.to_owned());
        let Some(mut format) = self.eat_as(between_quotes) else {
            return self.unexpected("a format in quotes");
        };
        format.extend(std::iter::from_fn(|| self.eat_as(between_quotes)));
        let args = if self.eat(",") {
            self.list(Self::assignment)?
        } else {
            self.expect(")").map(|()| Vec::new())?
        };
        self.checker.print(&format, args)
    }

    /// Reads the expression that a composite built-in stands for.
    fn composite(&mut self, name: &Token, args: Vec<Operand>) -> Result<Operand> {
        let call = self.checker.begin_composite(name, args)?;
        let text = format!("({})", call.text);
        let tokens = lex::tokens(&text).filter(lex::Token::is_code);
        let tokens: Vec<_> = tokens.map(|token| Token::new(token.text, &name.position)).collect();
        self.unread.extend(tokens.into_iter().rev());
        let value = self.primary();
        self.checker.end_composite(name, call, value)
    }
}
