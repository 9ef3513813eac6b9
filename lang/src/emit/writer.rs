//! Writes what stands at file scope: structs, `__constant` variables, helpers and functions.

use super::checks::size_parameter;
use super::dialect::{Dialect, Plain, Syntax, field_identifier, identifier};
use super::helpers::Helpers;
use super::variants::Variant;
use crate::error::Position;
use crate::lex::line_marker;
use crate::tree::{
    Definition, FunctionId, Global, Module, Prototype, Space, Spelling, Struct, TypeKind,
    VariableId,
};
use std::rc::Rc;

/// Writes one variant of a kernel.
pub(super) struct Writer<'a> {
    pub module: &'a Module,
    pub dialect: &'a dyn Dialect,
    /// The target's, with the variant's kind of pointer.
    pub syntax: Syntax,
    pub variant: &'a Variant<'a>,
    /// The kernel's name in the text, without the variant's suffix.
    symbol: &'a str,
}

/// A line of text, marked so that a compiler's message about it points at `position`.
pub(super) fn marked_line(position: &Position, line: &str) -> String {
    format!("\n{}{line}\n", line_marker(position.line.max(1), &position.file))
}

/// What the variants share. A struct that holds a pointer is defined twice if one `has_bounds`.
pub(super) fn globals(
    module: &Module,
    syntax: &'static Syntax,
    unchecked: &Variant<'_>,
    has_bounds: bool,
) -> String {
    let (writer, mut helpers) =
        (Writer::new(module, syntax, &Plain, unchecked, ""), Helpers::new(syntax));
    let mut text: String = module.vectors.iter().map(|it| helpers.vector(it.0, it.1)).collect();
    for global in &module.globals {
        match global {
            Global::Struct(declared) => {
                text.extend(struct_definition(declared, syntax.types));
                if has_bounds && declared.layout.get().is_some_and(|layout| layout.has_pointer) {
                    text.extend(struct_definition(
                        declared,
                        Spelling { has_bounds, ..syntax.types },
                    ));
                }
            }
            Global::Constant(id) => {
                text.extend([syntax.constant_storage, &writer.variable_definition(*id), "\n"])
            }
            Global::Helper(helper) => text += &helpers.define(*helper),
        }
    }
    text
}

fn struct_definition(declared: &Rc<Struct>, types: Spelling) -> Option<String> {
    let (name, layout) =
        (types.declare(&TypeKind::Struct(declared.clone()).into(), ""), declared.layout.get()?);
    let (name, fields) = (name.trim_end(), layout.fields.iter());
    let fields = fields.map(|(field, ty)| types.declare(ty, &field_identifier(field)) + "; ");
    let keyword = if layout.shape.is_union { "union" } else { "struct" };
    let aligned =
        layout.shape.least_align.map(|_| format!("__attribute__((aligned({})))", layout.align));
    let (aligned, fields) = (aligned.unwrap_or_default(), fields.collect::<String>());
    let mut text = format!("typedef {keyword} {aligned}{{ {fields}}} {name};\n");
    if !layout.has_pointer || types.has_bounds {
        // The device's compiler confirms the layout that the signature and the checks rely on.
        let size = layout.size;
        text += &format!("typedef char {name}_size[sizeof({name}) == {size} ? 1 : -1];\n");
    }
    Some(text)
}

impl<'a> Writer<'a> {
    pub fn new(
        module: &'a Module,
        syntax: &Syntax,
        dialect: &'a dyn Dialect,
        variant: &'a Variant<'a>,
        symbol: &'a str,
    ) -> Self {
        let syntax = Syntax {
            types: Spelling { has_bounds: variant.has.bounds, ..syntax.types },
            ..*syntax
        };
        Self { module, dialect, syntax, variant, symbol }
    }

    pub fn function(&self, function: Definition<'_>) -> String {
        let Definition { id, prototype: Prototype { is_kernel, result, position, .. }, body } =
            function;
        let linkage =
            if *is_kernel { self.syntax.kernel_linkage } else { self.syntax.function_linkage };
        let params = self.parameters(function);
        let params = if params.is_empty() { "void".into() } else { params.join(", ") };
        let head =
            self.syntax.types.declare(result, &format!("{}({params})", self.function_name(id)));

        let mut text = marked_line(position, &format!("{linkage} {head} {{ "));
        if *is_kernel {
            text += &(self.dialect.kernel_prologue(self) + &self.bounded_parameters(&body.params));
        }
        for &id in body.params.iter().filter(|id| !is_kernel && self.is_copied(**id)) {
            text += &format!("{} = {}_given; ", self.declare(id), self.name(id));
        }
        text += &self.temporaries(function);
        self.statements(&body.statements, &mut text);
        if !result.is_void() {
            // Running off the end gives zero, where C would give anything.
            text += &format!(
                "{} = {{0}}; return tc_zero;",
                self.syntax.types.declare(result, "tc_zero")
            );
        }
        text + "}\n"
    }

    /// A kernel's pointers are plain ones, whatever the variant.
    pub fn parameters(&self, Definition { prototype, body, .. }: Definition<'_>) -> Vec<String> {
        // With a work-item of its own, a kernel is the entry point, and makes its own checker.
        let is_entry = prototype.is_kernel && self.syntax.work_item.is_none();
        let mut params =
            Vec::from_iter(self.syntax.work_item.map(|item| item.parameter.to_owned()));
        params
            .extend((self.variant.has.checks && !is_entry).then(|| "tc_checker *tc_check".into()));
        if !prototype.is_kernel {
            params.extend(body.params.iter().map(|&id| {
                let name = self.name(id) + if self.is_copied(id) { "_given" } else { "" };
                self.syntax.types.declare(&self.module.variables[id].ty, &name)
            }));
            return params;
        }
        let plain = Spelling { has_bounds: false, ..self.syntax.types };
        let declared = body.params.iter().map(|&id| {
            let variable = &self.module.variables[id];
            (id, plain.declare(&variable.ty, &identifier(&variable.name)))
        });
        params.extend(self.dialect.kernel_parameters(declared.collect()));
        if self.variant.takes_sizes {
            let pointers =
                prototype.params.iter().enumerate().filter(|it| it.1.pointee().is_some());
            params.extend(
                pointers.map(|(position, _)| format!("tc_ulong {}", size_parameter(position))),
            );
            params.extend(
                is_entry.then(|| "unsigned tc_launch, TC_GLOBAL tc_record *tc_report_to".into()),
            );
        }
        params
    }

    /// Whether a function works on a copy of this parameter, which the text has as a struct. In
    /// rusticl 22.3, a change to such a parameter reaches the caller's variable.
    fn is_copied(&self, param: VariableId) -> bool {
        let ty = &self.module.variables[param].ty;
        ty.number().is_none() && (self.variant.has.bounds || ty.pointee().is_none())
    }

    /// Declares `tc_check` in a kernel that is an entry point.
    pub fn checker(&self) -> &'static str {
        match self.variant.has.checks {
            true => "tc_checker tc_own = {tc_report_to, tc_launch}, *tc_check = &tc_own; ",
            false => "",
        }
    }

    pub fn temporaries(&self, function: Definition<'_>) -> String {
        function.body.temporaries.iter().map(|id| self.declare(*id) + "; ").collect()
    }

    pub fn function_name(&self, id: FunctionId) -> String {
        let name = self.module.functions[id].unique_name.as_ref();
        name.map_or_else(|| self.symbol.into(), identifier) + self.variant.suffix()
    }

    /// A variable's name. A kernel's parameter also exists as a plain pointer, under its own.
    pub fn name(&self, id: VariableId) -> String {
        let variable = &self.module.variables[id];
        let is_private = variable.ty.qualifiers.space == Space::Private;
        let is_bounded = self.variant.has.bounds && is_private && variable.ty.pointee().is_some();
        identifier(&variable.name) + if is_bounded { "_bounded" } else { "" }
    }

    /// What stands for a variable in an expression.
    pub fn variable(&self, id: VariableId) -> String {
        self.dialect.variable(id, self.name(id))
    }

    pub fn declare(&self, id: VariableId) -> String {
        self.syntax.types.declare(&self.module.variables[id].ty, &self.name(id))
    }

    /// A variable without an initialiser starts as zeros, where C would leave anything in it.
    pub fn variable_definition(&self, id: VariableId) -> String {
        let initialiser = self.module.variables[id].initialiser;
        let value = initialiser.map_or_else(|| "{0}".into(), |value| self.expression(value));
        format!("{} = {value};", self.declare(id))
    }
}
