//! The `[buffers]` table.

use super::launches::{BufferUse, LaunchSpec};
use super::numbers::Numbers;
use super::syntax::{self, Name, undefined};
use crate::array::{ArrayFile, Format, Layout, Selection};
use crate::error::{Error, Result};
use crate::files::{SavedName, TextFile};
use bytesize::ByteSize;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use tercet::{Blame, Element, ErrorKind};
use toml::Spanned;

type Table = BTreeMap<Name, syntax::Buffer>;

/// One entry of the `[buffers]` table.
#[derive(Clone, Hash)]
pub struct BufferSpec {
    pub span: Range<usize>,
    pub layout: Layout,
    pub initial: InitialContents,
    pub save: Option<SavedName>,
}

/// What a buffer holds before the first launch.
#[derive(Clone, Hash)]
pub enum InitialContents {
    Zeros,
    /// Nothing: a scratch buffer lives only within one vote's launches.
    Scratch,
    /// Nothing, until a function writes it and gives it a shape. Unless `has_dtype`, its type is
    /// that of the function's parameter.
    Resizable {
        has_dtype: bool,
    },
    /// The bytes of one element, repeated.
    Fill(Vec<u8>),
    File(Spanned<Arc<ArrayFile>>),
}

impl BufferSpec {
    pub fn is_resizable(&self) -> bool {
        matches!(self.initial, InitialContents::Resizable { .. })
    }

    pub fn is_scratch(&self) -> bool {
        matches!(self.initial, InitialContents::Scratch)
    }
}

pub fn check(
    file: &TextFile,
    numbers: &Numbers<'_>,
    table: &Table,
    launches: &[LaunchSpec],
) -> Result<BTreeMap<String, BufferSpec>> {
    let (mut buffers, mut owners) = (BTreeMap::new(), BTreeMap::new());
    // A buffer with `like` takes the layout of one without, so those are checked first.
    let (copies, originals): (Vec<_>, Vec<_>) = table.iter().partition(|(_, b)| b.like.is_some());
    for (name, given) in originals.into_iter().chain(copies) {
        if given.scratch && (given.file.is_some() || given.fill.is_some() || given.save.is_some()) {
            let message =
                "a scratch buffer is not voted on, so it takes no `file`, `fill` or `save`";
            return Err(file.invalid(name.span(), message));
        }
        let (layout, initial) = match &given.file {
            Some(path) => from_file(file, name, path, given)?,
            None if is_shaped_by_function(name, given, launches) => {
                let dtype = given.dtype.as_ref().map(|dtype| element(file, dtype)).transpose()?;
                let layout = Layout::new(dtype.unwrap_or(Element::U8), &[0]).map_err(Error::io)?;
                (layout, InitialContents::Resizable { has_dtype: dtype.is_some() })
            }
            None => without_file(file, numbers, name, given, table, &buffers)?,
        };
        let save = given.save.as_ref().map(|save| {
            let saved = saved_name(save.get_ref(), name, &layout, &mut owners);
            saved.map_err(|why| file.invalid(save.span(), why))
        });
        let save = save.transpose()?;
        buffers.insert(name.to_string(), BufferSpec { span: name.span(), layout, initial, save });
    }
    check_memory(file, &buffers)?;
    check_use(file, table, launches)?;
    Ok(buffers)
}

/// Whether the buffer says nothing of its shape, and is first used as the `out` of a function.
fn is_shaped_by_function(name: &Name, given: &syntax::Buffer, launches: &[LaunchSpec]) -> bool {
    let is_bare = matches!(
        given,
        syntax::Buffer { shape: None, like: None, fill: None, array: None, scratch: false, .. }
    );
    let mut uses = launches.iter().flat_map(|it| it.buffers().map(move |used| (it, used)));
    let first = uses.find(|(_, used)| used.name == name.get_ref());
    is_bare && first.is_some_and(|(launch, used)| launch.shape.is_none() && !used.reads())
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
) -> Result<(Layout, InitialContents)> {
    if let Some(span) =
        given.fill.as_ref().map(|v| v.span()).or(given.like.as_ref().map(Name::span))
    {
        return Err(file.invalid(span, "a buffer with a `file` takes no `fill` and no `like`"));
    }
    let located = file.resolve(path.get_ref());
    let selection = match (Format::of(&located), &given.array) {
        (Format::Npy | Format::Raw, Some(array)) => return Err(not_an_archive(file, array)),
        (Format::Raw, None) => Selection::Raw(stated_layout(file, given)?.ok_or_else(|| {
            let message = format!("{path} is read as raw binary, so it needs `dtype` and `shape`");
            file.invalid(path.span(), message)
                .with_help("other formats: .npy, .npz and .safetensors")
        })?),
        (_, Some(array)) => Selection::Named(array.get_ref()),
        (_, None) => Selection::OnlyOr(name.get_ref()),
    };
    let array = ArrayFile::open(&located, selection)
        .map_err(|error| file.at_path(error, path.span(), &located))?;

    let layout = array.layout().clone();
    let differs = |span| {
        let error = file.invalid(span, format!("{path} holds {layout}"));
        Err(error.with_help("a file is never converted: `dtype` and `shape` only check it"))
    };
    match (&given.dtype, &given.shape) {
        (Some(dtype), _) if element(file, dtype)? != layout.element() => differs(dtype.span()),
        (_, Some(shape)) if shape.get_ref() != layout.shape() => differs(shape.span()),
        _ => Ok((layout, InitialContents::File(Spanned::new(path.span(), Arc::new(array))))),
    }
}

fn without_file(
    file: &TextFile,
    numbers: &Numbers<'_>,
    name: &Name,
    given: &syntax::Buffer,
    table: &Table,
    earlier: &BTreeMap<String, BufferSpec>,
) -> Result<(Layout, InitialContents)> {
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
                    refuse("give `like`, or `dtype` and `shape`, not both")
                }
                (_, Some(model)) if model.is_resizable() => {
                    refuse("that buffer has no shape until a function writes it")
                }
                (Some(syntax::Buffer { like: None, .. }), Some(model)) => Ok(model.layout.clone()),
                (Some(_), _) => refuse("name a buffer that has no `like` itself"),
                (None, _) => refuse(&undefined("buffers", like.get_ref(), table)),
            }?
        }
    };
    let Some(fill) = &given.fill else {
        return Ok((
            layout,
            if given.scratch { InitialContents::Scratch } else { InitialContents::Zeros },
        ));
    };
    let bytes = numbers.bytes(fill.span(), layout.element(), fill.get_ref())?;
    Ok((layout, InitialContents::Fill(bytes)))
}

fn not_an_archive(file: &TextFile, array: &Name) -> Error {
    file.invalid(array.span(), "`array` applies only to an .npz or .safetensors `file`")
}

/// The layout that `dtype` and `shape` give, if both are there.
fn stated_layout(file: &TextFile, given: &syntax::Buffer) -> Result<Option<Layout>> {
    let (Some(dtype), Some(shape)) = (&given.dtype, &given.shape) else { return Ok(None) };
    let layout = Layout::new(element(file, dtype)?, shape.get_ref());
    layout.map(Some).map_err(|error| file.invalid(shape.span(), &error).with_source(error))
}

fn element(file: &TextFile, dtype: &Name) -> Result<Element> {
    Element::from_name(dtype.get_ref()).ok_or_else(|| {
        let names = Element::names().collect::<Vec<_>>().join(", ");
        file.invalid(dtype.span(), format!("unknown dtype `{dtype}`, expected one of {names}"))
    })
}

/// The host keeps a copy of every buffer, so together they must fit its memory.
fn check_memory(file: &TextFile, buffers: &BTreeMap<String, BufferSpec>) -> Result<()> {
    let memory = u128::from(tercet::available_host_memory());
    let total: u128 = buffers.values().map(|buffer| u128::from(buffer.layout.byte_len())).sum();
    let largest = buffers.iter().max_by_key(|(_, buffer)| buffer.layout.byte_len());
    let Some((name, BufferSpec { layout, span, .. })) = largest.filter(|_| total > memory) else {
        return Ok(());
    };
    let [own, total, memory] = [layout.byte_len().into(), total, memory]
        .map(|n| ByteSize(n.try_into().unwrap_or(u64::MAX)));
    let message = format!(
        "`{name}`, {layout}, takes {own}; the buffers take {total} in all, and this machine has \
         {memory} of memory available"
    );
    Err(Error::new(ErrorKind::Resources, Blame::Caller, message).at(file.location(span.clone())))
}

/// Refuses contents that would be thrown away unread, and a `save` with nothing to save.
fn check_use(file: &TextFile, table: &Table, launches: &[LaunchSpec]) -> Result<()> {
    let contents = |name: &str| match table.get(name)? {
        syntax::Buffer { file: Some(_), .. } => Some("file"),
        given => given.fill.as_ref().map(|_| "fill"),
    };
    let (mut read, mut written) = (BTreeSet::new(), BTreeSet::new());
    for launch in launches {
        read.extend(launch.buffers().filter(BufferUse::reads).map(|used| used.name));
        for BufferUse { name, span, .. } in launch.buffers().filter(BufferUse::writes) {
            if let Some(key) = contents(name).filter(|_| !read.contains(name)) {
                let message =
                    format!("`out` starts `{name}` as zeros, so its `{key}` is never read");
                let help = format!("pass it as `{{ inout = \"{name}\" }}`, or remove the `{key}`");
                return Err(file.invalid(span, message).with_help(help));
            }
            written.insert(name);
        }
    }
    for (name, given) in table {
        let name = name.get_ref().as_str();
        let used = written.contains(name) || (read.contains(name) && contents(name).is_some());
        if let Some(save) = given.save.as_ref().filter(|_| !used) {
            let error = file.invalid(save.span(), format!("no launch writes `{name}`"));
            return Err(error.with_help("pass it as `out` or `inout`, or remove the `save`"));
        }
    }
    Ok(())
}
