//! The three things that every error says: what failed, who is to blame, what state is left.

/// Declares an enum whose variants have one fixed name in files, JSON and messages.
#[macro_export]
#[doc(hidden)]
macro_rules! named_enum {
    ($(#[$meta:meta])* pub enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(::serde::Serialize, ::serde::Deserialize)]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            /// Every variant, in order.
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            /// The name used in files, JSON and messages.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }

            /// The variant with that name.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.name() == name)
            }
        }

        impl ::core::fmt::Display for $name {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

named_enum! {
    /// What failed.
    pub enum ErrorKind {
        /// The call, a file or an argument is wrong.
        InvalidInput = "invalid_input",
        /// A kernel does not compile.
        Build = "build",
        /// The devices lack something that the kernel needs.
        Unsupported = "unsupported",
        /// Too few lanes are left to meet the policy.
        NoDevice = "no_device",
        /// Memory, the queue or another limit is exhausted.
        Resources = "resources",
        /// No answer reached the quorum, or bytes did not match their digest.
        Mismatch = "mismatch",
        /// The kernel gives different answers from run to run.
        Nondeterministic = "nondeterministic",
        /// Each compiler gives its own, steady answer.
        Numerics = "numerics",
        /// The kernel trapped, or wrote where it must not.
        KernelFault = "kernel_fault",
        /// The kernel reported an error, or the acceptance check refused its result.
        KernelReported = "kernel_reported",
        /// A deadline passed.
        Timeout = "timeout",
        /// A worker died.
        WorkerLost = "worker_lost",
        /// A device went away.
        DeviceLost = "device_lost",
        /// The caller withdrew the call, or shut the runtime down.
        Cancelled = "cancelled",
        /// One of Tercet's own checks failed.
        Internal = "internal",
    }
}

named_enum! {
    /// Who is to blame, as far as experiments show.
    pub enum Blame {
        /// The program that called Tercet, or its files.
        Caller = "caller",
        /// The kernel's code.
        Kernel = "kernel",
        /// A device.
        Hardware = "hardware",
        /// A device's driver or compiler.
        Driver = "driver",
        /// Tercet itself.
        Runtime = "runtime",
        /// The machine that coordinates the lanes.
        Host = "host",
        /// The evidence does not say.
        Unknown = "unknown",
    }
}

named_enum! {
    /// The state that an error leaves behind.
    pub enum Guarantee {
        /// Every buffer is as it was before the call.
        Strong = "strong",
        /// The runtime works, and the error names the buffers that were lost.
        Basic = "basic",
        /// An internal check failed. The runtime refuses all further work.
        None = "none",
    }
}
