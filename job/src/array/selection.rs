//! Choosing one array of a file.

use super::format::malformed;
use super::layout::Layout;
use std::io;

/// Which array of a file is wanted.
#[derive(Clone, Debug)]
pub enum Selection<'a> {
    /// The array with this name.
    Named(&'a str),
    /// The only array, or else the one with this name.
    OnlyOr(&'a str),
    /// The whole file, which has no header, as an array with this layout.
    Raw(Layout),
}

impl Selection<'_> {
    /// The selected array's position among an archive's `names`.
    pub(super) fn position_in(&self, names: &[String]) -> io::Result<usize> {
        let name = match self {
            Self::OnlyOr(_) if names.len() == 1 => return Ok(0),
            Self::Named(name) | Self::OnlyOr(name) => name,
            Self::Raw(_) => "",
        };
        names.iter().position(|other| other == name).ok_or_else(|| {
            let listed = names.iter().take(20).map(String::as_str).collect::<Vec<_>>().join(", ");
            malformed(format!(
                "it has no array called `{name}`; choose one of its {} with `array = \"NAME\"`: {listed}",
                names.len()
            ))
        })
    }
}
