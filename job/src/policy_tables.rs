//! A policy's `[kernels.NAME]` tables for kernels that the job lacks, which therefore do nothing.

use crate::error::{Error, MAX_LISTED_MISTAKES, Result};
use crate::job_file::Kernels;
use crate::location::Location;
use std::path::Path;
use std::sync::Arc;
use tercet::Policy;
use tercet::policy::{PolicyFile, near_miss};
use toml::de::DeTable;

/// A warning for each of the policy's `[kernels.NAME]` tables whose name is nearly a kernel's.
/// Other unused tables are no mistake, since one policy may serve many jobs.
pub fn misspelt_policy_tables(policy: &Policy, kernels: &Kernels) -> Vec<String> {
    let warning = |(table, meant): (&str, Option<&str>)| {
        Some(format!("{}; did you mean `{}`?", describe(table), meant?))
    };
    unused_tables(policy, kernels).filter_map(warning).collect()
}

/// Fails at each `[kernels.NAME]` table of the policy, read from `path`, that names no kernel.
pub fn refuse_unused_policy_tables(
    path: &Path,
    file: &PolicyFile,
    kernels: &Kernels,
) -> Result<()> {
    let root = DeTable::parse(&file.text);
    let root = root.map_err(|error| Error::internal(&error).with_source(error))?.into_inner();
    let tables = root.get("kernels").and_then(|tables| tables.get_ref().as_table());
    let (names, text) = (kernels.names().collect::<Vec<_>>().join(", "), Arc::from(&*file.text));
    let error = |(table, meant): (&str, Option<&str>)| {
        let key = tables.and_then(|tables| tables.get_key_value(table));
        let span = key.map(|(key, _)| key.span()).unwrap_or_default();
        let location = Location { file: path.display().to_string(), text: Arc::clone(&text), span };
        Error::invalid(describe(table)).at(location).with_help(match meant {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("the job's kernels are: {names}"),
        })
    };
    let errors = unused_tables(&file.policy, kernels).take(MAX_LISTED_MISTAKES).map(error);
    errors.reduce(Error::and).map_or(Ok(()), Err)
}

/// Each unused table's name, and the kernel that it may be meant for.
fn unused_tables<'a>(
    policy: &'a Policy,
    kernels: &'a Kernels,
) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
    let names: Vec<_> = kernels.names().collect();
    policy.kernels.keys().filter(|table| kernels.get(table).is_err()).map(move |table| {
        let by_entry = kernels.iter().find(|kernel| kernel.entry.as_ref() == Some(table));
        (&**table, by_entry.map(|kernel| &*kernel.name).or_else(|| near_miss(table, &names)))
    })
}

fn describe(table: &str) -> String {
    format!("the policy's [kernels.{table}] does nothing, since the job has no kernel `{table}`")
}
