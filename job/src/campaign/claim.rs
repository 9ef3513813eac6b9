//! The claim file.

use crate::duration::parse_duration;
use crate::error::Result;
use crate::files::TextFile;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::Path;
use tercet::campaign::{Claim, Mix};
use tercet::inject::Fault;
use toml::Spanned;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    coverage: Spanned<f64>,
    confidence: Spanned<f64>,
    availability: Option<Spanned<f64>>,
    time_limit: Option<Spanned<String>>,
    mix: Option<Spanned<String>>,
    faults: Option<Spanned<BTreeMap<Spanned<String>, u32>>>,
}

/// Reads what a campaign is to show, and the faults to draw from, as
/// `docs/reference/campaigns.md` describes.
pub fn load_claim(path: impl AsRef<Path>) -> Result<(Claim, Mix)> {
    let file = TextFile::read(path.as_ref())?;
    let Document { coverage, confidence, availability, time_limit, mix, faults } = file.toml()?;
    let time_limit = time_limit
        .map(|text| parse_duration(text.get_ref()).map_err(|why| file.invalid(text.span(), why)))
        .transpose()?;
    let mut claim = Claim {
        coverage: *coverage.get_ref(),
        confidence: *confidence.get_ref(),
        time_limit,
        availability: None,
    };
    // The confidence is checked first beside a valid coverage, to tell which key an error is about.
    let confidence_alone = Claim { coverage: 0.5, ..claim };
    confidence_alone.trials().map_err(|why| file.invalid(confidence.span(), why))?;
    claim.trials().map_err(|why| file.invalid(coverage.span(), why))?;
    if let Some(availability) = availability {
        claim.availability = Some(*availability.get_ref());
        claim.trials().map_err(|why| file.invalid(availability.span(), why))?;
    }

    let weighted = |(text, &weight): (&Spanned<String>, _)| {
        let fault = text.get_ref().parse::<Fault>();
        fault.map(|fault| (fault, weight)).map_err(|why| file.invalid(text.span(), why))
    };
    let mix = match (mix, faults) {
        (None, None) => Mix::default(),
        (Some(name), None) => {
            Mix::named(name.get_ref()).map_err(|why| file.invalid(name.span(), why))?
        }
        (None, Some(faults)) => {
            let weighted: Vec<_> =
                faults.get_ref().iter().map(weighted).collect::<Result<_, _>>()?;
            Mix::new(weighted).map_err(|why| file.invalid(faults.span(), why))?
        }
        (Some(name), Some(_)) => {
            return Err(file.invalid(name.span(), "give `mix` or `[faults]`, not both"));
        }
    };
    Ok((claim, mix))
}
