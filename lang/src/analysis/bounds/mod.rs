//! Finds the checks that a kernel can do without: in every launch, or in those that pass a proof.
//!
//! `walk` and `evaluate` follow the kernel with symbols for its integers, from `values`, and note a
//! condition at each access and division. This file sorts the conditions.
//!
//! # Guarantee
//!
//! **Memory safety rests on this.** The check of an expression that is [`Safe::Always`] cannot fail.
//! That of one which is [`Safe::IfProved`] cannot fail in a launch for which the proof holds. Both
//! assume that nothing which the manual lists as undefined has happened before.
//!
//! An expression that the walk does not reach keeps its check, and so does every expression of a
//! kernel that is too large to follow.

mod evaluate;
#[cfg(test)]
mod tests;
mod values;
mod walk;

use super::program::Program;
use crate::launch::interval::Interval;
use crate::launch::proof::{Condition, Solution, Term};
use crate::launch::{Input, Proof};
use crate::tree::ExprId;
use std::collections::{HashMap, HashSet};

/// Made-up launches, as every integer argument, the global size and the local size. A condition
/// that fails in them all, although their buffers are huge, is taken to depend on data. Its check
/// then stays, so that it does not make the whole proof fail. A wrong guess costs only time.
const SAMPLES: [[i128; 3]; 3] = [[256, 64, 16], [16, 16, 4], [2, 256, 2]];
const SAMPLE_BUFFER: i128 = 1 << 30;

/// When a check cannot fail. The later are the weaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Safe {
    Always,
    IfProved,
    Unknown,
}

#[derive(Default)]
pub(crate) struct Bounds {
    safety: HashMap<ExprId, Safe>,
    /// `None` if no expression is [`Safe::IfProved`].
    pub proof: Option<Proof>,
}

impl Bounds {
    pub fn of(program: &Program<'_>) -> Self {
        let Some((terms, conditions)) = walk::conditions(program) else { return Self::default() };
        let solve = |input: &dyn Fn(Input) -> Interval| {
            let mut solution = Solution::default();
            solution.solve(&terms, input).then_some(solution)
        };
        let always = solve(&in_any_launch);
        let samples = SAMPLES.map(|sample| solve(&|input| in_sample(sample, input)));
        let judge = |condition: Condition| {
            let in_samples = || samples.iter().flatten().filter_map(|it| it.holds(condition));
            match always.as_ref().map(|always| always.holds(condition)) {
                Some(Some(true) | None) => Safe::Always,
                _ if in_samples().max() != Some(false) => Safe::IfProved,
                _ => Safe::Unknown,
            }
        };
        let (mut safety, mut needed) = (HashMap::new(), Vec::new());
        for (id, condition) in conditions {
            let safe = condition.map_or(Safe::Unknown, judge);
            safety.entry(id).and_modify(|all| *all = safe.max(*all)).or_insert(safe);
            needed.extend(condition.filter(|_| safe == Safe::IfProved).map(|it| (id, it)));
        }
        let mut seen = HashSet::new();
        needed.retain(|(id, it)| safety.get(id) == Some(&Safe::IfProved) && seen.insert(*it));
        let conditions: Vec<_> = needed.into_iter().map(|(_, condition)| condition).collect();
        Self { safety, proof: (!conditions.is_empty()).then(|| pruned(terms, conditions)) }
    }

    pub fn safety(&self, id: ExprId) -> Safe {
        self.safety.get(&id).copied().unwrap_or(Safe::Unknown)
    }
}

fn in_any_launch(input: Input) -> Interval {
    match input {
        Input::Argument(_, number) => Interval::of(number),
        Input::Size(_) => Interval { low: 0, high: i64::MAX.into() },
        Input::GlobalSize(_) => Interval { low: 1, high: i64::MAX.into() },
        Input::LocalSize(_) => Interval { low: 1, high: u32::MAX.into() },
    }
}

fn in_sample([argument, global, local]: [i128; 3], input: Input) -> Interval {
    Interval::point(match input {
        Input::Argument(_, number) => argument.min(Interval::of(number).high),
        Input::Size(_) => SAMPLE_BUFFER,
        Input::GlobalSize(_) => global,
        Input::LocalSize(_) => local,
    })
}

/// The proof of `conditions`, with only the terms that those depend on.
fn pruned(mut terms: Vec<Term>, mut conditions: Vec<Condition>) -> Proof {
    let mut pending: Vec<_> =
        conditions.iter_mut().flat_map(Condition::operands_mut).map(|it| *it).collect();
    let mut used = HashSet::new();
    while let Some(id) = pending.pop() {
        if let Some(term) = terms.get_mut(id).filter(|_| used.insert(id)) {
            pending.extend(term.operands_mut().into_iter().map(|operand| *operand));
        }
    }
    let (old_ids, mut terms): (Vec<_>, Vec<_>) =
        terms.into_iter().enumerate().filter(|(id, _)| used.contains(id)).unzip();
    let of_terms = terms.iter_mut().flat_map(Term::operands_mut);
    for id in of_terms.chain(conditions.iter_mut().flat_map(Condition::operands_mut)) {
        *id = old_ids.partition_point(|old| old < id);
    }
    Proof { terms, conditions }
}
