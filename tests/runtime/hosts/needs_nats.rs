use super::broker::Broker;
use super::proxy::Proxy;
use super::*;
use std::sync::atomic::Ordering::Relaxed;
use tercet::report::{Dependency, Report};
use tercet::{ErrorKind, Event, Guarantee, HealthState, Ledger, Runtime, Separation};

fn members(report: &Report) -> Vec<&str> {
    let mut members: Vec<_> = report.ballots.iter().map(|ballot| &*ballot.member).collect();
    members.sort_unstable();
    members
}

fn noise(len: usize, seed: u64) -> Vec<u32> {
    let mut dice = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| dice.u32(..)).collect()
}

fn ids(rt: &Runtime) -> Vec<String> {
    rt.inventory().devices.into_iter().map(|device| device.id).collect()
}

#[test]
#[ignore = "needs nats-server"]
fn each_agent_is_a_host_and_the_receipt_says_that_they_share_a_machine() {
    let broker = Broker::on_loopback();
    let _agents = three_agents(&broker.url());
    let mut chain = Chain::new(client(&broker.url(), THREE).open().unwrap());
    let report = chain.step();
    assert_eq!((report.separation, members(&report)), (Separation::Host, vec!["a", "b", "c"]));
    let machine = report.shared.iter().find(|it| it.what == Dependency::Machine).unwrap();
    assert_eq!(machine.lanes.len(), 3);
    assert_eq!(
        (ids(&chain.rt), chain.rt.worker_pids()),
        (["a/cpu", "b/cpu", "c/cpu"].map(String::from).into(), vec![])
    );
    let sensed = |device: &tercet::inventory::DeviceInfo| device.health.reading.is_some();
    eventually("a reading from each", || chain.rt.inventory().devices.iter().all(sensed));
    chain.verify();
}

#[test]
#[ignore = "needs nats-server"]
fn host_separation_is_enforced_and_this_host_counts_only_if_asked() {
    let broker = Broker::on_loopback();
    let url = broker.url();
    let many =
        builder("native", LONG_SILENCE).virtual_devices(3).nats(&url).agent("a", Caps::default());
    let _agents = (many.unwrap(), agent(&url, "b", Caps::default()));
    let policy = "nats.agents = ['a', 'b']\nredundancy.separation = 'host'\n";
    let rt = client(&url, policy).open().unwrap();
    let source = tercet::Source::portable("nothing", "kernel void nothing() {}");
    refused(rt.kernel(source), ErrorKind::NoDevice, &["`host` separation", "only `device`"]);

    let rt = client(&url, &format!("{policy}nats.local = true")).devices("native").open().unwrap();
    assert_eq!(members(&Chain::new(rt).step()), ["a", "b", "local"]);
}

#[test]
#[ignore = "needs nats-server"]
fn lost_damaged_doubled_and_late_messages_never_count_twice() {
    let broker = Broker::on_loopback();
    let proxy = Proxy::to(&broker.address);
    let _agents = three_agents(&proxy.url);
    let policy = format!(
        "{THREE}nats.silence = '2s'\nrecovery.no_device = ['wait']\nrecovery.device_lost = ['wait', 'wait']"
    );
    let mut chain = Chain::of(builder("", &policy).nats(&proxy.url).open().unwrap(), 100_000);
    proxy.is_faulty.store(true, Relaxed);
    for round in 0..6 {
        // The proxy keeps replaying what the lane's earlier workers sent.
        inject(&chain.rt, &[&format!("crash:lane={}", round % 3)]);
        let receipts = chain.run(15);
        let dissent = |receipt: &tercet::Receipt| {
            outcomes(&receipt.report()).contains(&tercet::report::Outcome::Dissented)
        };
        assert!(!receipts.iter().any(dissent));
        chain.verify();
    }
    assert!(proxy.spoiled.load(Relaxed) > 100);
}

#[test]
#[ignore = "needs nats-server"]
fn a_launch_moves_the_same_few_bytes_whatever_its_buffers() {
    let broker = Broker::on_loopback();
    let (_agents, proxy) = (three_agents(&broker.url()), Proxy::to(&broker.address));
    let rt = client(&proxy.url, &format!("{THREE}checkpoint.replay_time = '1h'")).open().unwrap();
    for len in [16, 1 << 20] {
        let mut chain = Chain::of(rt.clone(), len);
        chain.step();
        let bytes = proxy.bytes_during(|| (0..40).for_each(|_| _ = chain.step()));
        assert!(bytes / 40 < 3000, "{bytes} bytes for 40 launches over {len} elements");
        chain.verify();
    }
}

#[test]
#[ignore = "needs nats-server"]
fn over_a_slow_network_a_transfer_holds_up_no_life_sign_and_no_reading() {
    let broker = Broker::on_loopback();
    let (_agent, proxy) = (agent(&broker.url(), "a", Caps::default()), Proxy::to(&broker.address));
    let policy = "nats.agents = ['a']\nnats.silence = '6s'\nredundancy.replicas = 1";
    let (rt, events) = listening(builder("", policy).nats(&proxy.url));
    // The upload and the download each outlast `silence` and the health timeout.
    proxy.rate.store(400 << 10, Relaxed);
    let source = "kernel void flip(global uint *x) { x[get_global_id(0)] ^= 1; }";
    let kernel = rt.kernel(tercet::Source::portable("flip", source)).unwrap();
    let mut values = noise(3 << 18, 4);
    let buffer = rt.upload(&values).unwrap();
    kernel.launch([1]).in_out(&buffer).run().unwrap();
    values[0] ^= 1;
    assert!(buffer.read().unwrap() == values);
    let is_alarm = |event: &&Event| !matches!(event, Event::Advised { .. });
    assert_eq!(events.lock().unwrap().iter().find(is_alarm), None);
}

#[test]
#[ignore = "needs nats-server"]
fn content_that_an_agent_holds_is_not_sent_again() {
    let broker = Broker::on_loopback();
    let (_agent, proxy) = (agent(&broker.url(), "a", Caps::default()), Proxy::to(&broker.address));
    let mut chain = Chain::of(client(&proxy.url, "nats.agents = ['a']").open().unwrap(), 1 << 20);
    chain.step();
    let rt = chain.rt.clone();
    let mut kept = Vec::new();
    let mut sent = |values: &[u32]| {
        let bytes = proxy.bytes_during(|| {
            kept.push(rt.upload(values).unwrap());
            rt.settle().unwrap();
        });
        (bytes + (1 << 19)) >> 20
    };
    // In MiB, to three lanes. The second is more than the pieces that an agent keeps.
    let (small, large) = (noise(1 << 20, 1), noise(17 << 20, 2));
    assert_eq!([sent(&small), sent(&large), sent(&small), sent(&large)], [4, 68, 0, 0]);
    assert_eq!(sent(&chain.expected), 0, "a result that was computed there");
    let mut changed = large.clone();
    *changed.last_mut().unwrap() ^= 1;
    assert_eq!(sent(&changed[16 << 20..]), 0, "pieces that came lately");

    // The copies are real: a launch on one gives the right result.
    (chain.state, chain.expected) = (kept.swap_remove(2), small);
    assert!(chain.try_step().unwrap().is_routine());
    chain.verify();
}

#[test]
#[ignore = "needs nats-server"]
fn agents_join_leave_and_come_back_while_a_kernel_is_loaded() {
    let (broker, state) = (Broker::on_loopback(), tempfile::tempdir().unwrap());
    let (url, caps) = (broker.url(), Caps::default());
    Ledger::at(state.path()).quarantine("barred/cpu", "a test").unwrap();
    let _first = agent(&url, "a", caps);
    let policy =
        "nats.silence = '2s'\nrecovery.no_device = ['wait']\nrecovery.device_lost = ['wait']";
    let (rt, events) = listening(builder("", policy).nats(&url).state(state.path()));
    let mut chain = Chain::new(rt);
    assert!(chain.step().separation < Separation::Device);

    let _barred = agent(&url, "barred", caps);
    let (b, _c) = (agent(&url, "b", caps), agent(&url, "c", caps));
    let mut votes_on = |wanted: [&str; 3]| {
        eventually(&format!("a vote on {wanted:?}"), || {
            let receipt = chain.try_step().unwrap();
            let report = receipt.report();
            let members = members(&report);
            assert!(!members.contains(&"barred"));
            receipt.is_routine() && members == wanted
        });
    };
    votes_on(["a", "b", "c"]);
    drop(b);
    let d = agent(&url, "d", caps);
    votes_on(["a", "c", "d"]);
    drop(d);
    let _b = agent(&url, "b", caps);
    votes_on(["a", "b", "c"]);
    chain.verify();
    assert_eq!(chain.rt.health("barred/cpu").unwrap(), HealthState::Quarantined);
    assert_eq!(chain.rt.health("d/cpu").unwrap(), HealthState::Lost);
    assert!(events.lock().unwrap().contains(&Event::AgentJoined { name: "d".into() }));
}

#[test]
#[ignore = "needs nats-server"]
fn a_chain_goes_on_through_a_restart_of_its_only_broker() {
    let mut broker = Broker::on_loopback();
    let _agents = three_agents(&broker.url());
    let mut chain = Chain::new(client(&broker.url(), THREE).open().unwrap());
    chain.run(20);
    chain.rt.settle().unwrap();
    broker.kill();
    let receipt = std::thread::scope(|scope| {
        let launch = scope.spawn(|| chain.try_step());
        std::thread::sleep(std::time::Duration::from_millis(300));
        assert!(!launch.is_finished());
        broker.start_again();
        launch.join().unwrap().unwrap()
    });
    assert!(receipt.report().ballots.iter().all(|ballot| ballot.generation == 1));
    chain.run(20);
    chain.verify();
}

#[test]
#[ignore = "needs nats-server"]
fn clients_that_share_agents_keep_their_own_data() {
    let broker = Broker::on_loopback();
    let (_agents, proxy) = (three_agents(&broker.url()), Proxy::to(&broker.address));
    // The clients' buffers, kernels and launches have the same numbers.
    let mut chains =
        [5000, 5001, 5002].map(|len| Chain::of(client(&broker.url(), THREE).open().unwrap(), len));
    std::thread::scope(|scope| {
        for (at, chain) in chains.iter_mut().enumerate() {
            scope.spawn(move || assert!(chain.run(100 + at).iter().all(|it| it.is_routine())));
        }
    });
    chains.iter().for_each(Chain::verify);

    // A client must send even what another has uploaded, or it could learn the other's data.
    let secret = noise(1 << 18, 3);
    let _held = chains[0].rt.upload(&secret).unwrap();
    chains[0].rt.settle().unwrap();
    let mut other = Chain::new(client(&proxy.url, THREE).open().unwrap());
    other.step();
    let upload = || {
        drop(other.rt.upload(&secret).and_then(|held| other.rt.settle().map(|()| held)).unwrap())
    };
    assert!(proxy.bytes_during(upload) > 3 << 20);
}

#[test]
#[ignore = "needs nats-server"]
fn an_agent_caps_each_clients_memory_and_their_number() {
    let broker = Broker::on_loopback();
    let mut caps = Caps::default();
    (caps.client_memory, caps.clients) = (Some(10 << 20), 2);
    let _agents = ["a", "b", "c"].map(|name| agent(&broker.url(), name, caps));
    let open = || client(&broker.url(), THREE).open().unwrap();
    let (mut first, mut second) = (Chain::of(open(), 1 << 19), Chain::of(open(), 1 << 19));
    first.step();
    second.step();

    // A chain holds 4 MiB, and 2 more while it launches.
    let mut more = vec![Chain::of(first.rt.clone(), 1 << 19)];
    more[0].step();
    more.push(Chain::of(first.rt.clone(), 1 << 19));
    let error = more[1].try_step().unwrap_err();
    assert_eq!((error.kind(), error.guarantee()), (ErrorKind::Resources, Guarantee::Strong));
    assert!(error.message().contains("lets a client hold 10485760 bytes"), "{error}");
    more.iter().for_each(Chain::verify);
    drop(more);
    first.step();
    second.step();

    let source = || tercet::Source::portable("nothing", "kernel void nothing() {}");
    let error = open().kernel(source()).unwrap_err();
    assert!(error.message().contains("has its 2 clients"), "{error}");
    second.verify();
    drop(second);
    eventually("room for another client", || open().kernel(source()).is_ok());
    first.verify();
}

#[test]
#[ignore = "needs nats-server"]
fn an_agent_keeps_back_what_its_own_host_has_quarantined() {
    let (broker, state) = (Broker::on_loopback(), tempfile::tempdir().unwrap());
    let (url, caps) = (broker.url(), Caps::default());
    Ledger::at(state.path()).quarantine("cpu", "it smokes").unwrap();
    let c =
        builder("native", LONG_SILENCE).state(state.path()).nats(&url).agent("c", caps).unwrap();
    let _agents = (agent(&url, "a", caps), agent(&url, "b", caps), c);
    let report = Chain::new(client(&url, THREE).open().unwrap()).step();
    assert_eq!((members(&report), report.degraded), (vec!["a", "b"], true));
}

#[test]
#[ignore = "needs nats-server"]
fn a_remote_lane_can_be_diagnosed_and_used_alone() {
    let broker = Broker::on_loopback();
    let _agents = three_agents(&broker.url());
    let rt = client(&broker.url(), THREE).open().unwrap();
    let mut request = tercet::diagnose::Request::default();
    (request.only, request.memory) = (Some("b/cpu/native".into()), Some(1 << 20));
    let diagnosis = rt.diagnose(&request).unwrap();
    assert!(diagnosis.checks.len() > 5 && diagnosis.problems().count() == 0, "{diagnosis:#?}");

    let mut alone = Chain::new(rt.solo("c/cpu/native").unwrap());
    drop(rt);
    assert_eq!(alone.step().ballots[0].lane, "c/cpu/native");
    alone.verify();
}

#[test]
#[ignore = "needs nats-server"]
fn of_two_agents_with_one_name_one_is_used_and_that_is_reported() {
    let broker = Broker::on_loopback();
    let _agents = (three_agents(&broker.url()), agent(&broker.url(), "c", Caps::default()));
    let (rt, events) = listening(client(&broker.url(), THREE));
    let mut chain = Chain::new(rt);
    assert_eq!(members(&chain.step()), ["a", "b", "c"]);
    eventually("a report", || {
        let told = format!("{:?} {:?}", chain.rt.inventory().unavailable, events.lock().unwrap());
        told.contains("several agents are called `c`")
    });
    chain.verify();
}

#[test]
#[ignore = "needs nats-server"]
fn what_keeps_a_client_from_its_agents_is_named() {
    let mut broker = Broker::on_loopback();
    let open = |url: &str, more: &str| {
        builder("", &format!("nats.silence = '1s'\n{more}")).nats(url).open()
    };
    refused(
        open(&broker.url(), ""),
        ErrorKind::NoDevice,
        &["no agent answers at nats://127.0.0.1"],
    );
    refused(
        open(&broker.url(), "nats.agents = ['x']"),
        ErrorKind::NoDevice,
        &["`x` does not answer"],
    );
    refused(
        open(&broker.url(), "nats.user = 'a.>'"),
        ErrorKind::InvalidInput,
        &["not a valid name"],
    );
    broker.kill();
    refused(open(&broker.url(), ""), ErrorKind::NoDevice, &["cannot connect to nats://127.0.0.1"]);
    let small = Broker::with("listen: \"127.0.0.1:-1\"\nmax_payload: 1024");
    refused(open(&small.url(), ""), ErrorKind::InvalidInput, &["max_payload"]);
}
