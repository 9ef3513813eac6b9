//! Lanes on agents, through a real broker. The agents are threads of the test; those that must be
//! killed are in the command's tests.

mod broker;
mod cable;
mod needs_nats;

use crate::support::*;
use broker::Broker;
use tercet::{Agent, Builder, Caps};

/// Patient enough for a busy machine.
const PATIENT: &str = "nats.silence = '20s'\n";
const THREE: &str = "nats.agents = ['a', 'b', 'c']\n";

fn agent(url: &str, name: &str, caps: Caps) -> Agent {
    builder("native", PATIENT).nats(url).agent(name, caps).unwrap()
}

fn three_agents(url: &str) -> [Agent; 3] {
    ["a", "b", "c"].map(|name| agent(url, name, Caps::default()))
}

fn client(url: &str, policy: &str) -> Builder {
    builder("", &format!("{PATIENT}{policy}")).nats(url)
}

/// Runs a test of the suite that every backend passes, on the lanes of an agent.
pub fn on_an_agent(devices: &str, test: fn(&'static str)) {
    // Alone, so that its agent's workers can be told from those of other tests.
    if !in_own_process(&[]) {
        return;
    }
    let broker = Broker::on_loopback();
    let agent = builder(devices, PATIENT).nats(&broker.url()).agent("far", Caps::default());
    let _agent = agent.unwrap();
    test(format!("{devices}@{}", broker.url()).leak());
}
