//! Kernels that come compiled, so that their target needs no compiler.

mod declared;
mod file;
mod part;

pub(super) use declared::{is_identifier, param};
pub(super) use part::Part;

use crate::error::{Error, Result};
use part::Provenance;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;
use tercet_backends::{Code, Format, Prebuilt};

/// The most bytes in an image's file.
const LONGEST: usize = 64 << 20;

/// One kernel, compiled for one or more architectures. [`Source::image`](crate::Source::image)
/// makes it a form of a kernel.
///
/// An image is code that will be run, in a worker process. Its checksum detects damage, not
/// tampering.
#[derive(Clone, Debug)]
pub struct Image {
    /// What messages call it.
    origin: String,
    parts: Vec<Part>,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        // Opening a pipe would wait for a writer.
        if !path.metadata()?.is_file() {
            return Err(std::io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(LONGEST as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    read().map_err(|cause| {
        Error::invalid(format!("cannot read {}: {cause}", path.display())).with_source(cause)
    })
}

impl Image {
    /// What every image's file starts with.
    pub const MAGIC: &str = file::MAGIC;

    /// Reads a file that `tercet build` wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::checked(path.display().to_string(), &read(path)?, file::decode)
    }

    /// The same from memory, as with `include_bytes!`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::checked("the image".into(), bytes, file::decode)
    }

    /// The contents of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        file::encode(&self.parts)
    }

    /// What another tool compiled. Such code does not carry its signature, so each parameter is
    /// declared: `const f32* x`, `f32x4* y`, `u32 n`, `struct16 p` or `local tile`.
    pub fn foreign(format: Format, bytes: &[u8], signature: &[impl AsRef<str>]) -> Result<Self> {
        Self::checked("the image".into(), bytes, |bytes| declared::part(format, bytes, signature))
    }

    /// [`foreign`](Self::foreign), from a file.
    pub fn load_foreign(
        format: Format,
        path: impl AsRef<Path>,
        signature: &[impl AsRef<str>],
    ) -> Result<Self> {
        let (path, part) = (path.as_ref(), |bytes: &[u8]| declared::part(format, bytes, signature));
        Self::checked(path.display().to_string(), &read(path)?, part)
    }

    /// Says that a foreign native library uses the instructions of a later architecture, such as
    /// `x86-64-v3`, which the library itself does not tell.
    pub fn for_processor(mut self, architecture: &str) -> Result<Self> {
        for Part { prebuilt, made_from } in &mut self.parts {
            if made_from.is_some() || !prebuilt.raise_architecture(architecture) {
                return Err(Error::invalid(format!(
                    "{} cannot be marked as built for `{architecture}`: it must be a native \
                     library from another tool, for that architecture or an earlier one of its \
                     family",
                    self.origin
                )));
            }
        }
        Ok(self)
    }

    /// The format and the architecture of each piece of code in it.
    pub fn targets(&self) -> impl Iterator<Item = (Format, &str)> {
        self.parts.iter().map(|part| (part.prebuilt.format, &*part.prebuilt.architecture))
    }

    /// The image of the kernel with this name. Of parts for one architecture, the first is kept.
    pub(super) fn of_parts(name: &str, mut parts: Vec<Part>) -> Self {
        let mut seen = BTreeSet::new();
        parts
            .retain(|part| seen.insert((part.prebuilt.format, part.prebuilt.architecture.clone())));
        Self { origin: format!("the image of `{name}`"), parts }
    }

    fn checked(
        origin: String,
        bytes: &[u8],
        parts: impl FnOnce(&[u8]) -> Result<Vec<Part>, String>,
    ) -> Result<Self> {
        let parts = match bytes.len() {
            _ if let Some(why) = tercet_policies::lfs_pointer(bytes) => Err(why.into()),
            ..=LONGEST => parts(bytes),
            _ => Err(format!("an image has at most {} MiB", LONGEST >> 20)),
        };
        let parts = parts.map_err(|why| Error::invalid(format!("{origin}: {why}")))?;
        Ok(Self { origin, parts })
    }

    /// Its code, for the kernel `name` that has these `codes` and settings. A lane would take the
    /// image and ignore them, so they must be what it was built from.
    pub(crate) fn for_kernel(
        &self,
        name: &str,
        entry: Option<&str>,
        defines: &[(String, String)],
        codes: &[Code],
        device_floats: bool,
    ) -> Result<Vec<Prebuilt>, String> {
        let one = |Part { mut prebuilt, made_from }| {
            let Some(made_from): Option<Provenance> = made_from else {
                if prebuilt.image.symbol.is_empty() {
                    prebuilt.image.symbol = entry.unwrap_or(name).into();
                }
                prebuilt.needs_strict_floats = !device_floats;
                return Ok(prebuilt);
            };
            if made_from.device_floats && !device_floats {
                return Err(format!(
                    "{} was built with `float = \"device\"`, so the kernel must set that option \
                     too",
                    self.origin
                ));
            }
            let source = codes.iter().find(|code| code.language == made_from.language);
            let differs = match source.map(Provenance::of) {
                Some(now) if now.text != made_from.text => "from other source",
                Some(now) if now.entry != made_from.entry => "for another entry point",
                Some(now) if now.fast != made_from.fast => "with other float settings",
                None if entry.is_some_and(|it| it != made_from.entry) => "for another entry point",
                now if (now.is_some() || !defines.is_empty()) && defines != made_from.defines => {
                    "with other defines"
                }
                _ => return Ok(prebuilt),
            };
            Err(format!("{} was built {differs}; build it again", self.origin))
        };
        self.parts.iter().cloned().map(one).collect()
    }
}
