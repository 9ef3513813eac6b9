//! For callers that learn a kernel's forms and arguments only at run time, as the bindings do.

use super::buffer::{Identity, Operand, RawBuffer, Scratch};
use super::image::Image;
use super::kernel::Kernel;
use super::launch::Launch;
use super::source::Source;
use crate::error::{Error, Result};
use std::hash::{Hash, Hasher};
use tercet_backends::{Format, FunctionKind, Language};
use tercet_core::{Access, Arg, Element, Scalar, Shape, Signature, StructLayout};
use tercet_voter::Checksummed;

pub use super::callback_gate::CallbackGate;
pub use super::literal::{Converted, Literal};
pub use super::source::Contents;
pub use tercet_core::{IdCounter, Param, ParamKind, Type};

/// The element with a job file's name for it, or `structN` for a struct of N bytes.
pub fn element(name: &str) -> Result<Element> {
    let record = || name.strip_prefix("struct")?.parse().ok().filter(|&size| size > 0);
    Element::from_name(name).or_else(|| record().map(Element::Record)).ok_or_else(|| {
        let names = Element::names().collect::<Vec<_>>().join(", ");
        Error::invalid(format!("`{name}` is not a type; use {names}, or structN for N bytes"))
    })
}

/// A range from `global` and perhaps `local`, or from `grid` and `block`.
pub fn shape(
    global: Option<&[u64]>,
    local: Option<&[u64]>,
    grid: Option<&[u64]>,
    block: Option<&[u64]>,
) -> Result<Shape> {
    match (global, local, grid, block) {
        (Some(global), local, None, None) => Ok(Shape::items(global, local)?),
        (None, None, Some(grid), Some(block)) => Ok(Shape::grid(grid, block)?),
        _ => Err(Error::invalid(
            "give the range as a global size, with a local size if you like, or as a grid and a block",
        )),
    }
}

/// What code from other tools does not say about itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Foreign<'a> {
    /// As for [`Image::foreign`].
    pub signature: &'a [&'a str],
    /// As for [`Image::for_processor`].
    pub processor: Option<&'a str>,
}

impl Source {
    /// Adds the form that a job file calls `kind`.
    pub fn form(self, kind: &str, contents: Contents<'_>, foreign: Foreign<'_>) -> Result<Self> {
        if let Some(language) = Language::from_name(kind).filter(|&it| it != Language::Rust) {
            return match contents {
                Contents::File(path) => self.file(language, path),
                Contents::Bytes(text) => Ok(self.text(language, String::from_utf8_lossy(text))),
            };
        }
        if let Some(kind) = FunctionKind::from_name(kind).filter(|&it| it != FunctionKind::RustFn) {
            return self.read_function(kind, contents, foreign.signature);
        }
        let image = match (Format::from_name(kind), contents) {
            (Some(format), Contents::File(path)) => {
                Image::load_foreign(format, path, foreign.signature)
            }
            (Some(format), Contents::Bytes(bytes)) => {
                Image::foreign(format, bytes, foreign.signature)
            }
            _ if kind != "image" => {
                Err(Error::invalid(format!("`{kind}` is not a form of a kernel")))
            }
            (None, Contents::File(path)) => Image::load(path),
            (None, Contents::Bytes(bytes)) => Image::from_bytes(bytes),
        }?;
        let mut processor = foreign.processor.filter(|_| kind == Format::Native.name()).into_iter();
        Ok(self.image(processor.try_fold(image, Image::for_processor)?))
    }
}

/// Either sort of buffer.
#[derive(Clone, Debug)]
pub enum AnyBuffer {
    /// One that is voted on.
    Voted(RawBuffer),
    /// Working memory.
    Scratch(Scratch),
}

impl AnyBuffer {
    /// The buffer, if it is one that can be read and written.
    pub fn voted(&self) -> Result<&RawBuffer> {
        match self {
            Self::Voted(buffer) => Ok(buffer),
            Self::Scratch(_) => Err(Error::invalid("only kernels can use a scratch buffer")),
        }
    }

    /// As [`RawBuffer::set_layout`].
    pub fn set_layout(&self, layout: &StructLayout) -> Result<()> {
        let (Self::Voted(buffer) | Self::Scratch(Scratch(buffer))) = self;
        buffer.set_layout(layout)
    }

    /// As [`RawBuffer::set_shape`].
    pub fn set_shape(&self, shape: &[u64]) -> Result<()> {
        let (Self::Voted(buffer) | Self::Scratch(Scratch(buffer))) = self;
        buffer.set_shape(shape)
    }
}

/// By which buffer it is, so that what holds it can have a checksum.
impl Hash for AnyBuffer {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().0.id().hash(hasher);
    }
}

/// By which kernel it is, so that what holds it can have a checksum.
impl Hash for Kernel {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.id().hash(hasher);
    }
}

/// Fails with `internal` if something that is kept for later, such as a prepared launch, has
/// changed. `what` names it.
pub fn check_kept<T: Hash>(kept: &Checksummed<T>, what: &str) -> Result<()> {
    let damaged = || tercet_core::Error::damaged(&format!("{what} has changed")).into();
    kept.is_intact().then_some(()).ok_or_else(damaged)
}

impl Operand for AnyBuffer {
    fn identity(&self) -> Identity<'_> {
        match self {
            Self::Voted(buffer) => buffer.identity(),
            Self::Scratch(buffer) => buffer.identity(),
        }
    }
}

/// What one of [`Launch`]'s methods would add.
#[derive(Clone, Debug, Hash)]
pub enum Argument {
    /// As [`Launch::scalar`].
    Scalar(Scalar),
    /// As [`Launch::input`].
    Input(AnyBuffer),
    /// As [`Launch::output`].
    Output(AnyBuffer),
    /// As [`Launch::in_out`].
    InOut(AnyBuffer),
    /// As [`Launch::local_memory`].
    Local(u32),
    /// As [`Launch::struct_bytes`].
    Struct(Vec<u8>),
    /// As [`Launch::struct_with_layout`].
    StructWithLayout(Vec<u8>, StructLayout),
    /// As [`Launch::status`].
    Status,
    /// As [`Launch::iteration`].
    Iteration(Element),
}

impl Argument {
    /// A value from its little-endian bytes. What is not one real number goes as a struct.
    pub fn value(element: Element, bytes: &[u8]) -> Self {
        match Scalar::from_bytes(element, bytes) {
            Some(scalar) => Self::Scalar(scalar),
            None if matches!(element, Element::C64 | Element::C128) => {
                Self::StructWithLayout(bytes.into(), StructLayout::vector(element, 1))
            }
            None => Self::Struct(bytes.into()),
        }
    }
}

impl<'a> Launch<'a> {
    /// Adds the next argument, by name if it has one.
    pub fn argument(self, name: Option<&str>, argument: &'a Argument) -> Self {
        self.arguments([(name, argument)])
    }

    /// Binds each of these variables, as [`Launch::symbol`] does.
    pub fn symbols<'n>(self, symbols: impl IntoIterator<Item = (&'n str, &'a Argument)>) -> Self {
        symbols.into_iter().fold(self, |launch, (name, to)| launch.symbol(name).argument(None, to))
    }

    /// Adds these arguments, each by name if it has one.
    pub fn arguments<'n>(
        mut self,
        arguments: impl IntoIterator<Item = (Option<&'n str>, &'a Argument)>,
    ) -> Self {
        for (name, argument) in arguments {
            name.into_iter().for_each(|name| self.name_next(name));
            match argument {
                Argument::Scalar(scalar) => self.push(Arg::Scalar(*scalar)),
                Argument::Input(buffer) => self.push_buffer(buffer, Access::In),
                Argument::Output(buffer) => self.push_buffer(buffer, Access::Out),
                Argument::InOut(buffer) => self.push_buffer(buffer, Access::InOut),
                Argument::Local(bytes) => self.push(Arg::Local(*bytes)),
                Argument::Struct(bytes) => self.push(Arg::by_value(bytes, None)),
                Argument::StructWithLayout(bytes, layout) => {
                    self.push(Arg::by_value(bytes, Some(layout)));
                }
                Argument::Status => self.push_status(),
                Argument::Iteration(element) => self.push(Arg::Iteration(*element)),
            }
        }
        self
    }
}

/// A kernel's parameters, as each of its compilers reported them.
#[derive(Clone, Debug)]
pub struct Parameters(Vec<Signature>);

impl Kernel {
    /// The range of a launch, as for [`shape`]. A function has none, and must be given none.
    pub fn range(
        &self,
        [global, local, grid, block]: [Option<&[u64]>; 4],
    ) -> Result<Option<Shape>> {
        match self.is_function() && [global, local, grid, block] == [None; 4] {
            true => Ok(None),
            false => shape(global, local, grid, block).map(Some),
        }
    }

    /// Its parameters.
    pub fn parameters(&self) -> Parameters {
        Parameters(
            self.0.runtime.shared.with(|driver, _| driver.engine().signatures(self.id()).into()),
        )
    }
}

impl Parameters {
    /// In their order, as the first lane to build the kernel reported them.
    pub fn list(&self) -> &[Param] {
        self.0.first().map_or(&[], |signature| &signature.params)
    }

    /// Gives `literal` its parameter's type, if every compiler reported the same one. That is the
    /// parameter with `name`, or else the one after those that take the `earlier` arguments.
    pub fn fit(
        &self,
        literal: Literal,
        name: Option<&str>,
        earlier: &[Argument],
    ) -> Result<Converted> {
        // CUDA has no parameter for work-group memory, so it is not counted on either side.
        let position = earlier.iter().filter(|it| !matches!(it, Argument::Local(_))).count();
        let mut kinds = self.0.iter().map(|signature| {
            let mut params = signature.params.iter().filter(|it| it.kind != ParamKind::Local);
            match name {
                Some(name) => params.find(|it| it.name == name),
                None => params.nth(position),
            }
            .map(|param| param.kind)
        });
        let first = kinds.next();
        let problem = match first.filter(|first| kinds.all(|other| other == *first)) {
            None => "needs a type, since the kernel's forms do not agree on one".into(),
            Some(None) => "matches no parameter of the kernel".into(),
            Some(Some(kind @ ParamKind::Value(Type::Number(element)))) => {
                match literal.convert(element) {
                    Ok(converted) => return Ok(converted),
                    Err(why) => format!("must be {kind}, which {literal} is not ({why})"),
                }
            }
            Some(Some(kind)) => format!("must be {kind}, which {literal} is not"),
        };
        let which =
            name.map_or_else(|| (earlier.len() + 1).to_string(), |name| format!("`{name}`"));
        Err(Error::invalid(format!("argument {which} {problem}")))
    }
}

/// Fault injection for bindings, whose functions exist in every build. Without the `inject` feature
/// each call gives [`faults::no_injection`].
pub mod faults {
    use crate::{Blame, Error, ErrorKind, Result, Runtime};

    /// The `unsupported` error of a build without fault injection.
    pub fn no_injection() -> Error {
        let message = "this build of Tercet has no fault injection; use a default build for tests";
        Error::of(ErrorKind::Unsupported, Blame::Caller, message)
    }

    /// Injects a fault that is written as text, such as `bitflip:lane=1`.
    pub fn inject(_runtime: &Runtime, _fault: &str) -> Result<()> {
        std::cfg_select! {
            feature = "inject" => _runtime.inject(_fault.parse()?),
            _ => Err(no_injection()),
        }
    }

    /// How often each injected fault has fired.
    pub fn fired(_runtime: &Runtime) -> Result<Vec<u64>> {
        std::cfg_select! {
            feature = "inject" => Ok(_runtime.faults_fired()),
            _ => Err(no_injection()),
        }
    }

    /// Removes every injected fault.
    pub fn clear(_runtime: &Runtime) -> Result<()> {
        std::cfg_select! {
            feature = "inject" => {
                _runtime.clear_faults();
                Ok(())
            }
            _ => Err(no_injection()),
        }
    }
}

/// What a language needs to have its own callables run on lanes, as Python does.
#[doc(hidden)]
pub mod interpreter {
    pub use tercet_backends::{Argument, Binding, Call, CallSite, Function};
    pub use tercet_core::Failure;
    pub use tercet_worker::{Callable, Loaded, reported, serve_as_interpreter};

    /// The digest of what a buffer holds now, for a buffer that only this thread uses.
    pub fn digest_of(buffer: &crate::RawBuffer) -> Option<crate::Digest> {
        buffer.0.runtime.shared.with(|driver, _| driver.engine().buffer_digest(buffer.id()))
    }

    /// Has `command` be the worker of each lane of this host that calls functions in `space`. It is
    /// given this process's id, and must call [`serve_as_interpreter`]. Only the first one counts.
    pub fn use_for_workers(
        runtime: &crate::Runtime,
        command: Vec<std::ffi::OsString>,
        space: crate::AddressSpace,
    ) -> crate::Result<()> {
        runtime.0.shared.use_interpreter(command, space);
        runtime.await_background()
    }
}
