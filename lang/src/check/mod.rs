//! Checks what the parser reads, and builds the typed tree of it.
//!
//! C cannot be parsed without knowing which names are types, so the parser calls the [`Checker`]
//! for each construct as soon as that is complete. The checker never sees the token stream.

mod call;
mod composite;
mod conversion;
mod declaration;
mod literal;
mod operand;
mod operator;
mod print;
mod scope;
mod sequence;
mod swizzle;
#[cfg(test)]
mod tests;
mod types;
mod vector;

pub(crate) use call::Called;
pub(crate) use declaration::Parameter;
pub(crate) use operand::Operand;

use crate::error::{Position, Result};
use crate::tree::{Module, Type, UniqueName, VariableId};
use scope::Scopes;
use std::fmt;
use std::rc::Rc;
use tercet_core::Element;

pub(crate) struct Checker {
    module: Module,
    scopes: Scopes,
    /// That of the token that was read last. Most messages point here.
    position: Position,
    names_made: usize,
    /// The expression is an `#if`'s, whose integers all have 64 bits.
    in_directive: bool,
    /// The variable whose initialiser is being read.
    initialising: Option<Initialising>,
    /// How many integer constants, such as array lengths, are being read.
    pub open_constants: usize,
    /// Those of the function that is being read.
    temporaries: Vec<VariableId>,
}

enum Initialising {
    /// A private variable, which its own initialiser may not read.
    Private(Rc<str>),
    /// A `__constant`, whose initialiser may call nothing.
    Constant,
}

impl Checker {
    pub fn new(start: &Position) -> Self {
        Self {
            module: Module::default(),
            scopes: Scopes::new(),
            position: start.clone(),
            names_made: 0,
            in_directive: false,
            initialising: None,
            open_constants: 0,
            temporaries: Vec::new(),
        }
    }

    /// A checker for the condition of an `#if`.
    pub fn for_directive(start: &Position) -> Self {
        Self { in_directive: true, ..Self::new(start) }
    }

    pub fn finish(self) -> Module {
        self.module
    }

    /// Follows the parser to the token that it has just read.
    pub fn advance_to(&mut self, position: &Position) {
        self.position.clone_from(position);
    }

    /// Refuses the source with a message about the token that was read last.
    pub fn refuse<T>(&self, problem: impl fmt::Display) -> Result<T> {
        self.position.refuse(problem)
    }

    pub fn unique_name(&mut self, text: &str) -> UniqueName {
        self.names_made += 1;
        UniqueName { serial: self.names_made, text: text.into() }
    }

    /// Notes a number type that the source names.
    pub fn note_number(&mut self, number: Element) {
        if !self.module.named_numbers.contains(&number) {
            self.module.named_numbers.push(number);
        }
    }

    /// Notes a vector type that the source uses.
    pub fn note_vector(&mut self, ty: &Type) {
        if let Some(vector) = ty.vector().filter(|it| !self.module.vectors.contains(it)) {
            self.module.vectors.push(vector);
        }
    }

    /// Whether a `__constant`'s initialiser is being read.
    fn is_in_constant(&self) -> bool {
        matches!(self.initialising, Some(Initialising::Constant))
    }

    pub fn open_scope(&mut self) {
        self.scopes.open();
    }

    pub fn close_scope(&mut self) {
        self.scopes.close();
    }

    pub fn is_at_file_scope(&self) -> bool {
        self.scopes.is_at_file_scope()
    }

    /// Ends the maths library. What follows reaches its functions only as built-ins.
    pub fn end_maths_library(&mut self) {
        self.scopes.end_maths_library();
    }
}
