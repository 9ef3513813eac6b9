//! Waiting for agents to answer while a runtime opens.

use crate::remote::inventory::DiscoveredAgent;
use crate::remote::user_key;
use crossbeam::channel::Receiver;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use tercet_policies::Policy;

/// With enough agents for a vote, opening waits this long after the latest for one more.
const WAIT_FOR_ONE_MORE: Duration = Duration::from_millis(50);
/// While agents have only refused, opening waits this long for one that does not.
const AFTER_REFUSAL: Duration = Duration::from_secs(1);
/// The most refusals, and the most other problems, that are kept while opening.
const MOST_PROBLEMS: usize = 16;

/// What the connection's thread learns of agents.
pub(super) enum Discovery {
    Agent(DiscoveredAgent),
    /// The agent of this name does not have this user's key.
    Refusal(String),
    Problem(String),
}

pub(super) fn refused_by(agent: &str) -> String {
    let place = user_key::path().map(|path| format!(" ({})", path.display())).unwrap_or_default();
    format!(
        "agent `{agent}` does not share this user's key{place}: on a broker that needs no \
         credentials, an agent serves only the user that it runs as"
    )
}

/// The agents that answer in time, in a fixed order, and what kept any others away.
pub(super) fn first_agents(
    discoveries: &Receiver<Discovery>,
    policy: &Policy,
    brokers: &str,
) -> (Vec<DiscoveredAgent>, BTreeSet<String>) {
    let (mut found, refusers, mut problems) = gather(discoveries, policy);
    let is_absent = |name: &&String| found.iter().all(|agent| agent.name != **name);
    problems.extend(refusers.iter().filter(is_absent).map(|name| refused_by(name)));
    let silent =
        policy.nats.agents.iter().filter(|name| is_absent(name) && !refusers.contains(*name));
    problems.extend(silent.map(|name| format!("agent `{name}` does not answer")));
    if found.is_empty() && refusers.is_empty() {
        problems.insert(format!("no agent answers at {brokers}"));
    }
    // The order breaks ties in placement, so it must not depend on who answered first.
    let listed = |name: &str| policy.nats.agents.iter().position(|other| other == name);
    found.sort_by_cached_key(|agent| (listed(&agent.name), agent.name.clone()));
    (found, problems)
}

/// Waits for the agents that the policy names, or else until no more seem to be coming. Gives
/// those that came, the names of those that refused, and the other problems.
fn gather(
    discoveries: &Receiver<Discovery>,
    policy: &Policy,
) -> (Vec<DiscoveredAgent>, BTreeSet<String>, BTreeSet<String>) {
    let mut found = Vec::<DiscoveredAgent>::new();
    let (mut refusers, mut problems) = (BTreeSet::new(), BTreeSet::new());
    let latest = Instant::now() + policy.nats.silence;
    let mut until = latest;
    while let Ok(discovery) = discoveries.recv_deadline(until) {
        match discovery {
            Discovery::Problem(why) => {
                problems.extend((problems.len() < MOST_PROBLEMS).then_some(why))
            }
            Discovery::Refusal(agent) => {
                refusers.extend((refusers.len() < MOST_PROBLEMS).then_some(agent));
                if found.is_empty() {
                    until = until.min(Instant::now() + AFTER_REFUSAL);
                }
            }
            Discovery::Agent(agent) => {
                found.retain(|other| other.name != agent.name);
                found.push(agent);
                let has_come = |name: &String| found.iter().any(|it| it.name == *name);
                let wait = match policy.nats.agents.is_empty() {
                    true if found.len() >= policy.rules.redundancy.lanes_wanted() => {
                        WAIT_FOR_ONE_MORE
                    }
                    true => policy.nats.silence / 3,
                    false if policy.nats.agents.iter().all(has_come) => break,
                    false => policy.nats.silence,
                };
                until = latest.min(Instant::now() + wait);
            }
        }
        if Instant::now() >= latest {
            break;
        }
    }
    (found, refusers, problems)
}
