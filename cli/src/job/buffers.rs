//! The `[buffers]` table.

use super::syntax::{self, Access, Name};
use super::{Launch, number, undefined};
use crate::array::{ArrayFile, Format, Layout, Wanted};
use crate::out_folder::SavedName;
use crate::problem::Problem;
use crate::text_file::TextFile;
use bytesize::ByteSize;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use tercet::{Blame, Element, ErrorKind};
use toml::Spanned;

type Table = BTreeMap<Name, syntax::Buffer>;

pub struct Buffer {
    pub span: Range<usize>,
    pub layout: Layout,
    pub start: Start,
    pub save: Option<SavedName>,
}

/// What a buffer holds at first.
pub enum Start {
    Zeros,
    /// Nothing: it lives only within one vote's launches.
    Scratch,
    /// The bytes of one element, repeated.
    Fill(Vec<u8>),
    File(Spanned<ArrayFile>),
}

pub fn check(
    file: &TextFile,
    table: &Table,
    launches: &[Launch],
) -> Result<BTreeMap<String, Buffer>, Problem> {
    let (mut buffers, mut owners) = (BTreeMap::new(), BTreeMap::new());
    // A buffer that is like another comes after it.
    let (copies, originals): (Vec<_>, Vec<_>) = table.iter().partition(|(_, b)| b.like.is_some());
    for (name, given) in originals.into_iter().chain(copies) {
        if given.scratch && (given.file.is_some() || given.fill.is_some() || given.save.is_some()) {
            let message =
                "a scratch buffer is not voted on, so it takes no `file`, `fill` or `save`";
            return Err(file.invalid(name.span(), message));
        }
        let (layout, start) = match &given.file {
            Some(path) => from_file(file, name, path, given)?,
            None => from_nothing(file, name, given, table, &buffers)?,
        };
        let save = given.save.as_ref().map(|save| {
            let saved = saved_name(save.get_ref(), name, &layout, &mut owners);
            saved.map_err(|why| file.invalid(save.span(), why))
        });
        let save = save.transpose()?;
        buffers.insert(name.to_string(), Buffer { span: name.span(), layout, start, save });
    }
    check_memory(file, &buffers)?;
    check_use(file, table, launches)?;
    Ok(buffers)
}

/// Claims a name in the output folder for the buffer `name`.
fn saved_name<'a>(
    save: &str,
    name: &'a Name,
    layout: &Layout,
    owners: &mut BTreeMap<SavedName, &'a Name>,
) -> Result<SavedName, String> {
    let saved = SavedName::new(save)?;
    if matches!(layout.element(), Element::Record(_)) && Format::of(saved.path()) == Format::Raw {
        return Err("raw binary cannot describe a structured array; save it as .npy".into());
    }
    match owners.insert(saved.clone(), name) {
        Some(other) => Err(format!("`{other}` and `{name}` are both saved as {save}")),
        None => Ok(saved),
    }
}

fn from_file(
    file: &TextFile,
    name: &Name,
    path: &Name,
    given: &syntax::Buffer,
) -> Result<(Layout, Start), Problem> {
    if let Some(span) =
        given.fill.as_ref().map(|v| v.span()).or(given.like.as_ref().map(Name::span))
    {
        return Err(file.invalid(span, "a buffer with a `file` takes no `fill` and no `like`"));
    }
    let located = file.beside(path.get_ref());
    let wanted = match (Format::of(&located), &given.array) {
        (Format::Npy | Format::Raw, Some(array)) => return Err(not_an_archive(file, array)),
        (Format::Raw, None) => Wanted::Raw(stated_layout(file, given)?.ok_or_else(|| {
            let message = format!("{path} is read as raw binary, so it needs `dtype` and `shape`");
            file.invalid(path.span(), message).help("other formats: .npy, .npz and .safetensors")
        })?),
        (_, Some(array)) => Wanted::Named(array.get_ref()),
        (_, None) => Wanted::OnlyOr(name.get_ref()),
    };
    let array = ArrayFile::open(&located, wanted).map_err(|p| p.at(file.place(path.span())))?;

    let layout = array.layout().clone();
    let differs = |span| {
        let problem = file.invalid(span, format!("{path} holds {layout}"));
        Err(problem.help("a file is never converted: `dtype` and `shape` only check it"))
    };
    match (&given.dtype, &given.shape) {
        (Some(dtype), _) if element(file, dtype)? != layout.element() => differs(dtype.span()),
        (_, Some(shape)) if shape.get_ref() != layout.shape() => differs(shape.span()),
        _ => Ok((layout, Start::File(Spanned::new(path.span(), array)))),
    }
}

fn from_nothing(
    file: &TextFile,
    name: &Name,
    given: &syntax::Buffer,
    table: &Table,
    earlier: &BTreeMap<String, Buffer>,
) -> Result<(Layout, Start), Problem> {
    if let Some(array) = &given.array {
        return Err(not_an_archive(file, array));
    }
    let layout = match &given.like {
        None => stated_layout(file, given)?.ok_or_else(|| {
            let message = format!("`{name}` needs a `file`, or `dtype` and `shape`, or `like`");
            file.invalid(name.span(), message)
        })?,
        Some(like) => {
            let refuse = |message: &str| Err(file.invalid(like.span(), message));
            match (table.get(like), earlier.get(like.get_ref())) {
                _ if given.dtype.is_some() || given.shape.is_some() => {
                    refuse("`like` stands in place of `dtype` and `shape`")
                }
                (Some(syntax::Buffer { like: None, .. }), Some(model)) => Ok(model.layout.clone()),
                (Some(_), _) => refuse("name a buffer that has no `like` itself"),
                (None, _) => refuse(&undefined("buffers", like.get_ref(), table)),
            }?
        }
    };
    let Some(fill) = &given.fill else {
        return Ok((layout, if given.scratch { Start::Scratch } else { Start::Zeros }));
    };
    let bytes = number::bytes(file, fill.span(), layout.element(), fill.get_ref())?;
    Ok((layout, Start::Fill(bytes)))
}

fn not_an_archive(file: &TextFile, array: &Name) -> Problem {
    file.invalid(array.span(), "`array` chooses within an .npz or .safetensors `file`")
}

/// The layout that `dtype` and `shape` give, if both are there.
fn stated_layout(file: &TextFile, given: &syntax::Buffer) -> Result<Option<Layout>, Problem> {
    let (Some(dtype), Some(shape)) = (&given.dtype, &given.shape) else { return Ok(None) };
    let layout = Layout::new(element(file, dtype)?, shape.get_ref());
    layout.map(Some).map_err(|error| file.invalid(shape.span(), error))
}

fn element(file: &TextFile, dtype: &Name) -> Result<Element, Problem> {
    Element::from_name(dtype.get_ref()).ok_or_else(|| {
        let names = Element::names().collect::<Vec<_>>().join(", ");
        file.invalid(dtype.span(), format!("unknown dtype `{dtype}`, expected one of {names}"))
    })
}

/// The host keeps a copy of every buffer, so together they must fit its memory.
fn check_memory(file: &TextFile, buffers: &BTreeMap<String, Buffer>) -> Result<(), Problem> {
    let memory = u128::from(tercet::available_host_memory());
    let total: u128 = buffers.values().map(|buffer| u128::from(buffer.layout.len())).sum();
    let largest = buffers.iter().max_by_key(|(_, buffer)| buffer.layout.len());
    let Some((name, Buffer { layout, span, .. })) = largest.filter(|_| total > memory) else {
        return Ok(());
    };
    let [own, total, memory] =
        [layout.len().into(), total, memory].map(|n| ByteSize(n.try_into().unwrap_or(u64::MAX)));
    let message = format!(
        "`{name}`, {layout}, takes {own}; the buffers take {total} in all, and this machine has \
         {memory} of memory available"
    );
    Err(Problem::new(ErrorKind::Resources, Blame::Caller, message).at(file.place(span.clone())))
}

/// Refuses contents that would be thrown away unread, and a `save` with nothing to save.
fn check_use(file: &TextFile, table: &Table, launches: &[Launch]) -> Result<(), Problem> {
    let contents = |name: &str| match table.get(name)? {
        syntax::Buffer { file: Some(_), .. } => Some("file"),
        given => given.fill.as_ref().map(|_| "fill"),
    };
    let (mut read, mut written) = (BTreeSet::new(), BTreeSet::new());
    for launch in launches {
        read.extend(launch.buffers().filter(|arg| arg.0 != Access::Out).map(|arg| arg.1));
        for (_, name, span) in launch.buffers().filter(|arg| arg.0 != Access::In) {
            if let Some(key) = contents(name).filter(|_| !read.contains(name)) {
                let message =
                    format!("`out` starts `{name}` as zeros, so its `{key}` is never read");
                let help = format!("pass it as `{{ inout = \"{name}\" }}`, or remove the `{key}`");
                return Err(file.invalid(span, message).help(help));
            }
            written.insert(name);
        }
    }
    for (name, given) in table {
        let name = name.get_ref().as_str();
        let used = written.contains(name) || (read.contains(name) && contents(name).is_some());
        if let Some(save) = given.save.as_ref().filter(|_| !used) {
            let problem = file.invalid(save.span(), format!("no launch writes `{name}`"));
            return Err(problem.help("pass it as `out` or `inout`, or remove the `save`"));
        }
    }
    Ok(())
}
