//! `tercet build`.

use crate::job::warn_of_misspelt_tables;
use crate::options::Options;
use crate::output::Output;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;
use tercet::Format;
use tercet_job::{BuildTarget, BuiltImage, Kernels, Result, build_images};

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
struct Document {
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

pub fn execute(args: &Args, options: &Options) -> Result<Output> {
    let (kernels, policy) = (Kernels::load(&args.job)?, options.load_policy()?);
    warn_of_misspelt_tables(&policy, &kernels);
    let runtime;
    let target = if args.arch.is_empty() {
        runtime = options.runtime(policy).open()?;
        BuildTarget::Devices(&runtime)
    } else {
        BuildTarget::Architectures(&args.arch, &policy)
    };
    let built = build_images(&kernels, target, args.out.as_deref())?;

    let (mut document, mut text) = (Document { ok: true, kernels: BTreeMap::new() }, String::new());
    for (name, BuiltImage { path, image, skipped, .. }) in built {
        let file = path.display().to_string();
        text += &format!("{name}: {file}\n");
        image.targets().for_each(|(format, on)| text += &format!("  {format} for {on}\n"));
        skipped.iter().for_each(|why| text += &format!("  none for {why}\n"));
        let code = image.targets().map(|(format, on)| Target { format, architecture: on.into() });
        document.kernels.insert(name, Built { file, code: code.collect(), skipped });
    }
    Ok(Output::new(&document, text))
}
