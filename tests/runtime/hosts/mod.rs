//! Lanes on agents, through a real broker. The agents are threads of the test. Tests that kill an
//! agent are among the command's.
//!
//! `needs_nats` has the tests, `broker` starts `nats-server`, and `proxy` is a network with faults.

mod broker;
mod needs_nats;
mod proxy;

use crate::support::*;
pub use broker::Broker;
use tercet::{Agent, Builder, Caps};

/// Long enough that a busy machine does not look like a lost agent.
const LONG_SILENCE: &str = "nats.silence = '20s'\n";
const THREE: &str = "nats.agents = ['a', 'b', 'c']\n";

fn agent(url: &str, name: &str, caps: Caps) -> Agent {
    builder("native", LONG_SILENCE).nats(url).agent(name, caps).unwrap()
}

fn three_agents(url: &str) -> [Agent; 3] {
    ["a", "b", "c"].map(|name| agent(url, name, Caps::default()))
}

fn client(url: &str, policy: &str) -> Builder {
    builder("", &format!("{LONG_SILENCE}{policy}")).nats(url)
}

/// Runs a test of the suite that every backend passes, on the lanes of an agent.
pub fn on_an_agent(devices: &str, test: fn(&'static str)) {
    // Alone, so that its agent's workers can be told from those of other tests.
    if !in_own_process(&[]) {
        return;
    }
    let broker = Broker::on_loopback();
    let agent = builder(devices, LONG_SILENCE).nats(&broker.url()).agent("far", Caps::default());
    let _agent = agent.unwrap();
    test(format!("{devices}@{}", broker.url()).leak());
}

#[test]
#[ignore = "needs a GPU and nats-server"]
fn an_agents_card_is_divided_watched_and_replaced_like_a_local_one_needs_gpu() {
    on_an_agent("cuda", |devices| {
        let mut chain = Chain::of(open(devices, ""), 5 << 20);
        inject(&chain.rt, &["bitflip:lane=1"]);
        let report = chain.step();
        assert_eq!(report.separation, tercet::Separation::Partition);
        assert!(report.ballots.iter().all(|ballot| ballot.device.starts_with("far/gpu:")));
        assert_eq!(findings(&report), ["transient/strike"]);
        assert_eq!(chain.rt.inventory().devices[0].health.source.as_deref(), Some("nvml"));
        chain.run(5);
        kill_workers(&chain.rt);
        chain.run(5);
        chain.verify();

        let mut pair = Chain::new(open(devices, "redundancy.replicas = 2"));
        assert_eq!(pair.step().ballots.len(), 2);
        pair.verify();
    });
}
