//! The `[kernels]` table.

use super::syntax::{self, Document, Name, Value};
use crate::error::{Error, Result};
use crate::files::TextFile;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use tercet::dynamic::Literal;
use tercet::{Format, Language, Need, Tolerance};
use toml::Spanned;

/// The `[kernels]` table of a job file.
#[derive(Clone, Hash)]
pub struct Kernels {
    file: TextFile,
    by_name: BTreeMap<String, KernelSpec>,
}

/// One `[kernels.NAME]` table.
#[derive(Clone, Hash)]
pub struct KernelSpec {
    /// The job file, which the spans point into.
    pub file: TextFile,
    pub name: String,
    pub span: Range<usize>,
    pub entry: Option<String>,
    pub sources: Vec<(Language, Spanned<PathBuf>)>,
    pub include: Vec<Spanned<PathBuf>>,
    pub defines: Vec<(String, String)>,
    pub tolerance: Option<Tolerance>,
    pub fast_floats: bool,
    pub device_floats: bool,
    /// What `tercet build` made, or will make.
    pub image: Option<Spanned<PathBuf>>,
    /// Code that other tools made. `signature` and `processor` describe it.
    pub foreign: Vec<(Format, Spanned<PathBuf>)>,
    /// Libraries and models, by their keys. `signature` describes the libraries.
    pub functions: Vec<(&'static str, Spanned<PathBuf>)>,
    pub signature: Vec<String>,
    pub processor: Option<String>,
    pub needs: Vec<Need>,
}

impl Kernels {
    /// Reads only the kernels of a job file, so they can be built where its arrays are missing.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let file = TextFile::read(path.as_ref())?;
        Self::check(&file, &file.toml()?)
    }

    pub(super) fn check(file: &TextFile, document: &Document) -> Result<Self> {
        let specs = document.kernels.iter();
        let specs = specs.map(|(name, kernel)| Ok((name.to_string(), check(file, name, kernel)?)));
        Ok(Self { file: file.clone(), by_name: specs.collect::<Result<_>>()? })
    }

    /// The kernels' names, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &KernelSpec> {
        self.by_name.values()
    }

    pub(crate) fn get(&self, name: &str) -> Result<&KernelSpec> {
        self.by_name.get(name).ok_or_else(|| Error::lost(name))
    }

    /// An `invalid_input` error about the table as a whole.
    pub(crate) fn invalid(&self, message: &str) -> Error {
        self.file.invalid(0..0, message)
    }
}

fn check(file: &TextFile, name: &Name, kernel: &syntax::Kernel) -> Result<KernelSpec> {
    let tolerance = kernel.tolerance.as_ref().map(|given| tolerance(file, given)).transpose()?;
    let forms = [
        (Language::Portable, &kernel.portable),
        (Language::OpenCl, &kernel.opencl),
        (Language::Cuda, &kernel.cuda),
    ];
    let locate = |path: &Name| Spanned::new(path.span(), file.resolve(path.get_ref()));
    let sources: Vec<_> = forms
        .iter()
        .filter_map(|(language, path)| Some((*language, locate(path.as_ref()?))))
        .collect();
    let image = kernel.image.as_ref().map(locate);
    let foreign = foreign(file, kernel)?.map(|(format, path)| (format, locate(path)));
    let foreign: Vec<_> = foreign.collect();
    let need = |text: &Name| text.get_ref().parse().map_err(|why| file.invalid(text.span(), why));
    let functions: Vec<_> = kernel.functions().map(|(key, path)| (key, locate(path))).collect();
    if sources.is_empty() && image.is_none() && foreign.is_empty() && functions.is_empty() {
        let message = format!(
            "kernel `{name}` needs a file as `portable`, `opencl` or `cuda`, or an `image`, a `library` \
             or an `onnx` model"
        );
        return Err(file.invalid(name.span(), message));
    }
    let defines = kernel.defines.iter().map(|(name, value)| {
        let text = match value.get_ref() {
            Value::Text(text) => text.clone(),
            Value::Number(Literal::Float(number)) if !number.is_finite() => {
                return Err(file.invalid(
                    value.span(),
                    "C has no literal for infinity or NaN; give the define as a string",
                ));
            }
            Value::Number(number) => number.to_string(),
        };
        Ok((name.to_string(), text))
    });
    let entry = kernel.entry.as_ref().map(Name::to_string);
    Ok(KernelSpec {
        file: file.clone(),
        name: name.to_string(),
        span: name.span(),
        entry,
        sources,
        include: kernel.include.iter().map(locate).collect(),
        tolerance,
        fast_floats: kernel.float == syntax::Floats::Fast,
        device_floats: kernel.float == syntax::Floats::Device,
        defines: defines.collect::<Result<_, _>>()?,
        image,
        foreign,
        functions,
        signature: kernel.signature.clone().map(Spanned::into_inner).unwrap_or_default(),
        processor: kernel.processor.as_ref().map(Name::to_string),
        needs: kernel.needs.iter().map(need).collect::<Result<_, _>>()?,
    })
}

fn tolerance(file: &TextFile, given: &Spanned<syntax::Tolerance>) -> Result<Tolerance> {
    let tolerance = match *given.get_ref() {
        syntax::Tolerance { rel: None, abs: None, ulp } => ulp.map(Tolerance::Ulp),
        syntax::Tolerance { rel, abs, ulp: None } => {
            Some(Tolerance::Within { rel: rel.unwrap_or(0.0), abs: abs.unwrap_or(0.0) })
        }
        _ => None,
    };
    tolerance.filter(Tolerance::is_valid).ok_or_else(|| {
        let message = "a tolerance is `ulp`, or `rel` (from 0 to below 1) and `abs` (not negative)";
        file.invalid(given.span(), message)
    })
}

/// The images that other tools made. `signature` and `processor` are allowed only beside those.
fn foreign<'a>(
    file: &TextFile,
    kernel: &'a syntax::Kernel,
) -> Result<impl Iterator<Item = (Format, &'a Name)> + use<'a>> {
    let keys = [
        (Format::Cubin, &kernel.cubin),
        (Format::Ptx, &kernel.ptx),
        (Format::OpenClBinary, &kernel.opencl_binary),
        (Format::SpirV, &kernel.spirv),
        (Format::Native, &kernel.native),
    ];
    let given = keys.into_iter().filter_map(|(format, path)| Some((format, path.as_ref()?)));
    if let (Some(processor), None) = (&kernel.processor, &kernel.native) {
        return Err(file.invalid(processor.span(), "`processor` describes a `native` library"));
    }
    let libraries = kernel.functions().filter(|(key, _)| *key != "onnx");
    let mut unsigned = given.clone().map(|(format, path)| (format.name(), path)).chain(libraries);
    match (unsigned.next(), &kernel.signature) {
        (Some((format, path)), None) => Err(file
            .invalid(path.span(), format!("`{format}` needs a `signature`, since it carries none"))
            .with_help(r#"add one such as signature = ["const f32* x", "f32* y", "u32 n"]"#)),
        (None, Some(signature)) => Err(file.invalid(
            signature.span(),
            "source, `image` and `onnx` carry their own signature; only libraries and other \
             tools' images need one",
        )),
        _ => Ok(given),
    }
}
