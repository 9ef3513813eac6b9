//! The one list of backends: those of this crate, and those that other crates register.
//!
//! A worker process takes over before `main`, so a registration cannot be a call. Each is a static
//! that the linker gathers into [`REGISTERED`], and no constructor has to run first.

use crate::lane::Backend;
use std::sync::LazyLock;
use tercet_core::Failure;

/// Each backend's name is also the name of its Cargo feature.
macro_rules! built_in {
    ($($name:literal => $backend:expr,)+) => {
        /// The names of Tercet's own backends, whether or not this build has them.
        pub const BUILT_IN_BACKENDS: &[&str] = &[$($name),+];
        const IN_THIS_BUILD: &[&dyn Backend] = &[$(#[cfg(feature = $name)] &$backend),+];
    };
}

// Where two backends reach one device, the earlier is preferred.
built_in! {
    "cuda" => crate::cuda::Cuda,
    "native" => crate::cpu::native::Native,
    "rust" => crate::cpu::closure::Rust,
    "opencl" => crate::opencl::OpenCl,
}

/// What [`register_backend!`](crate::register_backend) adds to.
#[linkme::distributed_slice]
pub static REGISTERED: [&'static dyn Backend];

/// Makes a [`Backend`] known to every runtime and worker of the program that this is linked into.
///
/// It takes a constant expression, and stands where an item may. In a library, it counts only if
/// the program names that library, if only as `use the_library as _;`.
#[macro_export]
macro_rules! register_backend {
    ($backend:expr) => {
        const _: () = {
            #[$crate::macro_support::linkme::distributed_slice($crate::macro_support::REGISTERED)]
            #[linkme(crate = $crate::macro_support::linkme)]
            static BACKEND: &'static dyn $crate::Backend = &$backend;
        };
    };
}

/// The backends of this program, the preferred first. Registered ones come last.
pub fn backends() -> impl Iterator<Item = &'static dyn Backend> {
    IN_THIS_BUILD.iter().chain(REGISTERED.iter()).copied()
}

/// The names of [`backends`], in their order.
pub fn backend_names() -> impl Iterator<Item = &'static str> {
    backends().map(Backend::name)
}

/// Every name that a device filter or a policy may use: [`BUILT_IN_BACKENDS`], then the registered.
pub fn known_backend_names() -> &'static [&'static str] {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
        BUILT_IN_BACKENDS.iter().copied().chain(REGISTERED.iter().map(|it| it.name())).collect()
    });
    &NAMES
}

/// Fails if a registered backend has a name that a device filter could not tell from another.
pub fn check_backend_names() -> Result<(), Failure> {
    first_bad_name(known_backend_names()).map_or(Ok(()), |name| {
        Err(Failure::invalid(format!(
            "a backend is registered as `{name}`; its name must be unique, not `cpu`, and made of \
             lower-case letters, digits and underscores"
        )))
    })
}

fn first_bad_name<'a>(names: &[&'a str]) -> Option<&'a str> {
    let is_allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '_');
    names.iter().copied().find(|&name| {
        matches!(name, "" | "cpu")
            || !name.chars().all(is_allowed)
            || names.iter().filter(|&&other| other == name).count() > 1
    })
}

/// The backend with this name.
pub fn backend(name: &str) -> Result<&'static dyn Backend, Failure> {
    let found = backends().find(|backend| backend.name() == name);
    found.ok_or_else(|| Failure::unsupported(format!("this build has no `{name}` backend")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_built_in_backend_has_the_name_that_it_is_listed_under() {
        let listed = BUILT_IN_BACKENDS.iter().copied().filter(|name| backend(name).is_ok());
        assert!(listed.eq(backend_names()));
    }

    #[test]
    fn a_name_that_a_filter_would_misread_is_refused() {
        assert_eq!(first_bad_name(&["cuda", "npu_2"]), None);
        for bad in ["cuda", "cpu", "", "Npu", "npu:0", "a,b", "!npu"] {
            assert_eq!(first_bad_name(&["cuda", bad]), Some(bad));
        }
    }
}
