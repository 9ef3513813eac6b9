//! Writes what stands at file scope: structs, `__constant` variables, helpers and functions.

use super::dialect::{Dialect, Syntax, field_identifier, identifier, struct_identifier};
use super::helpers::Helpers;
use crate::analysis::Program;
use crate::error::Position;
use crate::lex::line_marker;
use crate::tree::{Definition, FunctionId, Global, Module, Prototype, Struct, VariableId};

pub(super) struct Writer<'a> {
    pub module: &'a Module,
    pub dialect: &'a dyn Dialect,
    pub syntax: &'static Syntax,
    /// The kernel's name in the text.
    symbol: &'a str,
}

/// A line of text, marked so that a compiler's message about it points at `position`.
pub(super) fn marked_line(position: &Position, line: &str) -> String {
    format!("\n{}{line}\n", line_marker(position.line.max(1), &position.file))
}

impl<'a> Writer<'a> {
    pub fn new(module: &'a Module, dialect: &'a dyn Dialect, symbol: &'a str) -> Self {
        Self { module, dialect, syntax: dialect.syntax(), symbol }
    }

    /// The globals, and then the functions.
    pub fn program(&self, program: &Program<'_>) -> String {
        let mut text = self.globals();
        text.extend(program.functions.iter().map(|function| self.function(*function)));
        text
    }

    pub fn globals(&self) -> String {
        let mut helpers = Helpers::new(self.dialect);
        let globals = self.module.globals.iter().map(|global| match global {
            Global::Struct(declared) => self.struct_definition(declared).unwrap_or_default(),
            Global::Constant(variable) => {
                format!("{}{}\n", self.syntax.constant_storage, self.variable_definition(*variable))
            }
            Global::Helper(helper) => helpers.define(*helper),
        });
        globals.collect()
    }

    pub fn function(&self, Definition { id, prototype, body }: Definition<'_>) -> String {
        let (Prototype { is_kernel, result, position, .. }, syntax) = (prototype, self.syntax);
        let declared =
            body.params.iter().map(|&id| (id, syntax.declare(&self.module.variables[id])));
        let mut params = Vec::from_iter(syntax.work_item.map(|item| item.parameter.to_owned()));
        let (linkage, prologue) = if *is_kernel {
            params.extend(self.dialect.kernel_parameters(declared.collect()));
            (syntax.kernel_linkage, self.dialect.kernel_prologue())
        } else {
            params.extend(declared.map(|(_, declaration)| declaration));
            (syntax.function_linkage, String::new())
        };
        let params = if params.is_empty() { "void".into() } else { params.join(", ") };
        let head = syntax.types.declare(result, &format!("{}({params})", self.function_name(id)));

        let mut text = marked_line(position, &format!("{linkage} {head} {{ ")) + &prologue;
        self.statements(&body.statements, &mut text);
        if !result.is_void() {
            // Running off the end gives zero, where C would give anything.
            text +=
                &format!("{} = {{0}}; return tc_zero;", syntax.types.declare(result, "tc_zero"));
        }
        text + "}\n"
    }

    pub fn function_name(&self, id: FunctionId) -> String {
        self.module.functions[id]
            .unique_name
            .as_ref()
            .map_or_else(|| self.symbol.into(), identifier)
    }

    /// A variable without an initialiser starts as zeros, where C would leave anything in it.
    pub fn variable_definition(&self, id: VariableId) -> String {
        let variable = &self.module.variables[id];
        let value =
            variable.initialiser.map_or_else(|| "{0}".into(), |value| self.expression(value));
        format!("{} = {value};", self.syntax.declare(variable))
    }

    fn struct_definition(&self, declared: &Struct) -> Option<String> {
        let (name, layout) = (struct_identifier(declared), declared.layout.get()?);
        let fields = layout.fields.iter();
        let fields = fields
            .map(|(field, ty)| self.syntax.types.declare(ty, &field_identifier(field)) + "; ");
        let mut text = format!("typedef struct {{ {}}} {name};\n", fields.collect::<String>());
        if !layout.has_pointer {
            // The device's compiler confirms the layout that the signature reports.
            let size = layout.size;
            text += &format!("typedef char {name}_size[sizeof({name}) == {size} ? 1 : -1];\n");
        }
        Some(text)
    }
}
