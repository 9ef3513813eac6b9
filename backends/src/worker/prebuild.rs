//! Compiles a kernel for later use, in a process of its own like all foreign code.

use super::Worker;
use super::local_memory::may_leave_uncleared;
use super::probe::{crashed, listen};
use crate::link::Wakeups;
use crate::wire::{Response, WorkerMode};
use crate::{BACKENDS, Code, Form, Prebuilt, WorkerSpec};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

/// What to compile, and for what.
#[derive(Debug, Serialize, Deserialize)]
pub struct CompileRequest {
    pub(crate) backend: String,
    pub(crate) architecture: String,
    /// A worker on such a device, where one is present.
    pub(crate) present: Option<WorkerSpec>,
    pub(crate) code: Arc<Code>,
}

fn first_source(forms: &[Form], suits: impl Fn(&Code) -> bool) -> Option<Arc<Code>> {
    forms.iter().find_map(|form| match form {
        Form::Source(code) if suits(code) => Some(Arc::clone(code)),
        _ => None,
    })
}

impl CompileRequest {
    /// For a device that is present.
    pub fn for_device(forms: &[Form], spec: &WorkerSpec) -> Result<Self, Failure> {
        let offer = &spec.offer;
        let code = first_source(&Form::suiting(forms, offer)?, |_| true);
        Ok(Self {
            backend: spec.backend.clone(),
            architecture: offer.capabilities.architecture.clone(),
            present: Some(WorkerSpec { cache: Default::default(), ..spec.clone() }),
            code: code.ok_or_else(|| Failure::invalid("the kernel has no source to build"))?,
        })
    }

    /// For an architecture such as `sm_90`, `compute_80` or `x86-64-v3`.
    pub fn for_architecture(forms: &[Form], architecture: &str) -> Result<Self, Failure> {
        let mut backends = BACKENDS.iter().map(|it| (it.name(), it.languages_for(architecture)));
        let (backend, languages) = backends.find(|it| !it.1.is_empty()).ok_or_else(|| {
            Failure::invalid(format!(
                "`{architecture}` is no architecture such as `sm_90`, `compute_80`, `x86-64-v3` \
                 or `aarch64`"
            ))
        })?;
        let code =
            first_source(forms, |code| languages.contains(&code.language)).ok_or_else(|| {
                let names: Vec<_> =
                    languages.iter().map(|language| format!("`{language}`")).collect();
                Failure::unsupported(format!("it takes only {} source", names.join(" or ")))
            })?;
        Ok(Self { backend: backend.into(), architecture: architecture.into(), present: None, code })
    }

    /// The source that it compiles.
    pub fn code(&self) -> &Arc<Code> {
        &self.code
    }

    /// Compiles, and waits at most `limit` for that.
    pub fn carry_out(self, limit: Duration) -> Result<Prebuilt, Failure> {
        let wakeups = Wakeups::new().map_err(|cause| Failure::resources(cause.to_string()))?;
        let (mut worker, mut links) =
            Worker::start_errand(&WorkerMode::Prebuild(Box::new(self)), &wakeups)?;
        let deadline = Instant::now() + limit;
        let heard =
            links.first_mut().and_then(|link| listen(&mut worker, link, &wakeups, deadline));
        worker.reap();
        match heard {
            Some(Ok(Response::Prebuilt(built))) => *built,
            Some(Err(failure)) if failure.is_host_limit() => Err(failure),
            Some(other) => {
                let message = crashed("the compiler crashed", other);
                Err(Failure::new(ErrorKind::WorkerLost, Blame::Unknown, message))
            }
            None => {
                let message = format!("the compiler took more than {limit:?}");
                Err(Failure::new(ErrorKind::Timeout, Blame::Unknown, message))
            }
        }
    }

    /// A driver must compile under the settings that it will later run with.
    pub(super) fn environment(&self) -> Vec<(&'static str, String)> {
        let present = crate::backend(&self.backend).ok().zip(self.present.as_ref());
        present.map(|(backend, spec)| backend.environment(spec)).unwrap_or_default()
    }

    /// The worker's side of [`carry_out`](Self::carry_out).
    pub(super) fn compile(&self) -> Result<Prebuilt, Failure> {
        let (format, mut image) = crate::backend(&self.backend)?.prebuild(self)?;
        image.uncleared_local = may_leave_uncleared(&Form::Source(Arc::clone(&self.code)));
        let named = format.architecture_of(&image.bytes).map_err(Failure::build)?;
        // A compiler may settle for an older GPU than it was asked for, and its output says so.
        let architecture = match format {
            crate::Format::Cubin | crate::Format::Ptx => named,
            _ => self.architecture.clone(),
        };
        Ok(Prebuilt { format, architecture, needs: self.code.needs.clone(), image })
    }
}
