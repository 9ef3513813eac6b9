//! A campaign's findings in words, for a terminal and for the report.

use tercet::campaign::{Flaw, Outcome, Share, Summary, Times, Trial};

/// A time that is given in microseconds.
pub fn time(us: f64) -> String {
    match us {
        ..1e3 => format!("{us:.0} µs"),
        ..1e6 => format!("{:.1} ms", us / 1e3),
        _ => format!("{:.2} s", us / 1e6),
    }
}

/// Rounded down, and to as many places as keep it apart from 100%.
fn percent(share: f64) -> String {
    let places = (1.0 - (100.0 * (1.0 - share)).log10().floor()).clamp(1.0, 8.0);
    let scale = 10f64.powf(places);
    let shown = (share * 100.0 * scale + 1e-6).floor() / scale;
    format!("{shown}%")
}

fn share(share: &Share) -> String {
    let Share { count, of, lower, .. } = share;
    share.estimate().map_or("no trial to judge by".into(), |estimate| {
        format!("{} ({count} of {of}), at least {}", percent(estimate), percent(*lower))
    })
}

pub(super) fn spread(times: &Times) -> String {
    if times.trials == 0 {
        return "no trial to judge by".into();
    }
    let [median, p99, max] = [times.median_us, times.p99_us, times.max_us].map(time);
    format!("median {median}, 99% {p99}, at most {max} (trial {})", times.max_trial)
}

pub(super) fn meaning(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Benign => "right, and nothing noticed",
        Outcome::Corrected => "right, despite a bad lane",
        Outcome::Detected => "an error",
        Outcome::Crashed => "the process ended",
        Outcome::Hung => "no answer in time",
        Outcome::Silent => "wrong, with no error",
    }
}

/// What should not have happened in a trial.
pub fn flaws(trial: &Trial) -> String {
    trial.flaws.iter().map(|flaw| flaw.name().replace('_', " ")).collect::<Vec<_>>().join(", ")
}

/// The figures of the trials under the policy, each with its name.
pub fn figures(summary: &Summary) -> Vec<(&'static str, String)> {
    let Summary { protected, golden, .. } = summary;
    let count = |flaw| summary.flaws.get(&flaw).copied().unwrap_or(0).to_string();
    let [attempt, own] = [golden.attempt_us, golden.policy_attempt_us].map(|us| time(us as f64));
    let lanes = match golden.lanes.len() {
        1 => "1, so its answers are unchecked".into(),
        count => format!("{count} at {} separation", golden.separation),
    };
    let mut figures = vec![
        ("Coverage", share(&protected.coverage)),
        ("Availability", share(&protected.availability)),
        ("Blame was right", share(&summary.blame)),
        ("Confidence of the bounds", percent(summary.confidence)),
        ("False quarantines", count(Flaw::FalseQuarantine)),
        ("Uncorrected data faults on one lane", count(Flaw::Uncorrected)),
        ("Trials whose lanes did not settle", count(Flaw::Restless)),
        ("Injection to detection", spread(&protected.detection)),
        ("Injection to result or error", spread(&protected.result)),
        ("Timeout for a hang", format!("{attempt}; the policy's own limit is {own}")),
        ("Lanes", lanes),
    ];
    if summary.outcomes().contains(&Outcome::Hung) {
        figures.push(("Hangs that the heartbeat missed", count(Flaw::UnnoticedHang)));
    }
    figures.extend(summary.claim.iter().map(|ruling| {
        let limit = ruling.time_limit_us.map(|us| format!(" within {}", time(us as f64)));
        let verdict = if ruling.met { "met" } else { "NOT met" };
        let available =
            ruling.availability.map(|it| format!(" and an availability of {}", percent(it)));
        let claimed = [Some(percent(ruling.coverage)), available, limit]
            .into_iter()
            .flatten()
            .collect::<String>();
        ("Claim", format!("a coverage of {claimed} is {verdict}"))
    }));
    figures
}

#[cfg(test)]
mod tests {
    use super::percent;

    #[test]
    fn a_share_below_one_is_never_shown_as_all() {
        let shown = [1.0, 0.999_997_004, 0.99, 0.95, 0.456_78, 0.0].map(percent);
        assert_eq!(shown, ["100%", "99.9997%", "99%", "95%", "45.6%", "0%"]);
    }
}
