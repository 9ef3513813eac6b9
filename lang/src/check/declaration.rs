//! Declares functions and variables, and checks initialisers.

use super::scope::Symbol;
use super::{Checker, Initialising, Operand};
use crate::error::Result;
use crate::limits::LARGEST_PRIVATE;
use crate::token::Token;
use crate::tree::{
    Block, Body, ExprId, ExprKind, Function, FunctionId, Global, Prototype, Qualifiers, Space,
    Type, TypeKind, UniqueName, Variable, VariableId,
};
use tercet_core::Element;

pub(crate) struct Parameter {
    pub name: Option<Token>,
    pub ty: Type,
}

/// A function's definition, while its statements are being read.
pub(crate) struct OpenBody {
    params: Vec<VariableId>,
    expressions_before: usize,
}

impl Checker {
    /// A parameter that is declared as an array is a pointer.
    pub fn parameter(&self, name: Option<Token>, ty: Type) -> Result<Parameter> {
        let ty = if ty.is_array() { ty.decayed() } else { ty };
        if ty.size() == 0 || ty.qualifiers.space != Space::Private {
            return self.refuse(format!("a parameter cannot have the type {ty}"));
        }
        Ok(Parameter { name, ty })
    }

    pub fn prototype(
        &self,
        name: &Token,
        (is_kernel, required_group): (bool, Option<[u32; 3]>),
        result: Type,
        params: &[Parameter],
    ) -> Result<Prototype> {
        let result = Type::from(result.kind);
        if is_kernel {
            check_kernel(name, &result, params)?;
        }
        if result.is_array() || (result.size() == 0 && !result.is_void()) {
            return self.refuse(format!("a function cannot return {result}"));
        }
        let params = params.iter().map(|param| param.ty.clone()).collect();
        let (name, position) = (name.text.clone(), name.position.clone());
        Ok(Prototype { name, position, is_kernel, required_group, result, params })
    }

    /// Declares a function, or checks it against its earlier declaration.
    pub fn declare_function(
        &mut self,
        unique_name: Option<UniqueName>,
        prototype: &Prototype,
        has_body: bool,
    ) -> Result<FunctionId> {
        let name = Token::new(&prototype.name, &prototype.position);
        let Some(&Symbol::Function(id)) = self.scopes.lookup(&name.text) else {
            let (prototype, writes_through_pointers) = (prototype.clone(), true);
            let function = Function { unique_name, prototype, body: None, writes_through_pointers };
            let id = self.module.functions.add(function);
            return self.scopes.bind(&name, Symbol::Function(id)).map(|()| id);
        };
        let earlier = &self.module.functions[id];
        let types = |of: &Prototype| {
            let params: Vec<_> = of.params.iter().map(Type::decayed).collect();
            (of.is_kernel, of.result.clone(), params)
        };
        if types(&earlier.prototype) != types(prototype) || (has_body && earlier.body.is_some()) {
            let problem = format!("`{}` conflicts with {}", name.text, earlier.prototype.position);
            return name.position.refuse(problem);
        }
        Ok(id)
    }

    /// Opens the scope of a function's body, with the parameters in it.
    pub fn begin_body(&mut self, params: Vec<Parameter>) -> Result<OpenBody> {
        self.open_scope();
        let params = params.into_iter().map(|Parameter { name, ty }| {
            let Some(name) = name else { return self.refuse("a parameter lacks its name") };
            let unique_name = self.unique_name(&name.text);
            self.add_variable(&name, unique_name, ty, None)
        });
        let params = params.collect::<Result<_>>()?;
        Ok(OpenBody { params, expressions_before: self.module.expressions.len() })
    }

    pub fn end_body(
        &mut self,
        id: FunctionId,
        prototype: Prototype,
        open: OpenBody,
        statements: Block,
    ) {
        self.close_scope();
        let expressions = self.module.expressions.added_since(open.expressions_before);
        let function = &mut self.module.functions[id];
        let required_group = prototype.required_group.or(function.prototype.required_group);
        function.prototype = Prototype { required_group, ..prototype };
        let temporaries = std::mem::take(&mut self.temporaries);
        function.body = Some(Body { params: open.params, temporaries, statements, expressions });
        self.module.functions[id].writes_through_pointers = self.writes_through_pointers(id);
    }

    fn writes_through_pointers(&self, id: FunctionId) -> bool {
        let module = &self.module;
        let is_indirect = |target: ExprId| {
            module.expressions[target].ty.qualifiers.space == Space::Private
                && module.variable_around(target).is_none()
        };
        module.definition(id).is_none_or(|function| {
            module.expressions_in(function).any(|(_, it)| it.target().is_some_and(is_indirect))
                || module.callees(function).any(|it| module.functions[it].writes_through_pointers)
        })
    }

    /// Checks a variable that lasts for the whole launch, and gives its type as a `__constant`.
    /// Its initialiser is read next.
    pub fn begin_constant(&mut self, name: &Token, ty: &Type) -> Result<Type> {
        let Qualifiers { is_const, space, .. } = ty.qualifiers;
        if !is_const || !matches!(space, Space::Private | Space::Constant) || ty.has_pointer() {
            return self.refuse(format!(
                "`{}` outlives a work-item, so it must be __constant and hold no pointer",
                name.text
            ));
        }
        self.initialising = Some(Initialising::Constant);
        Ok(ty.qualified(Qualifiers { space: Space::Constant, ..Qualifiers::default() }))
    }

    pub fn end_constant(&mut self, name: &Token, ty: Type, initialiser: ExprId) -> Result<()> {
        self.initialising = None;
        let unique_name = self.unique_name(&name.text);
        let variable = self.add_variable(name, unique_name, ty, Some(initialiser))?;
        self.module.globals.push(Global::Constant(variable));
        Ok(())
    }

    /// Checks where a function's variable lives. Its initialiser, if it has one, is read next.
    pub fn begin_variable(
        &mut self,
        name: &Token,
        ty: &Type,
        may_be_local: bool,
    ) -> Result<UniqueName> {
        match ty.qualifiers.space {
            Space::Private => {}
            Space::Local if may_be_local && !ty.qualifiers.is_const => {}
            Space::Local => {
                return self.refuse(
                    "a __local variable must be declared in a kernel's outermost block, with no \
                     `const` and no initialiser",
                );
            }
            _ => return self.refuse("only what a pointer points to can be __global"),
        }
        // C would let the initialiser read the variable itself; here that is plainly an error.
        self.initialising = Some(Initialising::Private(name.text.clone()));
        Ok(self.unique_name(&name.text))
    }

    pub fn end_variable(
        &mut self,
        name: &Token,
        unique_name: UniqueName,
        ty: Type,
        initialiser: Option<ExprId>,
    ) -> Result<VariableId> {
        self.initialising = None;
        if ty.size() == 0 {
            return self.refuse(format!("`{}` has an incomplete type", name.text));
        }
        if ty.qualifiers.space == Space::Private && ty.size() > LARGEST_PRIVATE {
            let most = LARGEST_PRIVATE >> 10;
            return self.refuse(format!("a private variable may have at most {most} KiB"));
        }
        self.add_variable(name, unique_name, ty, initialiser)
    }

    /// An initialiser without braces.
    pub fn initial_value(&mut self, value: Operand, ty: &Type) -> Result<ExprId> {
        if self.is_in_constant() && !value.is_literal {
            return self.refuse(
                "a __constant's value must be made of literals, macros and constant numbers",
            );
        }
        Ok(self.converted(value, ty)?.id)
    }

    /// The initialiser `{0}`.
    pub fn initial_zeros(&mut self, ty: &Type) -> ExprId {
        self.add(ExprKind::Zeros, ty.clone(), &[]).id
    }

    /// An initialiser in braces. It gives an array of open length its length.
    pub fn initial_list(&mut self, values: Vec<ExprId>, ty: &mut Type) -> Result<ExprId> {
        if let TypeKind::Array(item, 0) = &ty.kind {
            *ty = self.array_of(Type::clone(item), values.len() as u64)?;
        }
        if values.is_empty() {
            return self.refuse(format!("{ty} is incomplete"));
        }
        Ok(self.add(ExprKind::List(values), ty.clone(), &[]).id)
    }

    fn add_variable(
        &mut self,
        name: &Token,
        unique_name: UniqueName,
        ty: Type,
        initialiser: Option<ExprId>,
    ) -> Result<VariableId> {
        let id = self.module.variables.add(Variable { name: unique_name, ty, initialiser });
        self.scopes.bind(name, Symbol::Variable(id)).map(|()| id)
    }
}

fn check_kernel(name: &Token, result: &Type, params: &[Parameter]) -> Result<()> {
    if !result.is_void() {
        return name.position.refuse("a kernel must return void");
    }
    for Parameter { name: own_name, ty } in params {
        let position = &own_name.as_ref().unwrap_or(name).position;
        let passed = ty.pointee().unwrap_or(ty);
        if ty.pointee().is_some_and(|pointee| pointee.qualifiers.space == Space::Private) {
            return position.refuse("a kernel's pointer must be __global, __constant or __local");
        }
        if passed.is_array() || passed.has_pointer() || passed.number() == Some(Element::Bool) {
            return position.refuse(format!(
                "a kernel cannot take {ty}: it takes numbers other than bool, structs that \
                 hold no pointer, and pointers to those"
            ));
        }
    }
    Ok(())
}
