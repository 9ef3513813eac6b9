//! A compiled kernel.

use serde::{Deserialize, Serialize};
use tercet_core::{Failure, Signature};
use tercet_lang::launch::LaunchInfo;

/// A compiled kernel. A fresh worker on the same device can load it without a compiler.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// The symbol to launch.
    pub symbol: String,
    /// The parameters, as the compiler laid them out. `None` for a closure.
    pub signature: Option<Signature>,
    /// The code could write through a `const` parameter, by a cast for instance.
    pub may_discard_const: bool,
    /// The image was prebuilt from source whose work-group memory Tercet does not clear.
    pub uncleared_local: bool,
    /// All work-groups of a launch must run at once.
    pub cooperative: bool,
    /// What a translation from the portable language needs at each launch.
    pub launch: LaunchInfo,
    /// Machine code in the backend's own format.
    pub bytes: Vec<u8>,
}

impl Image {
    pub(crate) fn lacks_its_symbol(&self) -> Failure {
        let symbol = &self.symbol;
        Failure::invalid(format!("the image has no kernel `{symbol}`; give its symbol as `entry`"))
    }

    /// Checks the signature, which a user may have declared, against what a driver tells: the
    /// number of parameters, and why the one at some position cannot be of some kind.
    #[cfg(any(feature = "cuda", feature = "opencl"))]
    pub(crate) fn confirm_signature(
        &self,
        has_local_params: bool,
        count: usize,
        objection: impl Fn(usize, tercet_core::ParamKind) -> Option<String>,
    ) -> Result<(), Failure> {
        use tercet_core::ParamKind;
        let params = self.signature.as_ref().map_or(&[][..], |signature| &signature.params);
        let is_passed = |kind: &ParamKind| has_local_params || *kind != ParamKind::Local;
        let params: Vec<_> = params.iter().map(|param| param.kind).filter(is_passed).collect();
        let count = count.saturating_sub(self.check_parameters());
        let problem = match params.len() {
            declared if declared != count => {
                Some(format!("it has {count} parameters, not {declared}"))
            }
            _ => params.iter().enumerate().find_map(|(at, kind)| {
                let is = objection(at, *kind)?;
                Some(format!("parameter {} is {is}, not {kind}", at + 1))
            }),
        };
        let refusal = |problem| format!("the signature does not fit the image: {problem}");
        problem.map_or(Ok(()), |problem| Err(Failure::invalid(refusal(problem))))
    }
}
