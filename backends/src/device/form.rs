//! All the forms of one kernel, and which of them a device takes.

use super::Offer;
use crate::capability::Unsupported;
use crate::{Code, Function, FunctionFile, Language, Prebuilt};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tercet_core::Failure;

/// One way to get a kernel onto a lane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Form {
    /// Load this.
    Image(Arc<Prebuilt>),
    /// Compile this.
    Source(Arc<Code>),
    /// Call this.
    Function(Arc<Function>),
}

impl Form {
    /// Its key in a receipt: its language, or its format and architecture.
    pub fn name(&self) -> String {
        match self {
            Self::Image(it) => format!("{} {}", it.format, it.architecture).trim_end().into(),
            Self::Source(code) => code.language.to_string(),
            Self::Function(function) => function.kind.to_string(),
        }
    }

    /// Identifies it in ballots and receipts.
    pub fn digest(&self) -> tercet_voter::Digest {
        match self {
            Self::Image(prebuilt) => prebuilt.digest(),
            Self::Source(code) => code.digest(),
            Self::Function(function) => function.digest(),
        }
    }

    /// Those of `forms` that suit a device, in their order; or why none does.
    pub fn suiting(forms: &[Self], offer: &Offer) -> Result<Vec<Self>, Failure> {
        let (mut suiting, mut reasons) = (Vec::new(), Vec::new());
        for form in forms {
            match form.fit(offer) {
                Ok(()) => suiting.push(form.clone()),
                Err(reason) => reasons.push(reason),
            }
        }
        // A form that is meant for another backend explains the least.
        let is_for_others = |reason: &Unsupported| {
            matches!(
                reason,
                Unsupported::Language(_) | Unsupported::Format(_) | Unsupported::Function(_)
            )
        };
        match reasons.into_iter().min_by_key(is_for_others) {
            Some(reason) if suiting.is_empty() => Err(reason.into()),
            _ => Ok(suiting),
        }
    }

    fn fit(&self, offer: &Offer) -> Result<(), Unsupported> {
        match self {
            Self::Image(prebuilt) => prebuilt.fit(&offer.capabilities),
            Self::Function(function) => match function.kind.address_space() {
                space if offer.capabilities.functions == Some(space) => {
                    offer.capabilities.check(&function.needs)
                }
                space => Err(Unsupported::Function(space)),
            },
            Self::Source(code) if !offer.languages.contains(&code.language) => {
                Err(Unsupported::Language(code.language))
            }
            Self::Source(code) => {
                offer.capabilities.check(&code.needs)?;
                offer.compiler.clone().map(drop).map_err(Unsupported::Compiler)
            }
        }
    }

    /// The files that it brings, which travel after it.
    pub fn files(&self) -> &[FunctionFile] {
        match self {
            Self::Function(function) => &function.files,
            _ => &[],
        }
    }

    /// Whether it is a closure.
    pub fn is_closure(&self) -> bool {
        matches!(self, Self::Source(code) if code.language == Language::Rust)
    }
}
