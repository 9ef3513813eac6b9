//! `tercet build`.

use crate::draft::Draft;
use crate::execution::build::{locate, source};
use crate::job::{self, Job};
use crate::options::Options;
use crate::output::Output;
use crate::problem::Problem;
use crate::text_file::TextFile;
use crate::unused_tables::warn_of_near_misses;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use tercet::{Format, Image, Prebuild};

#[derive(clap::Args)]
pub struct Args {
    /// The job file whose kernels are built
    job: PathBuf,
    /// Build for sm_90, compute_80, x86-64-v3 or the like, and not for the devices here
    #[arg(long, value_name = "ARCH", value_delimiter = ',')]
    arch: Vec<String>,
    /// Write NAME.image here [default: each kernel's `image`, or else beside the job]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    kernels: BTreeMap<String, Built>,
}

#[derive(Serialize)]
struct Built {
    file: String,
    code: Vec<Target>,
    skipped: Vec<String>,
}

#[derive(Serialize)]
struct Target {
    format: Format,
    architecture: String,
}

pub fn execute(args: &Args, options: &Options) -> Result<Output, Problem> {
    let ((file, kernels), policy) = (Job::load_kernels(&args.job)?, options.load_policy()?);
    warn_of_near_misses(&policy, &kernels);
    let runtime =
        args.arch.is_empty().then(|| options.runtime(policy.clone()).open()).transpose()?;
    let mut built = BTreeMap::new();
    for (name, kernel) in kernels.iter().filter(|(_, kernel)| !kernel.files.is_empty()) {
        let path = destination(args, &file, name, kernel)?;
        if built.values().any(|(other, _)| *other == path) {
            return Err(file.invalid(kernel.span.clone(), "another kernel has the same `image`"));
        }
        let source = source(&file, name, kernel)?;
        let made = match &runtime {
            Some(runtime) => runtime.prebuild(&source),
            None => Image::build(&source, &args.arch, &policy)
                .map(|image| Prebuild { image, skipped: Vec::new() }),
        };
        built.insert(name, (path, made.map_err(|error| locate(error, &file, kernel))?));
    }
    if built.is_empty() {
        return Err(file.invalid(0..0, "no kernel of the job has source to build"));
    }

    let (mut report, mut text) = (Report { ok: true, kernels: BTreeMap::new() }, String::new());
    for (name, (path, Prebuild { image, skipped })) in built {
        let file = path.display().to_string();
        replace(&path, &image.to_bytes())
            .map_err(|error| Problem::host(format!("cannot write {file}: {error}")))?;
        text += &format!("{name}: {file}\n");
        image.targets().for_each(|(format, on)| text += &format!("  {format} for {on}\n"));
        skipped.iter().for_each(|why| text += &format!("  none for {why}\n"));
        let code = image.targets().map(|(format, on)| Target { format, architecture: on.into() });
        report.kernels.insert(name.clone(), Built { file, code: code.collect(), skipped });
    }
    Ok(Output::new(&report, text))
}

/// Where a kernel's image goes. A file that is there already must be an image.
fn destination(
    args: &Args,
    job: &TextFile,
    name: &str,
    kernel: &job::Kernel,
) -> Result<PathBuf, Problem> {
    let refuse = |why: String| Err(job.invalid(kernel.span.clone(), why));
    let path = match (&args.out, &kernel.image) {
        (None, Some(named)) => named.get_ref().clone(),
        _ if name.contains('/') => return refuse(format!("`{name}` cannot be a file's name")),
        (Some(folder), _) => folder.join(format!("{name}.image")),
        (None, None) => job.beside(&format!("{name}.image")),
    };
    let mut start = [0; Image::MAGIC.len()];
    let is_image = path.is_file()
        && File::open(&path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == Image::MAGIC.as_bytes();
    if path.exists() && !is_image {
        return refuse(format!("{} is not an image, so it is not replaced", path.display()));
    }
    Ok(path)
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().into_iter().try_for_each(fs::create_dir_all)?;
    Draft::over(path)?.publish_durably(bytes)
}
