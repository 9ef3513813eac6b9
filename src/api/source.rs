//! A kernel as the user gives it.

use super::image::{Image, is_identifier};
use crate::error::{Error, Result};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tercet_backends::{
    ArgumentError, Closure, Code, Form, Function, FunctionKind, Invocation, Language, Need,
    SourceReader,
};
use tercet_core::Numerics;
use tercet_voter::Tolerance;

/// The most bytes of source in one form of a kernel.
const LONGEST_SOURCE: usize = 16 << 20;

/// Where a form of a kernel is.
#[derive(Clone, Copy, Debug)]
pub enum Contents<'a> {
    /// In this file.
    File(&'a Path),
    /// In memory.
    Bytes(&'a [u8]),
}

/// One form's source.
#[derive(Clone, Debug)]
struct Text {
    /// What compilers' messages call it.
    origin: String,
    /// With the headers that lie beside its file.
    text: String,
    file: Option<PathBuf>,
}

/// A kernel's name and its forms. With several forms, each lane takes an image that fits it, or
/// else the source nearest to its backend, which gives diverse redundancy.
#[derive(Clone, Debug)]
pub struct Source {
    pub(crate) name: String,
    entry: Option<String>,
    forms: BTreeMap<Language, Text>,
    include: Vec<PathBuf>,
    images: Vec<Image>,
    functions: BTreeMap<FunctionKind, Function>,
    defines: BTreeMap<String, String>,
    needs: Vec<Need>,
    pub(crate) closure: Option<Closure>,
    pub(crate) numerics: Numerics,
}

impl Source {
    /// A kernel with no form yet. Receipts and policies know it by `name`, which is also its entry
    /// point unless [`entry`](Self::entry) names another.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            entry: None,
            forms: BTreeMap::new(),
            include: Vec::new(),
            images: Vec::new(),
            functions: BTreeMap::new(),
            defines: BTreeMap::new(),
            needs: Vec::new(),
            closure: None,
            numerics: Numerics::default(),
        }
    }

    /// A portable kernel, which runs on every backend.
    pub fn portable(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::named(name).text(Language::Portable, text)
    }

    /// An OpenCL C kernel.
    pub fn opencl(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::named(name).text(Language::OpenCl, text)
    }

    /// A CUDA kernel.
    pub fn cuda(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::named(name).text(Language::Cuda, text)
    }

    /// A closure, which runs on threads of this process.
    pub fn rust(
        name: impl Into<String>,
        body: impl Fn(&mut Invocation<'_>) -> Result<(), ArgumentError> + Send + Sync + 'static,
    ) -> Self {
        Self::named(name).closure(body)
    }

    /// Adds a form from a string.
    pub fn text(mut self, language: Language, text: impl Into<String>) -> Self {
        self.forms
            .insert(language, Text { origin: self.name.clone(), text: text.into(), file: None });
        self
    }

    /// Adds a form from a file, with the headers that it includes from beside it.
    pub fn file(mut self, language: Language, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (origin, text) = (path.display().to_string(), tercet_backends::read_source(path)?);
        self.forms.insert(language, Text { origin, text, file: Some(path.into()) });
        Ok(self)
    }

    /// Adds a folder that is searched for `#include <x>` and `#include "x"`, after those added
    /// before. It serves the source of every form, whose files are then read when the kernel is
    /// loaded or built.
    pub fn include(mut self, folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        if !folder.is_dir() {
            return Err(Error::invalid(format!(
                "`include` names {}, which is not a folder",
                folder.display()
            )));
        }
        self.include.push(folder.into());
        Ok(self)
    }

    /// Adds compiled code as a form.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Keeps the kernel, in every form, off the devices that lack this.
    pub fn needs(mut self, need: impl Into<Need>) -> Self {
        self.needs.push(need.into());
        self
    }

    /// Adds a closure as a form.
    pub fn closure(
        mut self,
        body: impl Fn(&mut Invocation<'_>) -> Result<(), ArgumentError> + Send + Sync + 'static,
    ) -> Self {
        let key = self.closure.insert(Closure::new(body)).key();
        self.text(Language::Rust, key)
    }

    /// Names the function to launch.
    pub fn entry(mut self, entry: impl Into<String>) -> Self {
        self.entry = Some(entry.into());
        self
    }

    /// Lets its float outputs differ between lanes by this much, as library maths and float atomics
    /// need. One lane's whole answer still wins, and every lane goes on from that.
    pub fn tolerance(mut self, tolerance: Tolerance) -> Self {
        self.numerics.tolerance = Some(tolerance);
        self
    }

    /// Lets the compiler fuse a multiply and an add. Compilers differ in where they do, so the
    /// kernel then runs only on lanes of one model and one compiler.
    pub fn fast_floats(mut self) -> Self {
        self.numerics.fast = true;
        self
    }

    /// Lets a device without strict floats run it, with the device's own arithmetic. The kernel
    /// then runs only on lanes of one model and one compiler, and its receipts say so.
    pub fn device_floats(mut self) -> Self {
        self.numerics.device_floats = true;
        self
    }

    /// Defines a macro for every form.
    pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.defines.insert(name.into(), value.to_string());
        self
    }

    pub(super) fn with_function(mut self, function: Function) -> Self {
        self.functions.insert(function.kind, function);
        self
    }

    fn refusal(&self, why: String) -> Error {
        Error::invalid(format!("`{}`: {why}", self.name))
    }

    /// Each form in the order in which a lane tries them: images, the latest architecture first,
    /// and then source.
    pub(crate) fn forms(&self) -> Result<Vec<Form>> {
        let (codes, mut images) = (self.codes()?, Vec::new());
        let defines: Vec<_> = self.defines.clone().into_iter().collect();
        for image in &self.images {
            let (entry, device_floats) = (self.entry.as_deref(), self.numerics.device_floats);
            let code = image.for_kernel(&self.name, entry, &defines, &codes, device_floats);
            images.extend(code.map_err(|why| self.refusal(why))?);
        }
        match (self.functions.is_empty(), images.is_empty() && codes.is_empty()) {
            (true, false) => {}
            (false, true) => {
                return self.functions.values().map(|it| self.function_form_of(it)).collect();
            }
            (true, true) => {
                return Err(self.refusal("the kernel has no source and no image".into()));
            }
            (false, false) => {
                let why = "a function takes no range, so it cannot be combined with kernel source \
                           or an image";
                return Err(self.refusal(why.into()));
            }
        }
        images.iter_mut().for_each(|image| image.needs.extend(&self.needs));
        images.sort_by_cached_key(|it| {
            (it.format, Reverse((it.architecture.len(), it.architecture.clone())))
        });
        let images = images.into_iter().map(|image| Form::Image(Arc::new(image)));
        Ok(images.chain(codes.into_iter().map(|code| Form::Source(Arc::new(code)))).collect())
    }

    fn function_form_of(&self, function: &Function) -> Result<Form> {
        let mut function = Function { needs: self.needs.clone(), ..function.clone() };
        if !self.defines.is_empty() {
            return Err(
                self.refusal("a function is compiled already, so it takes no defines".into())
            );
        }
        if function.kind.is_library() {
            function.entry.clone_from(self.entry.as_ref().unwrap_or(&self.name));
        }
        Ok(Form::Function(Arc::new(function)))
    }

    /// The forms that an image can be built from.
    pub(crate) fn source_forms(&self) -> Result<Vec<Form>> {
        Self { images: Vec::new(), ..self.clone() }.forms()
    }

    /// Each source, ready to build, the most specific first.
    fn codes(&self) -> Result<Vec<Code>> {
        let refuse = |why| Err(self.refusal(why));
        let entry = self.entry.as_ref().unwrap_or(&self.name);
        let breaks_line =
            |text: &str| text.contains(char::is_control) || text.trim_end().ends_with('\\');
        if self.numerics.tolerance.is_some_and(|tolerance| !tolerance.is_valid()) {
            return refuse(
                "a tolerance's `rel` is from 0 to below 1, and its `abs` finite and not negative"
                    .into(),
            );
        }
        for (name, value) in &self.defines {
            if !is_identifier(name) {
                return refuse(format!("the define {name:?} is not an identifier"));
            }
            if breaks_line(value) {
                return refuse(format!("the value of the define `{name}` must be one line"));
            }
        }
        let (mut codes, defines) = (Vec::new(), Vec::from_iter(self.defines.clone()));
        for (&language, Text { origin, text, file }) in &self.forms {
            let in_cpp_name = |c: char| c.is_ascii_alphanumeric() || "_:<>, *-".contains(c);
            let is_entry = match language {
                Language::Rust => true,
                Language::Cuda => !entry.is_empty() && entry.chars().all(in_cpp_name),
                Language::OpenCl | Language::Portable => is_identifier(entry),
            };
            if !is_entry {
                return refuse(format!("{entry:?} cannot be a function's name; give the `entry`"));
            }
            let reader = SourceReader::new(&self.include, &defines);
            let text = match file {
                _ if self.include.is_empty() || language == Language::Rust => text,
                Some(file) => &reader.file(file)?,
                None => &reader.text(origin, text)?,
            };
            if text.len() > LONGEST_SOURCE || text.contains('\0') {
                return refuse(format!(
                    "{origin} must be text, with no NUL and at most {LONGEST_SOURCE} bytes"
                ));
            }
            // Each header that was put in place starts with such a marker, and its name.
            let headers = text.split("#line 1 ").skip(1).filter_map(|it| it.split_once('\n'));
            for (file, text) in [(&**origin, &**text)].into_iter().chain(headers) {
                if let Some(why) = tercet_policies::lfs_pointer(text.as_bytes()) {
                    return refuse(format!("{file}: {why}"));
                }
            }
            let text = text.strip_prefix('\u{feff}').unwrap_or(text);
            let text = tercet_backends::without_false_continuations(text);
            codes.push(Code {
                language,
                entry: entry.clone(),
                origin: origin.clone(),
                text,
                defines: defines.clone(),
                needs: self.needs.clone(),
                fast: self.numerics.fast,
                device_floats: self.numerics.device_floats,
            });
        }
        Ok(codes)
    }
}
