//! Makes images from source.

use super::image::{Image, Part};
use super::runtime::Runtime;
use super::source::Source;
use crate::error::{Error, Result};
use std::collections::BTreeSet;
use std::time::Duration;
use tercet_core::{Failure, Share};
use tercet_policies::{Blame, ErrorKind, Policy};
use tercet_worker::CompileRequest;

/// A kernel that is built for the devices present.
#[derive(Clone, Debug)]
pub struct Prebuild {
    /// Code for each device and backend that can run it.
    pub image: Image,
    /// Why each of the others cannot.
    pub skipped: Vec<String>,
}

fn part(request: CompileRequest, limit: Duration) -> Result<Part, Failure> {
    let code = request.code().clone();
    Ok(Part::compiled(tercet_worker::prebuild(request, limit)?, &code))
}

impl Image {
    /// Builds a kernel's source for named architectures, with no such device present: `sm_90`
    /// gives a cubin, `compute_80` PTX, and `x86-64-v3` or `aarch64` a native library. Each may
    /// take the policy's `[deadline] build`.
    pub fn build(
        source: &Source,
        architectures: &[impl AsRef<str>],
        policy: &Policy,
    ) -> Result<Self> {
        if architectures.is_empty() {
            return Err(Error::invalid("an image needs at least one architecture"));
        }
        policy.validate_for(tercet_backends::known_backend_names())?;
        let (forms, limit) =
            (source.source_forms()?, policy.rules_for(&source.name).deadline.build);
        let build = |architecture: &str| {
            let built = CompileRequest::for_architecture(&forms, architecture)
                .and_then(|it| part(it, limit));
            built.map_err(|failure| match failure.kind {
                ErrorKind::Unsupported => Failure::unsupported(format!(
                    "`{}` cannot be built for `{architecture}`: {failure}",
                    source.name
                )),
                _ => failure,
            })
        };
        let parts = architectures.iter().map(AsRef::as_ref).map(build);
        Ok(Image::of_parts(&source.name, parts.collect::<Result<_, _>>()?))
    }
}

impl Runtime {
    /// Builds a kernel's source for every device here, through each backend that can run it.
    pub fn prebuild(&self, source: &Source) -> Result<Prebuild> {
        let (layout, forms) = (&self.0.shared.layout(), source.source_forms()?);
        let limit = self.policy().rules_for(&source.name).deadline.build;
        let (mut parts, mut skipped, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        for lane in layout.topology.lanes.iter().filter(|lane| lane.share == Share::Whole) {
            let Some(spec) = layout.workers.get(lane.worker.0 as usize) else { continue };
            if lane.host != 0 {
                let why = "it is on another host; build there, or name its architecture";
                skipped.push(layout.topology.refusal(lane, why));
                continue;
            }
            let device = &spec.offer.capabilities;
            if device.images.is_empty() || !seen.insert(&device.architecture) {
                continue;
            }
            match CompileRequest::for_device(&forms, spec).and_then(|it| part(it, limit)) {
                Ok(part) => parts.push(part),
                Err(failure) if failure.kind == ErrorKind::Unsupported => {
                    skipped.push(layout.topology.refusal(lane, &failure.message));
                }
                Err(failure) => return Err(failure.into()),
            }
        }
        if parts.is_empty() {
            skipped.extend(Some(layout.topology.exclusions.clone()).filter(|it| !it.is_empty()));
            let reasons: String = skipped.iter().map(|reason| format!("\n- {reason}")).collect();
            let message = format!("`{}` can be built for no device here{reasons}", source.name);
            return Err(Error::of(ErrorKind::Unsupported, Blame::Caller, message));
        }
        Ok(Prebuild { image: Image::of_parts(&source.name, parts), skipped })
    }
}
