//! The request to compile a kernel for later use.

use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tercet_backends::{Code, Form, WorkerSpec, backends};
use tercet_core::Failure;

/// What [`prebuild`](crate::prebuild) is to compile, and for which architecture.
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
        let mut all = backends().map(|it| (it.name(), it.languages_for(architecture)));
        let (backend, languages) = all.find(|it| !it.1.is_empty()).ok_or_else(|| {
            Failure::invalid(format!(
                "`{architecture}` is not an architecture such as `sm_90`, `compute_80`, \
                 `x86-64-v3` or `aarch64`"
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
}
