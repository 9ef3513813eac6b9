//! A campaign's findings for a terminal.

use crate::output::table;
use tercet::campaign::{Arm, Summary, Trial};
use tercet_job::campaign::text::{figures, flaws, time};

/// The most flawed trials that a terminal shows.
const MAX_SHOWN: usize = 10;

pub fn summary(summary: &Summary) -> String {
    let outcomes = summary.outcomes();
    let row = |name: &str, Arm { counts, seconds, .. }: &Arm| {
        let rate = if counts.trials == 0 { 0.0 } else { counts.trials as f64 / seconds };
        let counted = outcomes.iter().map(|&outcome| counts.of(outcome).to_string());
        let first = [name.into(), counts.trials.to_string()].into_iter();
        first.chain(counted).chain([format!("{rate:.0}")]).collect::<Vec<_>>()
    };
    let names = ["", "trials"].into_iter().chain(outcomes.iter().map(|outcome| outcome.name()));
    let mut text = table(
        names.chain(["per second"]).collect::<Vec<_>>(),
        [row("protected", &summary.protected), row("unprotected", &summary.unprotected)],
    );
    text.push('\n');
    text.extend(figures(summary).into_iter().map(|(name, value)| format!("{name:37}{value}\n")));
    if !summary.flawed.is_empty() {
        let row = |trial: &Trial| [trial.trial.to_string(), flaws(trial), trial.fault.to_string()];
        text += "\nThe worst trials. To run one again, add `--replay TRIAL`:\n";
        text += &table(["trial", "flaws", "fault"], summary.flawed.iter().take(MAX_SHOWN).map(row));
    }
    text
}

pub fn replay(protected: &Trial, unprotected: Option<&Trial>) -> String {
    let describe = |name: &str, trial: &Trial| {
        let Trial { fault, struck, outcome, .. } = trial;
        let mut lines = vec![format!("{name}: {outcome} after {}", time(trial.result_us))];
        lines.push(format!("fault: {fault}"));
        lines.extend((!struck.is_empty()).then(|| format!("struck: {}", struck.join(", "))));
        lines.extend((!trial.flaws.is_empty()).then(|| format!("flaws: {}", flaws(trial))));
        lines.extend(trial.error.iter().map(|error| format!("error: {error}")));
        lines.extend(trial.events.iter().map(|event| serde_json::json!(event).to_string()));
        lines.join("\n  ") + "\n"
    };
    let control = unprotected.map(|trial| describe("unprotected", trial));
    describe("protected", protected) + &control.unwrap_or_default()
}
