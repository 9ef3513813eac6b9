//! Reads expressions. Their translations keep the source's parentheses, since all dialects have
//! C's precedence.

use super::interior::Form;
use super::outside;
use super::parser::{Parser, Symbol};
use super::token::{Result, Token, is_number};
use super::types::{Kind, Type};
use tercet_core::Element::{I32, U64};

pub(crate) struct Expr {
    pub text: String,
    pub of_type: Type,
    /// It names an object.
    pub is_place: bool,
    /// Known if it is an integer constant.
    pub value: Option<i128>,
    /// Set if it may be simple enough for border tests on it to be decided.
    pub form: Option<Form>,
    /// It is made of literals alone.
    pub is_literal: bool,
    /// It calls a function that may change a private variable of the caller.
    pub is_stateful: bool,
}

impl Expr {
    pub fn new(text: String, of_type: Type) -> Self {
        Self {
            text,
            of_type,
            is_place: false,
            value: None,
            form: None,
            is_literal: false,
            is_stateful: false,
        }
    }

    /// A value computed from this one.
    pub fn derived(self, text: impl FnOnce(String) -> String, of_type: Type) -> Self {
        Self { text: text(self.text), of_type, is_place: false, value: None, form: None, ..self }
    }

    /// This and `right`, with `operator` between them.
    pub fn joined(mut self, operator: &str, right: &Self, of_type: Type) -> Self {
        self.is_literal &= right.is_literal;
        self.is_stateful |= right.is_stateful;
        self.derived(|left| left + " " + operator + " " + &right.text, of_type)
    }
}

/// How tightly a binary operator binds.
fn precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "||" => 0,
        "&&" => 1,
        "|" => 2,
        "^" => 3,
        "&" => 4,
        "==" | "!=" => 5,
        "<" | ">" | "<=" | ">=" => 6,
        "<<" | ">>" => 7,
        "+" | "-" => 8,
        "*" | "/" | "%" => 9,
        _ => return None,
    })
}

impl Parser {
    pub fn expression(&mut self) -> Result<Expr> {
        let mut left = self.assignment()?;
        while self.eat(",") {
            let right = self.assignment()?;
            left = Expr { is_literal: false, ..left.joined(",", &right, right.of_type.decayed()) };
        }
        Ok(left)
    }

    /// An integer that is known before the kernel runs.
    pub fn constant(&mut self) -> Result<i128> {
        let value = self.nested(Self::conditional)?.value;
        value.map_or_else(
            || self.refuse("expected an integer made of literals, macros and enums"),
            Ok,
        )
    }

    pub fn assignment(&mut self) -> Result<Expr> {
        let target = self.conditional()?;
        let operator = self.peek().text.clone();
        let Some(arithmetic) = operator.strip_suffix('=') else { return Ok(target) };
        self.take();
        let value = self.nested(Self::assignment)?;
        self.assign(target, arithmetic, value)
    }

    fn conditional(&mut self) -> Result<Expr> {
        let condition = self.binary(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let yes = self.nested(Self::expression)?;
        self.expect(":")?;
        let no = self.nested(Self::conditional)?;
        self.choose(condition, yes, no)
    }

    fn binary(&mut self, loosest: u8) -> Result<Expr> {
        let mut left = self.unary()?;
        while let Some(level) = precedence(&self.peek().text).filter(|level| *level >= loosest) {
            let operator = self.take().text;
            let right = self.nested(|parser| parser.binary(level + 1))?;
            left = self.operate(left, &operator, right)?;
        }
        Ok(left)
    }

    fn at_type_in_parentheses(&self) -> bool {
        self.peek().is("(") && self.starts_type(self.peek_past(1))
    }

    fn unary(&mut self) -> Result<Expr> {
        if self.at_type_in_parentheses() {
            return self.cast_expression();
        }
        if self.eat("sizeof") {
            return self.size_of();
        }
        if matches!(&*self.peek().text, "+" | "-" | "~" | "!" | "*" | "&" | "++" | "--") {
            let operator = self.take().text;
            let operand = self.nested(Self::unary)?;
            return self.prefix(&operator, operand);
        }
        let operand = self.primary()?;
        self.postfix(operand)
    }

    fn cast_expression(&mut self) -> Result<Expr> {
        self.take();
        let target = self.nested(Self::type_in_parentheses)?;
        if self.peek().is("{") {
            return self.refuse(outside("a compound literal"));
        }
        let operand = self.nested(Self::unary)?;
        self.cast(operand, &target)
    }

    fn size_of(&mut self) -> Result<Expr> {
        let measured = if self.at_type_in_parentheses() {
            self.take();
            self.nested(Self::type_in_parentheses)?
        } else {
            self.nested(Self::unary)?.of_type
        };
        if measured.size() == 0 || measured.has_pointer() {
            return self.refuse(format!("{measured} has no size that all devices share"));
        }
        Ok(self.integer(measured.size().into(), U64))
    }

    fn postfix(&mut self, mut operand: Expr) -> Result<Expr> {
        while matches!(&*self.peek().text, "[" | "." | "->" | "++" | "--") {
            operand = match &*self.take().text {
                "[" => {
                    let index = self.nested(Self::expression)?;
                    self.expect("]")?;
                    self.subscript(operand, &index)?
                }
                operator @ ("." | "->") => self.field(operand, operator)?,
                operator => {
                    let stepped = self.steppable(&operand)?;
                    let form = self.form_of_step(operator, &operand);
                    Expr { form, ..operand.derived(|text| text + operator, stepped) }
                }
            };
        }
        Ok(operand)
    }

    fn subscript(&mut self, mut array: Expr, index: &Expr) -> Result<Expr> {
        let item = self.target_of(&array)?;
        if index.of_type.integer().is_none() {
            return self.refuse(format!("an index must be an integer, not {}", index.of_type));
        }
        self.check_order([&array, index])?;
        let form = index.of_type.integer().and_then(|number| self.form_as(index, number));
        self.footprint.subscript(&array.text, form);
        array.is_stateful |= index.is_stateful;
        Ok(Expr { is_place: true, ..array.derived(|text| text + "[" + &index.text + "]", item) })
    }

    fn field(&mut self, whole: Expr, operator: &str) -> Result<Expr> {
        let name = self.name()?.text;
        let record = if operator == "." { whole.of_type.clone() } else { self.target_of(&whole)? };
        let fields = record.layout().map(|layout| layout.fields.as_slice()).unwrap_or_default();
        let Some((_, field)) = fields.iter().find(|field| field.0 == name) else {
            return self.refuse(format!("{record} has no field `{name}`"));
        };
        let is_place = whole.is_place || operator == "->";
        let text = |text| text + operator + "tc_field_" + &*name;
        Ok(Expr { is_place, ..whole.derived(text, field.qualified(record.qualifiers)) })
    }

    fn primary(&mut self) -> Result<Expr> {
        if self.eat("(") {
            let inner = self.nested(Self::expression)?;
            self.expect(")")?;
            return Ok(Expr { text: format!("({})", inner.text), ..inner });
        }
        if is_number(&self.peek().text) || self.peek().text.starts_with('\'') {
            return self.literal();
        }
        if matches!(&*self.peek().text, "true" | "false") {
            let holds = self.take().is("true");
            return Ok(self.integer(holds.into(), I32));
        }
        if !self.at_name() {
            return self.unexpected("an expression");
        }
        let name = self.take();
        if self.eat("(") { self.nested(|parser| parser.call(&name)) } else { self.named(&name) }
    }

    fn named(&mut self, name: &Token) -> Result<Expr> {
        if self.being_declared.contains(&name.text) {
            return self.refuse(format!("`{}` is used in its own initialiser", name.text));
        }
        match self.lookup(&name.text) {
            Some(Symbol::Variable(of_type, emitted)) => {
                let (form, variable) =
                    (self.interior.variable(emitted), Expr::new(emitted.clone(), of_type.clone()));
                self.footprint.mention(&variable.text);
                Ok(Expr { is_place: true, form, ..variable })
            }
            Some(&Symbol::Enumerator(value)) => Ok(self.integer(value, I32)),
            Some(_) => self.refuse(format!("`{}` is no value", name.text)),
            None => self.unknown(name),
        }
    }

    /// The type of what a pointer or an array gives when it is followed.
    pub fn target_of(&self, pointer: &Expr) -> Result<Type> {
        match pointer.of_type.decayed().pointee() {
            Some(target) if target.kind != Kind::Void => Ok(target.clone()),
            _ => self.refuse(format!("expected a pointer to data, but got {}", pointer.of_type)),
        }
    }
}
