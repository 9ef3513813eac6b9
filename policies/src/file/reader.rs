//! Reads a parsed TOML document into a `Policy`, and ties every problem to its line.
//!
//! The `toml` crate parses the text and gives each key and value its span. The step from there to a
//! `Policy` does not use serde's derive, for three reasons:
//!
//! - Serde stops at the first error, and a policy's author is told of all mistakes at once.
//! - Serde sees one table at a time, so it cannot say where a misplaced key belongs.
//! - A kernel inherits key by key, and defaults adapt to the keys that are set. That would take a
//!   second copy of every struct, with `Option<Spanned<T>>` fields, and code to merge the two. Here
//!   one line in `keys` gives a key's reading, inheritance, schema and digest.

use super::defaults::{self, Origin};
use super::keys::{self, Key};
use super::syntax_advice::syntax_advice;
use super::value::{Refusal, Toml, wrong_type};
use crate::validate::keys::{KeyName, dotted, path_of};
use crate::validate::{Severity, Violation};
use crate::{Place, Policy, Problem, Rules, suggest};
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;
use toml::de::DeTable;

/// A kernel's name, or `None` for the general tables.
type Scope<'a> = Option<&'a str>;

#[derive(Default)]
pub(super) struct Parsed {
    pub policy: Policy,
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

pub(super) fn parse(text: &str, backends: Option<&[&str]>) -> Parsed {
    let mut parsed = match DeTable::parse(text) {
        Ok(root) => Reader::default().read(root.get_ref(), backends),
        Err(error) => {
            let span = error.span().unwrap_or_default();
            let usual = "a policy is TOML, in which names, times and sizes go in quotes";
            let fix = syntax_advice(text, span.start).unwrap_or(usual.into());
            let errors = [at(span, Problem::new(&[], error.message(), fix))].into();
            Parsed { errors, ..Parsed::default() }
        }
    };
    number_lines(text, &mut parsed.errors);
    number_lines(text, &mut parsed.warnings);
    parsed
}

/// Gives a problem its span. `number_lines` fills in the line and the column.
fn at(span: Range<usize>, problem: Problem) -> Problem {
    Problem { place: Some(Place { span, line: 1, column: 1 }), ..problem }
}

/// Sorts the problems by place, and finds their lines and columns in one pass.
fn number_lines(text: &str, problems: &mut [Problem]) {
    problems.sort_by_key(|problem| problem.place.as_ref().map(|place| place.span.start));
    let mut chars = text.char_indices().peekable();
    let (mut line, mut column) = (1, 1);
    for place in problems.iter_mut().filter_map(|problem| problem.place.as_mut()) {
        while let Some((_, c)) = chars.next_if(|(offset, _)| *offset < place.span.start) {
            (line, column) = if c == '\n' { (line + 1, 1) } else { (line, column + 1) };
        }
        (place.line, place.column) = (line, column);
    }
}

#[derive(Default)]
struct Reader<'a> {
    /// The span of each value that the file sets.
    written: BTreeMap<(Scope<'a>, KeyName), Range<usize>>,
    /// Keys whose value was refused. Conflicts with the default that is left are not reported.
    refused: BTreeSet<(Scope<'a>, KeyName)>,
    /// Every key, to tell where a misplaced one belongs.
    names: Vec<KeyName>,
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
}

fn tables_of<T>(keys: &[Key<T>]) -> Vec<&'static str> {
    keys.iter().map(|key| key.name.0).collect::<BTreeSet<_>>().into_iter().collect()
}

impl<'a> Reader<'a> {
    fn read(mut self, root: &'a DeTable, backends: Option<&[&str]>) -> Parsed {
        let (of_rules, of_runtime) = (keys::of_rules(), keys::of_runtime());
        self.names.extend(of_rules.iter().map(|key| key.name));
        self.names.extend(of_runtime.iter().map(|key| key.name));
        let rule_tables = tables_of(&of_rules);
        let all_tables = [&rule_tables, &tables_of(&of_runtime), &["kernels"][..]].concat();

        let mut policy = Policy::default();
        self.refuse_unknown(&[], root, &all_tables);
        self.read_tables(None, root, &of_runtime, &mut policy);
        policy.workers.spare_if_cheap = !self.written.contains_key(&(None, ("workers", "spare")));
        self.read_tables(None, root, &of_rules, &mut policy.rules);
        let kernels = root.get("kernels").and_then(|toml| self.table(&["kernels"], toml));
        for (name, toml) in kernels.into_iter().flatten() {
            let name: &str = name.get_ref();
            let Some(tables) = self.table(&["kernels", name], toml) else { continue };
            let mut rules = policy.rules.clone();
            self.refuse_unknown(&["kernels", name], tables, &rule_tables);
            self.read_tables(Some(name), tables, &of_rules, &mut rules);
            self.fill_in(Some(name), &mut rules);
            policy.kernels.insert(name.into(), rules);
        }
        // After the kernels, so that they inherit written values, and not adapted defaults.
        self.fill_in(None, &mut policy.rules);

        for (scope, violation) in policy.violations(backends) {
            self.report(scope, violation);
        }
        Parsed { policy, errors: self.errors, warnings: self.warnings }
    }

    fn refuse(&mut self, path: &[&str], Refusal { span, message, fix }: Refusal) {
        self.errors.push(at(span, Problem::new(path, message, fix)));
    }

    fn table<'t>(&mut self, path: &[&str], toml: &'t Toml<'t>) -> Option<&'t DeTable<'t>> {
        let table = toml.get_ref().as_table();
        if table.is_none() {
            let fix = format!("write [{}] on a line of its own, then its keys", dotted(path));
            self.refuse(path, wrong_type(toml, "a table", fix));
        }
        table
    }

    fn refuse_unknown(&mut self, path: &[&str], table: &DeTable, known: &[&str]) {
        let in_kernel = path.get(..2).filter(|start| start.first() == Some(&"kernels"));
        for key in table.keys().filter(|key| !known.contains(&key.get_ref().as_ref())) {
            let name: &str = key.get_ref();
            let fix = match self.names.iter().find(|(table, key)| [*table, *key].contains(&name)) {
                Some((table, key)) if *key == name => {
                    let home = [in_kernel.unwrap_or_default(), &[table]].concat();
                    format!("it belongs under [{}]", dotted(&home))
                }
                Some(_) => format!("[{name}] belongs at the top level"),
                None => suggest(name, known.iter().copied()),
            };
            let refusal = Refusal { span: key.span(), message: "unknown key".into(), fix };
            self.refuse(&[path, &[name]].concat(), refusal);
        }
    }

    fn read_tables<T>(&mut self, scope: Scope<'a>, from: &DeTable, keys: &[Key<T>], into: &mut T) {
        for name in tables_of(keys) {
            let path = scope.map_or([name].into(), |kernel| Vec::from(["kernels", kernel, name]));
            let Some(table) = from.get(name).and_then(|toml| self.table(&path, toml)) else {
                continue;
            };
            let keys = || keys.iter().filter(|key| key.name.0 == name);
            self.refuse_unknown(&path, table, &keys().map(|key| key.name.1).collect::<Vec<_>>());
            for (key, toml) in keys().filter_map(|key| Some((key, table.get(key.name.1)?))) {
                self.written.insert((scope, key.name), toml.span());
                if let Err(refusal) = (key.read)(into, toml) {
                    self.refused.insert((scope, key.name));
                    self.refuse(&path_of(scope, key.name), refusal);
                }
            }
        }
    }

    fn fill_in(&self, scope: Scope<'a>, rules: &mut Rules) {
        defaults::fill_in(rules, |key| {
            if scope.is_some() && self.written.contains_key(&(scope, key)) {
                Origin::Kernel
            } else if self.written.contains_key(&(None, key)) {
                Origin::General
            } else {
                Origin::Default
            }
        });
    }

    /// Reports a violation at the first of its keys that is written in this scope.
    fn report(&mut self, scope: Scope<'_>, violation: Violation) {
        let keys = || [violation.key].into_iter().chain(violation.others.iter().copied());
        if keys().any(|key| [scope, None].iter().any(|&s| self.refused.contains(&(s, key)))) {
            return;
        }
        let span = |scope, key| self.written.get(&(scope, key)).cloned();
        let own = keys().find_map(|key| Some((key, span(scope, key)?)));
        let inherited: String = keys()
            .filter(|&key| span(scope, key).is_none() && span(None, key).is_some())
            .map(|(table, key)| format!(" (`{key}` is inherited from [{table}])"))
            .collect();
        let is_error = match violation.severity {
            Severity::Error => true,
            Severity::ErrorIfWritten => span(scope, violation.key).is_some(),
            Severity::Warning => false,
        };
        let fix = match inherited.is_empty() {
            true => violation.fix.clone(),
            false => format!("for this kernel, {}", violation.fix),
        };
        let key = own.as_ref().map_or(violation.key, |(key, _)| *key);
        let problem = Problem::new(&path_of(scope, key), violation.message + &inherited, fix);
        let list = if is_error { &mut self.errors } else { &mut self.warnings };
        list.push(match own {
            Some((_, span)) => at(span, problem),
            None => problem,
        });
    }
}
