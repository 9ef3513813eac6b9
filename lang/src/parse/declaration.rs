//! Reads a file, and declarations of functions and variables.

use super::Parser;
use super::types::Specifiers;
use crate::check::{Checker, Parameter};
use crate::error::Result;
use crate::token::Token;
use crate::tree::{Block, Space, Statement, StatementKind, Type};

impl Parser {
    /// Reads every token. `entry` is the kernel that is to be translated.
    pub(super) fn file(mut self, entry: &str) -> Result<Checker> {
        while !self.at_end() {
            if self.eat(";") {
                continue;
            }
            let specifiers = self.specifiers()?;
            if self.eat(";") {
                continue;
            }
            let (name, ty) = self.named_declarator(&specifiers.base)?;
            if !specifiers.is_typedef && self.eat("(") {
                self.function(&name, ty, specifiers.is_kernel, entry)?;
            } else {
                self.declarators(&specifiers, (name, ty), false)?;
            }
        }
        Ok(self.checker)
    }

    /// The rest of a function's declaration or definition, after its `(`.
    fn function(&mut self, name: &Token, result: Type, is_kernel: bool, entry: &str) -> Result<()> {
        let is_entry = is_kernel && name.is(entry);
        let unique_name = (!is_entry).then(|| self.checker.unique_name(&name.text));
        if self.peek_second().is(")") {
            self.eat("void");
        }
        let params = self.list(Self::parameter)?;
        while self.eat("__attribute__") {
            self.attributes()?;
        }
        let kernel = (is_kernel, self.required_group.take());
        let prototype = self.checker.prototype(name, kernel, result, &params)?;
        let has_body = !self.eat(";");
        let function = self.checker.declare_function(unique_name, &prototype, has_body)?;
        if has_body {
            let body = self.checker.begin_body(params)?;
            let statements = self.function_body(&prototype)?;
            self.checker.end_body(function, prototype, body, statements);
        }
        Ok(())
    }

    fn parameter(&mut self) -> Result<Parameter> {
        let base = self.plain_specifiers()?;
        let (name, ty) = self.declarator(&base)?;
        self.checker.parameter(name, ty)
    }

    /// A declaration inside a function, as a statement for each of its variables.
    pub(super) fn declaration(&mut self, allows_local: bool) -> Result<Block> {
        let specifiers = self.specifiers()?;
        if self.eat(";") {
            return Ok(Block::new());
        }
        let first = self.named_declarator(&specifiers.base)?;
        self.declarators(&specifiers, first, allows_local)
    }

    /// The rest of a declaration, after its first declarator.
    fn declarators(
        &mut self,
        specifiers: &Specifiers,
        (mut name, mut ty): (Token, Type),
        allows_local: bool,
    ) -> Result<Block> {
        let is_static = specifiers.is_static || self.checker.is_at_file_scope();
        let mut statements = Block::new();
        loop {
            if specifiers.is_kernel {
                let problem =
                    format!("`{}` is marked as a kernel, but is not a function", name.text);
                return self.checker.refuse(problem);
            } else if specifiers.is_typedef {
                self.checker.declare_typedef(&name, ty)?;
            } else if is_static || ty.qualifiers.space == Space::Constant {
                self.constant_variable(&name, &ty)?;
            } else {
                statements.push(self.variable(name, ty, allows_local)?);
            }
            if !self.eat(",") {
                return self.expect(";").map(|()| statements);
            }
            (name, ty) = self.named_declarator(&specifiers.base)?;
        }
    }

    /// Read-only data that lasts for the whole launch.
    fn constant_variable(&mut self, name: &Token, ty: &Type) -> Result<()> {
        let mut ty = self.checker.begin_constant(name, ty)?;
        self.expect("=")?;
        let initialiser = self.initialiser(&mut ty)?;
        self.checker.end_constant(name, ty, initialiser)
    }

    fn variable(&mut self, name: Token, mut ty: Type, allows_local: bool) -> Result<Statement> {
        let may_be_local = allows_local && !self.peek().is("=");
        let unique_name = self.checker.begin_variable(&name, &ty, may_be_local)?;
        let initialiser = self.eat("=").then(|| self.initialiser(&mut ty)).transpose()?;
        let variable = self.checker.end_variable(&name, unique_name, ty, initialiser)?;
        Ok(Statement { kind: StatementKind::Declare(variable), position: name.position })
    }
}
