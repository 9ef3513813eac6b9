//! Compiles a job's kernels into image files, so that their target needs no compiler.

use crate::error::{Error, Result};
use crate::execution::kernel;
use crate::files::AtomicFile;
use crate::job_file::{KernelSpec, Kernels};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use tercet::{Image, Policy, Prebuild, Runtime};

/// What to compile for.
#[derive(Clone, Copy, Debug)]
pub enum BuildTarget<'a> {
    /// The devices of this runtime.
    Devices(&'a Runtime),
    /// Architectures such as `sm_90` or `x86-64-v3`, as for [`Image::build`].
    Architectures(&'a [String], &'a Policy),
}

/// An image that [`build_images`] wrote.
#[derive(Debug)]
#[non_exhaustive]
pub struct BuiltImage {
    /// Where the image was written.
    pub path: PathBuf,
    /// The compiled code.
    pub image: Image,
    /// The devices that got no code, each with the reason.
    pub skipped: Vec<String>,
}

/// Compiles each kernel that has source, and writes the images once all have compiled.
///
/// An image goes to `folder`, or else to its kernel's `image`, or else beside the job file.
pub fn build_images(
    kernels: &Kernels,
    target: BuildTarget<'_>,
    folder: Option<&Path>,
) -> Result<BTreeMap<String, BuiltImage>> {
    let mut built = BTreeMap::<_, BuiltImage>::new();
    for spec in kernels.iter().filter(|spec| !spec.sources.is_empty()) {
        let path = destination(spec, folder)?;
        if built.values().any(|other| other.path == path) {
            let message = "another kernel has the same `image`";
            return Err(spec.file.invalid(spec.span.clone(), message));
        }
        let source = kernel::source(spec)?;
        let compiled = match target {
            BuildTarget::Devices(runtime) => runtime.prebuild(&source),
            BuildTarget::Architectures(names, policy) => Image::build(&source, names, policy)
                .map(|image| Prebuild { image, skipped: Vec::new() }),
        };
        let Prebuild { image, skipped } = compiled.map_err(|error| kernel::locate(error, spec))?;
        built.insert(spec.name.clone(), BuiltImage { path, image, skipped });
    }
    if built.is_empty() {
        return Err(kernels.invalid("no kernel of the job has source to build"));
    }
    for BuiltImage { path, image, .. } in built.values() {
        replace(path, &image.to_bytes()).map_err(|error| Error::cannot_write(path, error))?;
    }
    Ok(built)
}

/// Where a kernel's image goes. A file that is there already must be an image.
fn destination(spec: &KernelSpec, folder: Option<&Path>) -> Result<PathBuf> {
    let name = &spec.name;
    let refuse = |why: String| Err(spec.file.invalid(spec.span.clone(), why));
    let path = match (folder, &spec.image) {
        (None, Some(named)) => named.get_ref().clone(),
        _ if name.contains('/') => return refuse(format!("`{name}` cannot be a file's name")),
        (Some(folder), _) => folder.join(format!("{name}.image")),
        (None, None) => spec.file.resolve(&format!("{name}.image")),
    };
    if path.exists() && !is_image(&path) {
        return refuse(format!("{} is not an image, so it is not replaced", path.display()));
    }
    Ok(path)
}

fn is_image(path: &Path) -> bool {
    let mut start = [0; Image::MAGIC.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == Image::MAGIC.as_bytes()
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().into_iter().try_for_each(fs::create_dir_all)?;
    AtomicFile::replacing_anything(path)?.publish_durably(bytes)
}
