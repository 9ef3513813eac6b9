//! Gives a [composite built-in](crate::composites) its arguments. The parser reads its text.

use super::scope::{Hidden, Symbol};
use super::sequence::Sequence;
use super::{Checker, Initialising, Operand};
use crate::composites::{PARAMETERS, expansion};
use crate::error::Result;
use crate::token::Token;
use crate::tree::Type;

/// A call whose text is being read.
pub(crate) struct OpenCall {
    pub text: String,
    sequence: Sequence,
    scopes: Hidden,
    initialising: Option<Initialising>,
    types: Vec<Type>,
}

impl Checker {
    /// Evaluates the arguments, and makes them the only names that can be seen.
    pub fn begin_composite(&mut self, name: &Token, args: Vec<Operand>) -> Result<OpenCall> {
        self.check_order(&args)?;
        let types: Vec<_> = args.iter().map(|arg| arg.ty.decayed()).collect();
        let Some(text) = expansion(&name.text, &types) else {
            return self.refuse_types(name, &types);
        };
        // No built-in casts `const` away.
        let is_const = |ty: &Type| ty.pointee().is_some_and(|to| to.qualifiers.is_const);
        let mut sequence = Sequence::default();
        sequence.changes_variables = types.iter().any(|ty| ty.points_to_private() && !is_const(ty));
        let scopes = self.scopes.hide();
        for (arg, parameter) in args.into_iter().zip(PARAMETERS) {
            let variable = self.temporary(&mut sequence, arg);
            self.scopes.bind(&Token::new(parameter, &name.position), Symbol::Variable(variable))?;
        }
        Ok(OpenCall { text, sequence, scopes, initialising: self.initialising.take(), types })
    }

    /// `value` is what the text gave. A fault in the text is one in the arguments' types.
    pub fn end_composite(
        &mut self,
        name: &Token,
        call: OpenCall,
        value: Result<Operand>,
    ) -> Result<Operand> {
        self.scopes.restore(call.scopes);
        self.initialising = call.initialising;
        match value {
            Ok(value) => Ok(self.after(call.sequence, value)),
            Err(_) => self.refuse_types(name, &call.types),
        }
    }
}
