//! The `[kernels]` table.

use super::syntax::{self, Literal, Name};
use crate::problem::Problem;
use crate::text_file::TextFile;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use tercet::{Language, Tolerance};
use toml::Spanned;

pub struct Kernel {
    pub span: Range<usize>,
    pub entry: Option<String>,
    pub files: Vec<(Language, Spanned<PathBuf>)>,
    pub defines: Vec<(String, String)>,
    pub tolerance: Option<Tolerance>,
}

pub fn check(
    file: &TextFile,
    kernels: &BTreeMap<Name, syntax::Kernel>,
) -> Result<BTreeMap<String, Kernel>, Problem> {
    kernels.iter().map(|(name, kernel)| Ok((name.to_string(), one(file, name, kernel)?))).collect()
}

fn one(file: &TextFile, name: &Name, kernel: &syntax::Kernel) -> Result<Kernel, Problem> {
    let tolerance = kernel.tolerance.as_ref().map(|given| tolerance(file, given)).transpose()?;
    let forms = [
        (Language::Portable, &kernel.portable),
        (Language::OpenCl, &kernel.opencl),
        (Language::Cuda, &kernel.cuda),
    ];
    let locate = |path: &Name| Spanned::new(path.span(), file.beside(path.get_ref()));
    let files: Vec<_> = forms
        .iter()
        .filter_map(|(language, path)| Some((*language, locate(path.as_ref()?))))
        .collect();
    if files.is_empty() {
        let message = format!("kernel `{name}` needs a file as `portable`, `opencl` or `cuda`");
        return Err(file.invalid(name.span(), message));
    }
    let defines = kernel.defines.iter().map(|(name, value)| {
        let text = match value.get_ref() {
            Literal::Text(text) => text.clone(),
            Literal::Bool(flag) => u8::from(*flag).to_string(),
            Literal::Float(number) if !number.is_finite() => {
                return Err(file.invalid(value.span(), "C has no such number; give it as a string"));
            }
            number => number.to_string(),
        };
        Ok((name.to_string(), text))
    });
    let entry = kernel.entry.as_ref().map(Name::to_string);
    Ok(Kernel {
        span: name.span(),
        entry,
        files,
        tolerance,
        defines: defines.collect::<Result<_, _>>()?,
    })
}

fn tolerance(file: &TextFile, given: &Spanned<syntax::Tolerance>) -> Result<Tolerance, Problem> {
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
