//! The functions that a shared library itself defines.

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_DYNSYM, STT_OBJECT, STT_TLS};
use object::read::elf::{FileHeader, Sym};
use std::collections::BTreeSet;

/// The loader's own search goes on into the libraries that this one needs, and so takes the C
/// library's `gamma` or `erf` for a missing function of that name.
#[derive(Debug)]
pub struct ExportedFunctions(Option<BTreeSet<Vec<u8>>>);

impl ExportedFunctions {
    /// Those of this file.
    pub fn of(library: &[u8]) -> Self {
        let names = || {
            let sections = FileHeader64::<LE>::parse(library).ok()?.sections(LE, library).ok()?;
            let table =
                sections.symbols(LE, library, SHT_DYNSYM).ok().filter(|it| !it.is_empty())?;
            let own = table.iter().filter(|it| {
                !it.is_undefined(LE) && ![STT_OBJECT, STT_TLS].contains(&it.st_type())
            });
            Some(own.filter_map(|it| Some(table.symbol_name(LE, it).ok()?.into())).collect())
        };
        Self(names())
    }

    /// A library that was stripped of its section headers may have any.
    pub fn may_have(&self, name: &str) -> bool {
        self.0.as_ref().is_none_or(|names| names.contains(name.as_bytes()))
    }
}
