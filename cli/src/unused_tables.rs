//! A policy's tables for kernels that the job does not have, which therefore do nothing.

use crate::job::Kernel;
use crate::output::warn;
use crate::problem::{MOST_SNIPPETS, Place, Problem};
use miette::NamedSource;
use std::collections::BTreeMap;
use std::path::Path;
use tercet::Policy;
use tercet::policy::{PolicyFile, near_miss};
use toml::de::DeTable;

type Kernels = BTreeMap<String, Kernel>;

/// Each such table's name, and the kernel that it may be meant for.
fn find<'a>(
    policy: &'a Policy,
    kernels: &'a Kernels,
) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
    let names: Vec<_> = kernels.keys().map(String::as_str).collect();
    policy.kernels.keys().filter(|table| !kernels.contains_key(*table)).map(move |table| {
        let by_entry = kernels.iter().find(|(_, kernel)| kernel.entry.as_ref() == Some(table));
        (&**table, by_entry.map(|(name, _)| &**name).or_else(|| near_miss(table, &names)))
    })
}

fn describe(table: &str) -> String {
    format!("the policy's [kernels.{table}] does nothing, since the job has no kernel `{table}`")
}

/// One policy may serve many jobs, so only a likely misspelling is worth a word.
pub fn warn_of_near_misses(policy: &Policy, kernels: &Kernels) {
    for (table, near) in find(policy, kernels) {
        if let Some(near) = near {
            warn(&format!("{}; did you mean `{near}`?", describe(table)));
        }
    }
}

/// Fails with each such table of the policy file at `path`.
pub fn refuse(path: &Path, file: &PolicyFile, kernels: &Kernels) -> Result<(), Problem> {
    let root = DeTable::parse(&file.text).map_err(Problem::internal)?.into_inner();
    let tables = root.get("kernels").and_then(|tables| tables.get_ref().as_table());
    let names = kernels.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    let problem = |(table, near): (&str, Option<&str>)| {
        let key = tables.and_then(|tables| tables.get_key_value(table));
        let source = NamedSource::new(path.display().to_string(), file.text.clone());
        let place = Place { source, span: key.map(|(key, _)| key.span()).unwrap_or_default() };
        Problem::invalid(describe(table)).at(place).help(match near {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("the job's kernels are: {names}"),
        })
    };
    let problems = find(&file.policy, kernels).take(MOST_SNIPPETS).map(problem);
    problems.reduce(Problem::and).map_or(Ok(()), Err)
}
