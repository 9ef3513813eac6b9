//! The `[[launch]]` tables.

use super::numbers::Numbers;
use super::syntax::{self, ArgumentTable, Document, Value, undefined};
use crate::error::Result;
use crate::files::TextFile;
use std::ops::Range;
use tercet::dynamic::Argument;
use tercet::{Field, Scalar, Shape, StructLayout};
use tercet_core::Access;
use toml::Spanned;

/// One `[[launch]]` table.
#[derive(Clone, Hash)]
pub struct LaunchSpec {
    pub kernel: Spanned<String>,
    /// A function has none.
    pub shape: Option<Shape>,
    /// The arguments for parameters, and then those for `symbols`.
    pub args: Vec<Spanned<Binding>>,
    /// The name of each argument's parameter. Empty if the arguments go by position.
    pub names: Vec<String>,
    /// The variables that the last arguments are bound to.
    pub symbols: Vec<String>,
}

/// What a parameter or a variable is given.
#[derive(Clone, Hash)]
pub enum Binding {
    /// One of the job's buffers, by name, since it exists only once the job is on a runtime.
    Buffer(Access, String),
    /// Any other argument.
    Value(Argument),
}

/// A buffer as one argument of a launch.
pub struct BufferUse<'a> {
    pub name: &'a str,
    pub access: Access,
    pub span: Range<usize>,
}

impl BufferUse<'_> {
    pub fn reads(&self) -> bool {
        self.access != Access::Out
    }

    pub fn writes(&self) -> bool {
        self.access != Access::In
    }
}

impl LaunchSpec {
    pub fn kernel_name(&self) -> &str {
        self.kernel.get_ref()
    }

    /// Each argument, after the variable that it is bound to or the name of its parameter.
    pub fn bindings(&self) -> impl Iterator<Item = (Option<&String>, Option<&String>, &Binding)> {
        let parameters = self.args.len().saturating_sub(self.symbols.len());
        self.args.iter().enumerate().map(move |(at, arg)| {
            let symbol = at.checked_sub(parameters).and_then(|at| self.symbols.get(at));
            (symbol, self.names.get(at), arg.get_ref())
        })
    }

    pub fn buffers(&self) -> impl Iterator<Item = BufferUse<'_>> {
        self.args.iter().filter_map(|arg| match arg.get_ref() {
            &Binding::Buffer(access, ref name) => {
                Some(BufferUse { name, access, span: arg.span() })
            }
            Binding::Value(_) => None,
        })
    }

    /// The bytes of work-group memory that the arguments ask for.
    pub fn local_memory(&self) -> u64 {
        let asked = self.args.iter().map(|arg| match arg.get_ref() {
            &Binding::Value(Argument::Local(bytes)) => u64::from(bytes),
            _ => 0,
        });
        asked.sum()
    }
}

pub fn check(
    file: &TextFile,
    numbers: &Numbers<'_>,
    document: &Document,
    repeat: u64,
) -> Result<Vec<LaunchSpec>> {
    let check_one = |launch: &Spanned<syntax::Launch>| {
        let syntax::Launch { kernel, args, symbols, .. } = launch.get_ref();
        let Some(forms) = document.kernels.get(kernel) else {
            let message = undefined("kernels", kernel.get_ref(), &document.kernels);
            return Err(file.invalid(kernel.span(), message));
        };
        let is_function = forms.functions().next().is_some();
        let is_buffer = |arg: &ArgumentTable| matches!(arg, ArgumentTable::Buffer(..));
        if let Some(other) = symbols.values().find(|arg| !is_buffer(arg.get_ref())) {
            let message = "a variable is bound to a buffer, with `in`, `out` or `inout`";
            return Err(file.invalid(other.span(), message));
        }
        let names = args.names.clone();
        let args = args.values.iter().chain(symbols.values()).map(|arg| {
            Ok(Spanned::new(arg.span(), binding(file, numbers, document, repeat, arg)?))
        });
        let (shape, args) = (shape(file, launch, is_function)?, args.collect::<Result<_>>()?);
        Ok(LaunchSpec {
            kernel: kernel.clone(),
            shape,
            args,
            names,
            symbols: symbols.keys().cloned().collect(),
        })
    };
    document.launch.iter().map(check_one).collect()
}

fn shape(
    file: &TextFile,
    launch: &Spanned<syntax::Launch>,
    is_function: bool,
) -> Result<Option<Shape>> {
    let syntax::Launch { global, local, grid, block, .. } = launch.get_ref();
    if is_function {
        let given = [global, local, grid, block].into_iter().flatten().next();
        let refusal =
            |given: &Spanned<_>| file.invalid(given.span(), "a function or a model takes no range");
        return given.map(refusal).map_or(Ok(None), Err);
    }
    let (shape, span) = match (global, local, grid, block) {
        (Some(global), None, None, None) => (Shape::items(global.get_ref(), None), global.span()),
        (Some(global), Some(local), None, None) => {
            let at_fault =
                if Shape::items(global.get_ref(), None).is_ok() { local } else { global };
            (Shape::items(global.get_ref(), Some(local.get_ref())), at_fault.span())
        }
        (None, None, Some(grid), Some(block)) => {
            let at_fault = if Shape::grid(&[1], block.get_ref()).is_ok() { grid } else { block };
            (Shape::grid(grid.get_ref(), block.get_ref()), at_fault.span())
        }
        _ => {
            let given = [block, grid, local].into_iter().flatten().next();
            let message =
                "a launch needs `global`, with `local` if you like, or `grid` and `block`";
            return Err(file.invalid(given.map_or(launch.span(), Spanned::span), message));
        }
    };
    shape.map(Some).map_err(|failure| file.invalid(span, failure))
}

fn binding(
    file: &TextFile,
    numbers: &Numbers<'_>,
    document: &Document,
    repeat: u64,
    arg: &Spanned<ArgumentTable>,
) -> Result<Binding> {
    let refuse = |message: &str| Err(file.invalid(arg.span(), message));
    let value = match arg.get_ref() {
        ArgumentTable::Buffer(access, name) if document.buffers.contains_key(name.as_str()) => {
            return Ok(Binding::Buffer(*access, name.clone()));
        }
        ArgumentTable::Buffer(_, name) => {
            return refuse(&undefined("buffers", name, &document.buffers));
        }
        &ArgumentTable::Number(element, Value::Text(ref text)) if text == "iteration" => {
            let last = repeat - 1;
            if Scalar::integer(element, last.into()).is_none() {
                return refuse(&format!(
                    "\"iteration\" needs an integer type that holds {last}, not {element}"
                ));
            }
            Argument::Iteration(element)
        }
        ArgumentTable::Number(element, value) => {
            Argument::Scalar(numbers.scalar(arg.span(), *element, value)?)
        }
        ArgumentTable::Local(bytes) => Argument::Local(*bytes),
        ArgumentTable::Struct(_) => {
            let CValue { bytes, fields, .. } = lay_out(file, numbers, arg)?;
            Argument::StructWithLayout(bytes, StructLayout::new(fields))
        }
        ArgumentTable::Status if document.buffers.contains_key("status") => {
            return refuse(
                "receipts call this argument `status`, so rename the buffer of that name",
            );
        }
        ArgumentTable::Status => Argument::Status,
    };
    Ok(Binding::Value(value))
}

/// A struct or one of its fields, as C lays it out.
struct CValue {
    bytes: Vec<u8>,
    fields: Vec<Field>,
    alignment: usize,
}

fn lay_out(
    file: &TextFile,
    numbers: &Numbers<'_>,
    value: &Spanned<ArgumentTable>,
) -> Result<CValue> {
    let refuse = |message: &str| file.invalid(value.span(), message);
    match value.get_ref() {
        &ArgumentTable::Number(element, ref number) => Ok(CValue {
            bytes: numbers.bytes(value.span(), element, number)?,
            fields: vec![Field { offset: 0, element, count: 1 }],
            alignment: element.size() as usize,
        }),
        ArgumentTable::Struct(members) if members.is_empty() => {
            Err(refuse("a struct needs at least one field"))
        }
        ArgumentTable::Struct(members) => {
            let (mut bytes, mut fields, mut alignment) = (Vec::new(), Vec::new(), 1);
            for member in members {
                let member = lay_out(file, numbers, member)?;
                bytes.resize(bytes.len().next_multiple_of(member.alignment), 0);
                let moved =
                    |field: Field| Field { offset: field.offset + bytes.len() as u32, ..field };
                fields.extend(member.fields.into_iter().map(moved));
                bytes.extend(member.bytes);
                alignment = alignment.max(member.alignment);
            }
            bytes.resize(bytes.len().next_multiple_of(alignment), 0);
            Ok(CValue { bytes, fields, alignment })
        }
        _ => Err(refuse("a struct's field is a number or another struct")),
    }
}
