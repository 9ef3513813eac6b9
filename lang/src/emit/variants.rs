//! Writes a kernel once with all the checks that some launch needs, and once more for the launches
//! that pass its proof. [`crate::launch`] says how the two are called.

use super::dialect::Syntax;
use super::writer::globals;
use crate::analysis::{Bounds, Program, Safe};
use crate::error::Position;
use crate::launch::{Checks, LaunchInfo, Mistake, Object, PROVED, Site};
use crate::tree::ExprId;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::hash::Hash;

/// What a variant's text has.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Parts {
    /// Any check. Each function is then handed `tc_check`.
    pub checks: bool,
    /// A check of a pointer. Each pointer then carries its bounds.
    pub bounds: bool,
}

/// The launches that a variant is for.
#[derive(Clone, Copy, PartialEq)]
enum Launches {
    /// There is no other variant.
    All,
    Unproved,
    Proved,
}

/// One copy of the kernel.
pub(super) struct Variant<'a> {
    launches: Launches,
    pub has: Parts,
    /// The kernel has the further parameters, which it does if either variant has checks.
    pub takes_sizes: bool,
    bounds: &'a Bounds,
    tables: &'a RefCell<Tables>,
    used: Cell<Parts>,
}

#[derive(Default)]
struct Tables {
    sites: HashMap<Site, usize>,
    objects: HashMap<Object, usize>,
}

/// The number of `key` in a table, counted from 1.
fn number<T: Eq + Hash>(table: &mut HashMap<T, usize>, key: T) -> usize {
    let next = table.len() + 1;
    *table.entry(key).or_insert(next)
}

fn in_order<T>(table: HashMap<T, usize>) -> Vec<T> {
    let mut all = Vec::from_iter(table);
    all.sort_by_key(|(_, number)| *number);
    all.into_iter().map(|(key, _)| key).collect()
}

impl Variant<'_> {
    /// What ends the name of each function.
    pub fn suffix(&self) -> &'static str {
        if self.launches == Launches::Proved { PROVED } else { "" }
    }

    /// Whether no other variant has fewer checks.
    pub fn is_fastest(&self) -> bool {
        self.launches != Launches::Unproved
    }

    /// Whether this variant makes the check that the expression has.
    pub fn checks(&self, id: ExprId) -> bool {
        let omitted = if self.launches == Launches::Proved { Safe::IfProved } else { Safe::Always };
        self.has.checks && self.bounds.safety(id) > omitted
    }

    /// The number by which a check that is being written reports its place.
    pub fn site(&self, position: &Position, mistake: Mistake, is_of_pointer: bool) -> usize {
        self.used.set(Parts { checks: true, bounds: self.used.get().bounds || is_of_pointer });
        number(
            &mut self.tables.borrow_mut().sites,
            Site { position: position.to_string(), mistake },
        )
    }

    /// The number by which a check names an object.
    pub fn object(&self, description: String, parameter: Option<usize>) -> usize {
        number(&mut self.tables.borrow_mut().objects, Object { description, parameter })
    }
}

/// The whole text after a target's own prelude. `write` gives the functions of one variant, and
/// `fault_h` is the target's way to report a check that fails.
pub(super) fn with_variants(
    program: &Program<'_>,
    syntax: &'static Syntax,
    fault_h: &str,
    write: impl Fn(&Variant<'_>) -> String,
) -> (String, LaunchInfo) {
    let (bounds, tables) = (Bounds::of(program), RefCell::default());
    let variant = |launches, has: Parts| Variant {
        launches,
        has,
        takes_sizes: has.checks || launches == Launches::Proved,
        bounds: &bounds,
        tables: &tables,
        used: Cell::default(),
    };
    // A draft with every part shows which of them a variant needs.
    let needs = |launches| {
        let draft = variant(launches, Parts { checks: true, bounds: true });
        write(&draft);
        draft.used.get()
    };
    let checked = needs(Launches::Unproved);
    let proved = (checked.checks && bounds.proof.is_some()).then(|| needs(Launches::Proved));
    tables.take();

    let mut text = String::new();
    if checked.checks {
        text += &[&syntax.macros(), fault_h, include_str!("checks.h")].concat();
    }
    let unchecked = variant(Launches::All, Parts::default());
    text += &globals(program.module, syntax, &unchecked, checked.bounds);
    text += &write(&variant(proved.map_or(Launches::All, |_| Launches::Unproved), checked));
    text.extend(proved.map(|proved| write(&variant(Launches::Proved, proved))));

    let Tables { sites, objects } = tables.take();
    let checks = checked.checks.then(|| Checks {
        proof: proved.and(bounds.proof.clone()),
        proved_can_fault: proved.is_some_and(|proved| proved.checks),
        sites: in_order(sites),
        objects: in_order(objects),
    });
    let required_group = program.kernel.prototype.required_group;
    (text, LaunchInfo { required_group, group_limits: None, checks })
}
