//! Agents, brokers and clients that are killed or cut off.

use super::agent::{Agent, THREE_HOSTS};
use super::broker::Broker;
use super::proxy::Proxy;
use crate::support::{Finished, Sandbox, column, wait_until};
use rustix::process::Signal;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tercet::report::Report;
use tercet::{Buffer, ErrorKind, Guarantee, HealthState, Kernel, Policy, Runtime, Source};

const STIR: &str = "
    kernel void stir(global uint *state, uint round) {
        size_t i = get_global_id(0);
        state[i] = (state[i] ^ (state[i] >> 7)) * 2654435761u + round;
    }";

/// Launches that each build on the last, so that a wrong bit, or a launch that is lost or run twice,
/// shows in the final state.
struct Chain {
    rt: Runtime,
    kernel: Kernel,
    state: Buffer<u32>,
    expected: Vec<u32>,
    round: u32,
}

impl Chain {
    fn open(urls: &str, policy: &str, len: u32) -> Self {
        let builder = Runtime::builder().policy(Policy::from_toml(policy).unwrap());
        let rt = builder.nats(urls).stateless().open().unwrap();
        let kernel = rt.kernel(Source::portable("stir", STIR)).unwrap();
        let expected: Vec<_> = (0..len).collect();
        Self { state: rt.upload(&expected).unwrap(), rt, kernel, expected, round: 0 }
    }

    fn try_step(&mut self) -> tercet::Result<tercet::Receipt> {
        let launch = self.kernel.launch([self.expected.len()]).in_out(&self.state);
        let receipt = launch.scalar(self.round).run()?;
        let stir = |x: u32| (x ^ (x >> 7)).wrapping_mul(2654435761).wrapping_add(self.round);
        self.expected.iter_mut().for_each(|state| *state = stir(*state));
        self.round += 1;
        Ok(receipt)
    }

    /// Launches back to back, with no pause for whatever goes wrong, until a report is as wanted.
    fn run_until(&mut self, what: &str, wanted: impl Fn(&Report) -> bool) {
        wait_until(what, || {
            (0..100).for_each(|_| drop(self.try_step().unwrap()));
            wanted(&self.try_step().unwrap().report())
        });
    }

    fn verify(&self) {
        assert!(self.state.read().unwrap() == self.expected);
    }
}

fn agreed(report: &Report) -> Vec<&str> {
    let ballots = report.ballots.iter().filter(|it| it.outcome == tercet::report::Outcome::Agreed);
    ballots.map(|ballot| &*ballot.member).collect()
}

#[test]
#[ignore = "needs nats-server"]
fn a_chain_is_exact_through_a_kill_a_cut_and_a_brokers_death_needs_nats() {
    let mut brokers = Broker::cluster(3);
    let urls: Vec<_> = brokers.iter().map(Broker::url).collect();
    let proxies = brokers.iter().map(|broker| Proxy::to(&broker.address)).collect::<Vec<_>>();
    let through_proxies = proxies.iter().map(|it| &*it.url).collect::<Vec<_>>().join(",");
    let all = urls.join(",");
    let (a, _b) = (Agent::start(&all, "a"), Agent::start(&all, "b"));
    let _c = Agent::start(&through_proxies, "c");
    let mut chain = Chain::open(&all, &THREE_HOSTS.replace("20s", "4s"), 20_000);
    let all_agree = |report: &Report| agreed(report) == ["a", "b", "c"];
    chain.run_until("all three vote", all_agree);

    a.signal(Signal::KILL);
    chain.run_until("a is left out", |report| report.degraded && agreed(report) == ["b", "c"]);
    let _a = Agent::start(&all, "a");
    chain.run_until("a is back", all_agree);

    proxies.iter().for_each(|proxy| proxy.is_stalled.store(true, Relaxed));
    wait_until("c is given up", || {
        chain.try_step().unwrap();
        chain.rt.health("c/cpu").unwrap() == HealthState::Lost
    });
    proxies.iter().for_each(|proxy| proxy.is_stalled.store(false, Relaxed));
    chain.run_until("c is back", all_agree);

    // Each in turn, so that the client and every agent lose theirs, with launches on the way.
    for broker in &mut brokers {
        std::thread::scope(|scope| {
            let killer = scope.spawn(|| broker.kill());
            chain.run_until("the broker is dead", |report| {
                killer.is_finished() && all_agree(report)
            });
        });
        chain.run_until("all three vote", all_agree);
        broker.start_again();
        wait_until("it has its routes", || {
            broker.log().matches("Route connection created").count() >= 2
        });
    }
    assert!(chain.round > 1000 && chain.rt.quarantined_now().is_empty());
    chain.verify();
}

#[test]
#[ignore = "needs nats-server"]
fn with_two_of_three_gone_a_launch_fails_by_its_deadline_and_loses_nothing_needs_nats() {
    // The first waits for its deadline, and the second learns of the loss before it.
    for (policy, kinds) in [
        (format!("{THREE_HOSTS}deadline.launch = '3s'"), &[ErrorKind::Timeout][..]),
        (THREE_HOSTS.replace("20s", "4s"), &[ErrorKind::DeviceLost]),
    ] {
        let broker = Broker::on_loopback();
        let [a, b, _c] = Agent::three(&broker.url());
        let mut chain = Chain::open(&broker.url(), &policy, 1000);
        chain.run_until("all three vote", |report| agreed(report).len() == 3);
        drop((a, b));
        let began = Instant::now();
        let error = chain.try_step().unwrap_err();
        assert!(kinds.contains(&error.kind()), "{error}");
        assert_eq!(error.guarantee(), Guarantee::Strong);
        let deadline = chain.rt.policy().rules.deadline.launch;
        assert!(began.elapsed() < deadline + Duration::from_secs(10));
        chain.verify();
    }
}

#[test]
#[ignore = "needs nats-server"]
fn an_agent_frees_what_a_vanished_client_held_needs_nats() {
    let broker = Broker::on_loopback();
    let agents = Agent::three(&broker.url());
    let sandbox = Sandbox::with_job_and("[run]\nrepeat = 1000000000\n");
    sandbox.write("policy.toml", THREE_HOSTS.replace("20s", "2s"));
    let args = ["run", "job.toml", "--nats", &broker.url(), "--policy", "policy.toml"];
    let process = sandbox.command(&args).args(["--log", "text"]).spawn().unwrap();
    let client = Agent { process, sandbox };
    wait_until("each has a monitor and a worker", || {
        agents.iter().all(|it| it.children().len() == 2)
    });
    client.signal(Signal::STOP);
    wait_until("none has either", || agents.iter().all(|it| it.children().is_empty()));
    assert!(agents[0].log().contains("vanished"), "{}", agents[0].log());
    client.signal(Signal::CONT);
    wait_until("it learns why", || client.log().contains("dropped this client"));
}

#[test]
#[ignore = "needs nats-server"]
fn an_agent_passes_a_large_buffer_through_without_holding_it_needs_nats() {
    let broker = Broker::on_loopback();
    let agent = Agent::start(&broker.url(), "a");
    let policy = "redundancy.replicas = 1\nnats.agents = ['a']\nnats.silence = '20s'";
    let mut chain = Chain::open(&broker.url(), policy, 80 << 20);
    chain.kernel.launch([1]).in_out(&chain.state).scalar(9u32).run().unwrap();
    chain.expected[0] = 9;
    chain.verify();
    let status = std::fs::read_to_string(format!("/proc/{}/status", agent.process.id())).unwrap();
    let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
    assert!(peak.parse::<u64>().unwrap() < 160 << 10, "{peak} KiB for a buffer of 320 MiB");
}

#[test]
#[ignore = "needs nats-server"]
fn an_agent_with_a_broken_compiler_is_left_out_and_named_needs_nats() {
    let finished = run_while_a_compiler_says("cannot execute cc1");
    let launch = &finished.ok()["launches"][0];
    assert_eq!(column(&launch["ballots"], "member"), ["b", "c"]);
    let told = finished.stderr.lines().find(|line| line.contains("build_failed")).unwrap();
    assert!(told.contains("a/cpu") && told.contains("cannot execute cc1"), "{told}");
}

#[test]
#[ignore = "needs nats-server"]
fn an_agent_with_a_full_disk_is_not_barred_needs_nats() {
    let finished = run_while_a_compiler_says("No space left on device");
    assert_eq!(column(&finished.ok()["launches"][0]["ballots"], "member"), ["a", "b", "c"]);
    assert!(!finished.stderr.contains("build_failed"), "{}", finished.stderr);
}

/// Runs a job on three agents, of which `a` has a compiler that fails with these words.
fn run_while_a_compiler_says(words: &str) -> Finished {
    let (broker, home) = (Broker::on_loopback(), Sandbox::new());
    let url = broker.url();
    let cc = format!("#!/bin/sh\n[ -e broken ] && echo '{words}' >&2 && exit 1\nexec cc \"$@\"\n");
    home.write("cc", cc.replace("broken", home.path("broken").to_str().unwrap()));
    std::fs::set_permissions(home.path("cc"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = home.command(&["agent", "--nats", &url, "--name", "a"]);
    command.env("TERCET_CC", home.path("cc")).env("TERCET_CACHE", home.path("cache"));
    let a = Agent::ready(command.spawn().unwrap(), home);
    a.sandbox.write("broken", "");
    let _others = (Agent::start(&url, "b"), Agent::start(&url, "c"));

    let sandbox = Sandbox::with_job(&[]);
    sandbox.write("policy.toml", THREE_HOSTS);
    sandbox.run(&["--nats", &url, "--policy", "policy.toml", "--log", "text"])
}

#[test]
#[ignore = "needs nats-server"]
fn an_agent_tells_systemd_that_it_is_alive_while_its_broker_is_gone_needs_nats() {
    let (brokers, sandbox) = (Broker::cluster(1), Sandbox::new());
    let socket = std::os::unix::net::UnixDatagram::bind(sandbox.path("notify")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let mut command = sandbox.command(&["agent", "--nats", &brokers[0].url(), "--name", "a"]);
    command.env("NOTIFY_SOCKET", sandbox.path("notify")).env("WATCHDOG_USEC", "40000");
    let _agent = Agent::ready(command.spawn().unwrap(), sandbox);
    drop(brokers);
    for _ in 0..50 {
        let mut bytes = [0; 100];
        let len = socket.recv(&mut bytes).unwrap();
        assert_eq!(&bytes[..len], b"READY=1\nWATCHDOG=1\nSTATUS=agent a; clients: 0\n");
    }
}
