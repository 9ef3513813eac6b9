//! What each name means where it is used.

use crate::error::Result;
use crate::token::Token;
use crate::tree::{FunctionId, Type, VariableId};
use std::collections::HashMap;
use std::rc::Rc;
use tercet_core::Element;

#[derive(Clone)]
pub(super) enum Symbol {
    Variable(VariableId),
    Type(Type),
    Enumerator(i128),
    Function(FunctionId),
}

/// A tag is kept as `struct NAME` or `enum NAME`.
type Scope = HashMap<Rc<str>, Symbol>;

pub(super) struct Scopes {
    innermost: Scope,
    /// The file's scope first.
    outer: Vec<Scope>,
    /// The file scope of the maths library, if that has been read.
    maths: Scope,
}

/// The scopes of the source, while they are hidden.
pub(super) struct Hidden(Scope, Vec<Scope>);

fn predefined() -> Scope {
    let sizes = [("size_t", Element::U64), ("ptrdiff_t", Element::I64)];
    sizes.map(|(name, number)| (name.into(), Symbol::Type(number.into()))).into()
}

impl Scopes {
    pub fn new() -> Self {
        Self { innermost: predefined(), outer: Vec::new(), maths: Scope::new() }
    }

    pub fn open(&mut self) {
        self.outer.push(std::mem::take(&mut self.innermost));
    }

    pub fn close(&mut self) {
        self.innermost = self.outer.pop().unwrap_or_default();
    }

    pub fn is_at_file_scope(&self) -> bool {
        self.outer.is_empty()
    }

    pub fn end_maths_library(&mut self) {
        self.maths = std::mem::replace(&mut self.innermost, predefined());
    }

    /// Hides every name of the source, and gives what [`restore`](Self::restore) takes.
    pub fn hide(&mut self) -> Hidden {
        Hidden(
            std::mem::replace(&mut self.innermost, predefined()),
            std::mem::take(&mut self.outer),
        )
    }

    pub fn restore(&mut self, Hidden(innermost, outer): Hidden) {
        (self.innermost, self.outer) = (innermost, outer);
    }

    pub fn lookup(&self, name: &str) -> Option<&Symbol> {
        let mut outer = self.outer.iter().rev();
        self.lookup_innermost(name).or_else(|| outer.find_map(|scope| scope.get(name)))
    }

    pub fn lookup_innermost(&self, name: &str) -> Option<&Symbol> {
        self.innermost.get(name)
    }

    pub fn lookup_in_maths(&self, name: &str) -> Option<&Symbol> {
        self.maths.get(name)
    }

    /// Declares `name` in the innermost scope. Only a type may be declared again, as the same type.
    pub fn bind(&mut self, name: &Token, symbol: Symbol) -> Result<()> {
        match (self.innermost.insert(name.text.clone(), symbol.clone()), symbol) {
            (None, _) => Ok(()),
            (Some(Symbol::Type(old)), Symbol::Type(new)) if old == new => Ok(()),
            _ => name.position.refuse(format!("`{}` is declared twice", name.text)),
        }
    }
}
