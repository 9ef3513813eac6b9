//! All the forms of one kernel, and which of them a device takes.

use crate::compiles::User;
use crate::lack::Lack;
use crate::lane::{Lane, Program};
use crate::{Code, Image, Language, Need, Offer, Prebuilt};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tercet_core::{Failure, Limits};
use tercet_policies::ErrorKind;

/// One way to get a kernel onto a lane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Form {
    /// Load this.
    Image(Arc<Prebuilt>),
    /// Compile this.
    Source(Arc<Code>),
}

impl Form {
    /// Its key in a receipt: its language, or its format and architecture.
    pub fn name(&self) -> String {
        match self {
            Self::Image(it) => format!("{} {}", it.format, it.architecture).trim_end().into(),
            Self::Source(code) => code.language.to_string(),
        }
    }

    /// Identifies it in ballots and receipts.
    pub fn digest(&self) -> tercet_voter::Digest {
        match self {
            Self::Image(prebuilt) => prebuilt.digest(),
            Self::Source(code) => code.digest(),
        }
    }

    /// Those of `forms` that suit a device, in their order; or why none does.
    pub fn suiting(forms: &[Self], offer: &Offer) -> Result<Vec<Self>, Failure> {
        let (mut suiting, mut lacks) = (Vec::new(), Vec::new());
        for form in forms {
            match form.fit(offer) {
                Ok(()) => suiting.push(form.clone()),
                Err(lack) => lacks.push(lack),
            }
        }
        // A form that is meant for another backend explains the least.
        let is_foreign = |lack: &Lack| matches!(lack, Lack::Language(_) | Lack::Format(_));
        match lacks.into_iter().min_by_key(is_foreign) {
            Some(lack) if suiting.is_empty() => Err(lack.into()),
            _ => Ok(suiting),
        }
    }

    fn fit(&self, offer: &Offer) -> Result<(), Lack> {
        match self {
            Self::Image(prebuilt) => prebuilt.fit(&offer.capabilities),
            Self::Source(code) if !offer.languages.contains(&code.language) => {
                Err(Lack::Language(code.language))
            }
            Self::Source(code) => {
                offer.capabilities.check(&code.needs)?;
                offer.compiler.clone().map(drop).map_err(Lack::Compiler)
            }
        }
    }

    /// Whether it is a closure.
    pub fn is_closure(&self) -> bool {
        matches!(self, Self::Source(code) if code.language == Language::Rust)
    }

    fn load(&self, lane: &mut dyn Lane, id: &str) -> Result<Loaded, Failure> {
        let (mut image, needs) = match self {
            Self::Image(prebuilt) => (prebuilt.image.clone(), &prebuilt.needs),
            Self::Source(code) => (lane.programs().compile(code, User::Lane(id))?, &code.needs),
        };
        #[cfg(feature = "cuda")]
        if let Self::Image(prebuilt) = self
            && let Some(signature) = &mut image.signature
        {
            let variables = || crate::cuda::variables::of_image(prebuilt.format, &prebuilt.image);
            signature.variables.get_or_insert_with(variables);
        }
        image.cooperative = needs.iter().any(Need::is_cooperative);
        Loaded::new(lane, image)
    }
}

/// A kernel on a lane.
pub(crate) struct Loaded {
    pub image: Image,
    pub program: Program,
    pub limits: Limits,
}

impl Loaded {
    pub fn new(lane: &mut dyn Lane, image: Image) -> Result<Self, Failure> {
        let (program, limits) = lane.programs().load(&image)?;
        Ok(Self { image, program, limits })
    }

    /// The first of `forms` that the lane with this id turns out to support.
    pub fn first_of(lane: &mut dyn Lane, id: &str, forms: &[Form]) -> Result<Self, Failure> {
        let mut refusal = None;
        for form in forms {
            match form.load(lane, id) {
                Err(failure) if failure.kind == ErrorKind::Unsupported && !failure.fatal => {
                    refusal.get_or_insert(failure);
                }
                outcome => return outcome,
            }
        }
        Err(refusal.unwrap_or_else(|| Failure::invalid("the kernel has no form")))
    }
}
