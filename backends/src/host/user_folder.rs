//! Tercet's folders under the XDG base directories.
//!
//! The `etcetera` crate does not serve here: for a user with no home folder, such as a service's,
//! it fails even if the XDG variable is set.

use std::path::PathBuf;

/// `tercet` under the absolute path that `variable` holds, or else under `default` in the home
/// folder. `None` if there is neither.
pub fn user_folder(variable: &str, default: &str) -> Option<PathBuf> {
    let named = std::env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute());
    Some(named.or_else(|| Some(std::env::home_dir()?.join(default)))?.join("tercet"))
}
