//! The `[[launch]]` tables.

use super::syntax::{self, Access, Document, Literal};
use super::{number, undefined};
use crate::problem::Problem;
use crate::text_file::TextFile;
use std::ops::Range;
use tercet::{Element, Field, Scalar, Shape, StructLayout};
use toml::Spanned;

pub struct Launch {
    pub kernel: Spanned<String>,
    pub shape: Shape,
    /// Those for parameters, and then those for `symbols`.
    pub args: Vec<Spanned<Argument>>,
    /// Each argument's parameter, or none if they go by position.
    pub names: Vec<String>,
    /// The variables that the last arguments are bound to.
    pub symbols: Vec<String>,
}

pub enum Argument {
    Buffer(Access, String),
    Scalar(Scalar),
    Iteration(Element),
    Local(u32),
    Struct(Vec<u8>, StructLayout),
    Status,
}

impl Launch {
    /// Its buffer arguments, with their places.
    pub fn buffers(&self) -> impl Iterator<Item = (Access, &str, Range<usize>)> {
        self.args.iter().filter_map(|arg| match arg.get_ref() {
            Argument::Buffer(access, name) => Some((*access, name.as_str(), arg.span())),
            _ => None,
        })
    }
}

pub fn check(file: &TextFile, document: &Document, repeat: u64) -> Result<Vec<Launch>, Problem> {
    let one = |launch: &Spanned<syntax::Launch>| {
        let syntax::Launch { kernel, args, symbols, .. } = launch.get_ref();
        if !document.kernels.contains_key(kernel) {
            let message = undefined("kernels", kernel.get_ref(), &document.kernels);
            return Err(file.invalid(kernel.span(), message));
        }
        let is_buffer = |arg: &syntax::Argument| matches!(arg, syntax::Argument::Buffer(..));
        if let Some(other) = symbols.values().find(|arg| !is_buffer(arg.get_ref())) {
            let message = "a variable is bound to a buffer, with `in`, `out` or `inout`";
            return Err(file.invalid(other.span(), message));
        }
        let names = args.names.clone();
        let args = args.values.iter().chain(symbols.values()).map(|arg| {
            argument(file, document, repeat, arg).map(|checked| Spanned::new(arg.span(), checked))
        });
        let (shape, args) = (shape(file, launch)?, args.collect::<Result<_, _>>()?);
        Ok(Launch {
            kernel: kernel.clone(),
            shape,
            args,
            names,
            symbols: symbols.keys().cloned().collect(),
        })
    };
    document.launch.iter().map(one).collect()
}

fn shape(file: &TextFile, launch: &Spanned<syntax::Launch>) -> Result<Shape, Problem> {
    let syntax::Launch { global, local, grid, block, .. } = launch.get_ref();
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
    shape.map_err(|failure| file.invalid(span, failure))
}

fn argument(
    file: &TextFile,
    document: &Document,
    repeat: u64,
    arg: &Spanned<syntax::Argument>,
) -> Result<Argument, Problem> {
    let checked = match arg.get_ref() {
        syntax::Argument::Buffer(access, name) if document.buffers.contains_key(name.as_str()) => {
            Ok(Argument::Buffer(*access, name.clone()))
        }
        syntax::Argument::Buffer(_, name) => Err(undefined("buffers", name, &document.buffers)),
        syntax::Argument::Number(element, Literal::Text(text)) if text == "iteration" => {
            let last = repeat - 1;
            Scalar::integer(*element, last.into())
                .map(|_| Argument::Iteration(*element))
                .ok_or_else(|| {
                    format!("\"iteration\" needs an integer type that holds {last}, not {element}")
                })
        }
        syntax::Argument::Number(element, literal) => {
            Ok(Argument::Scalar(number::scalar(file, arg.span(), *element, literal)?))
        }
        syntax::Argument::Local(bytes) => Ok(Argument::Local(*bytes)),
        syntax::Argument::Struct(_) => {
            let Placed { bytes, fields, .. } = lay_out(file, arg)?;
            Ok(Argument::Struct(bytes, StructLayout::new(fields)))
        }
        syntax::Argument::Status if document.buffers.contains_key("status") => {
            Err("receipts call this argument `status`, so rename the buffer of that name".into())
        }
        syntax::Argument::Status => Ok(Argument::Status),
    };
    checked.map_err(|message| file.invalid(arg.span(), message))
}

/// A struct or one of its fields, as C lays it out.
struct Placed {
    bytes: Vec<u8>,
    fields: Vec<Field>,
    alignment: usize,
}

fn lay_out(file: &TextFile, value: &Spanned<syntax::Argument>) -> Result<Placed, Problem> {
    let refuse = |message: &str| file.invalid(value.span(), message);
    match value.get_ref() {
        &syntax::Argument::Number(element, ref literal) => Ok(Placed {
            bytes: number::bytes(file, value.span(), element, literal)?,
            fields: vec![Field { offset: 0, element, count: 1 }],
            alignment: element.size() as usize,
        }),
        syntax::Argument::Struct(members) if members.is_empty() => {
            Err(refuse("a struct needs at least one field"))
        }
        syntax::Argument::Struct(members) => {
            let (mut bytes, mut fields, mut alignment) = (Vec::new(), Vec::new(), 1);
            for member in members {
                let member = lay_out(file, member)?;
                bytes.resize(bytes.len().next_multiple_of(member.alignment), 0);
                let moved =
                    |field: Field| Field { offset: field.offset + bytes.len() as u32, ..field };
                fields.extend(member.fields.into_iter().map(moved));
                bytes.extend(member.bytes);
                alignment = alignment.max(member.alignment);
            }
            bytes.resize(bytes.len().next_multiple_of(alignment), 0);
            Ok(Placed { bytes, fields, alignment })
        }
        _ => Err(refuse("a struct's field is a number or another struct")),
    }
}
