//! Why a device cannot run a kernel. Backends give the facts, and this file words the message.
//! Each message calls the device "it", since the scheduler puts the device's name first.

use super::address_space::AddressSpace;
use super::format::Format;
use super::language::Language;
use super::need::{Feature, Need};
use tercet_core::Failure;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Unsupported {
    /// The device has no compiler, for this reason.
    Compiler(String),
    /// The kernel's source is in a language of other backends.
    Language(Language),
    /// The kernel's image is in a format that the device does not load.
    Format(Format),
    /// The function takes pointers to another memory than the device's lanes give, if they give any.
    Function(AddressSpace),
    /// The image was built for another architecture.
    Fit { format: Format, built_for: String, device: String },
    /// The driver would not load the code, for this reason.
    Refused(String),
    /// The kernel declares a need. The device `has` a lesser version or guarantee, or nothing.
    Needed { need: Need, has: Option<String> },
    /// The source uses a feature, at the place or in the compiler's words that `evidence` gives.
    Used { feature: Feature, evidence: String },
    /// The kernel has a parameter, at this place, of a sort that cannot be passed.
    Parameter { sort: &'static str, place: String },
    /// The device `lacks` a part of strict floats, and `evidence` says why the kernel may use it.
    #[cfg(feature = "opencl")]
    StrictFloats { lacks: &'static str, evidence: String },
}

const ANOTHER_DEVICE: &str = "use a device or backend that has it (`tercet devices` lists them)";
const BUILD: &str = "give an image that `tercet build` made for this device";

impl From<Unsupported> for Failure {
    fn from(reason: Unsupported) -> Self {
        let rebuild = || format!("{BUILD}, or the kernel's source");
        let (what, remedy) = match reason {
            Unsupported::Compiler(why) => (format!("it has no compiler ({why})"), BUILD.into()),
            Unsupported::Language(language) => (
                format!("it cannot run `{language}` source"),
                match language {
                    Language::Portable => "use another backend".into(),
                    _ => format!("use the `{language}` backend, or add a `portable` form"),
                },
            ),
            Unsupported::Function(AddressSpace::Host) => (
                "it cannot call functions that work on the host's memory".into(),
                "use the `native` backend".into(),
            ),
            Unsupported::Function(AddressSpace::Cuda) => (
                "it cannot call functions that work on a GPU's memory".into(),
                "use the `cuda` backend".into(),
            ),
            Unsupported::Format(format) => {
                (format!("it cannot load {}", format.described()), rebuild())
            }
            Unsupported::Fit { format, built_for, device } => (
                format!("it is `{device}`, and the `{format}` image is for `{built_for}`"),
                rebuild(),
            ),
            Unsupported::Refused(why) => {
                (format!("it refuses the kernel's code ({why})"), rebuild())
            }
            Unsupported::Needed { need, has } => {
                let has = has.map(|has| format!(", and has only `{has}`")).unwrap_or_default();
                (format!("it lacks `{need}`, which the kernel needs{has}"), ANOTHER_DEVICE.into())
            }
            Unsupported::Used { feature, evidence } => (
                format!("it lacks {feature}, which the kernel uses ({})", evidence.trim()),
                format!("{ANOTHER_DEVICE}, or write the kernel without that feature"),
            ),
            Unsupported::Parameter { sort, place } => (
                format!("it cannot pass {sort} ({place})"),
                "pass the data in a `__global` buffer".into(),
            ),
            #[cfg(feature = "opencl")]
            Unsupported::StrictFloats { lacks, evidence } => (
                format!("it lacks {lacks}, which the kernel may need ({evidence})"),
                "use another device, or accept this one's arithmetic with `float = \"device\"` \
                 (`device_floats` in Rust, C and Python)"
                    .into(),
            ),
        };
        Self::unsupported(format!("{what}; {remedy}"))
    }
}
