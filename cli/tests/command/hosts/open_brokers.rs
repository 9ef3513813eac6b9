//! Brokers that let in anyone, in a network that each test makes.

use super::agent::Agent;
use super::broker::Broker;
use super::deployment::Deployment;
use super::namespace::{HOST, in_own_network};
use crate::support::{Sandbox, wait_until};
use tercet::{ErrorKind, Event, Policy, Runtime, Source};

const URL: &str = "nats://127.0.0.1:4222";
const LOCAL: &str = "listen: \"127.0.0.1:4222\"\n";
const EVERYWHERE: &str = "listen: \"0.0.0.0:4222\"\n";
const SYSTEM_ACCOUNT: &str = "accounts { $SYS { users: [{ user: admin, password: example }] } }\n";
const REFUSAL: &str = "listens beyond loopback and lets in clients that have no credentials";

/// Both an agent and a client refuse to start, and name the broker on this `port`.
#[track_caller]
fn both_refuse(sandbox: &Sandbox, options: &[&str], port: &str) {
    for command in [&["devices"][..], &["agent", "--name", "a"]] {
        let finished = sandbox.tercet(&[command, options, &["--json"]].concat());
        finished.failed(2, "invalid_input", &[REFUSAL, port]);
    }
}

#[track_caller]
fn ends_with(mut agent: Agent, words: &str) {
    wait_until("the agent ends", || agent.process.try_wait().unwrap().is_some());
    assert_eq!(agent.process.wait().unwrap().code(), Some(2));
    assert!(agent.log().contains(words), "{}", agent.log());
}

/// A cluster's first member, and the lines that make another broker join it.
fn first_member(configuration: &str) -> (Broker, String) {
    let cluster = "cluster { name: all, listen: \"127.0.0.1:-1\"";
    let first = Broker::with(&format!("{configuration}\n{cluster} }}"));
    let joining = format!("{cluster}, routes: [\"nats://{}\"] }}", first.route.as_ref().unwrap());
    (first, joining)
}

#[test]
#[ignore = "needs nats-server"]
fn a_broker_is_refused_by_what_it_does_whatever_it_says_needs_nats() {
    if !in_own_network() {
        return;
    }
    let sandbox = Sandbox::new();
    for configuration in [
        EVERYWHERE.into(),
        "listen: \"[::]:4222\"".into(),
        format!("{EVERYWHERE}{SYSTEM_ACCOUNT}"),
        format!("{EVERYWHERE}client_advertise: \"127.0.0.1:4222\""),
        format!(
            "{EVERYWHERE}authorization {{ users: [{{ user: al, password: x }}] }}\nno_auth_user: al"
        ),
    ] {
        let _broker = Broker::with(&configuration);
        both_refuse(&sandbox, &["--nats", URL], ":4222");
    }
    // A broker that accepts credentials is still open, unless it demands them of everyone.
    let lax = Broker::with(&format!("{EVERYWHERE}{SYSTEM_ACCOUNT}"));
    both_refuse(&sandbox, &["--nats", "admin:example@localhost:4222"], ":4222");
    drop(lax);
    let _strict =
        Broker::with(&format!("{EVERYWHERE}authorization {{ user: admin, password: example }}"));
    Agent::start("admin:example@localhost:4222", "a");
}

#[test]
#[ignore = "needs nats-server"]
fn one_open_broker_of_a_list_is_enough_and_one_that_is_away_is_no_obstacle_needs_nats() {
    if !in_own_network() {
        return;
    }
    let (_local, list) = (Broker::with(LOCAL), format!("{URL},127.0.0.1:4223"));
    let agent = Agent::start(&list, "a");
    drop(agent);
    let _open = Broker::with("listen: \"0.0.0.0:4223\"");
    both_refuse(&Sandbox::new(), &["--nats", &list], ":4223");
}

#[test]
#[ignore = "needs nats-server"]
fn an_open_member_of_the_cluster_is_found_though_it_is_not_listed_needs_nats() {
    if !in_own_network() {
        return;
    }
    let (_first, joining) = first_member(LOCAL);
    let agent = Agent::start(URL, "a");
    let _open = Broker::with(&format!("listen: \"{HOST}:4223\"\n{SYSTEM_ACCOUNT}{joining}"));
    ends_with(agent, REFUSAL);
    both_refuse(&Sandbox::new(), &["--nats", URL], ":4223");
}

#[test]
#[ignore = "needs nats-server"]
fn a_cluster_with_tls_is_failed_over_to_and_refused_for_an_open_member_needs_nats() {
    if !in_own_network() {
        return;
    }
    let deployment = Deployment::new();
    let whole = deployment.installed("broker", "nats.conf");
    let at = |port: &str| whole.replace("0.0.0.0:4222", &format!("{HOST}:{port}"));
    let without_users = at("4224").split("authorization").next().unwrap().to_owned();
    let (_first, joining) = first_member(&at("4223"));
    let listed = Broker::with(&(at("4222") + &joining));
    let options = ["--policy", "a/policy.toml"];
    for open in [without_users, format!("listen: \"{HOST}:4224\"\n")] {
        let agent = deployment.agent("a");
        let _open = Broker::with(&(open + &joining));
        ends_with(agent, REFUSAL);
        both_refuse(&deployment.0, &options, ":4224");
    }

    let both = format!("tls://{HOST}:4222,tls://{HOST}:4223");
    let policy = deployment.path("a/policy.toml");
    let _agent =
        Agent::with(Sandbox::new(), &["--name", "a", "--policy", &policy, "--nats", &both]);
    drop(listed);
    let policy = deployment.installed("alice", "policy.toml").replace(", \"b\", \"c\"", "");
    deployment.0.write("alice/policy.toml", policy);
    let found = deployment.0.tercet(&[
        "devices",
        "--json",
        "--policy",
        "alice/policy.toml",
        "--nats",
        &both,
    ]);
    assert_eq!(found.ok()["devices"][0]["id"], "a/cpu");
}

#[test]
#[ignore = "needs nats-server"]
fn a_broker_that_comes_back_open_is_sent_nothing_and_calls_fail_with_the_reason_needs_nats() {
    if !in_own_network() {
        return;
    }
    for more in ["", SYSTEM_ACCOUNT] {
        let (closed, (heard, events)) = (Broker::with(LOCAL), std::sync::mpsc::channel());
        let agent = Agent::start(URL, "a");
        let policy = Policy::from_toml("nats.agents = ['a']\nnats.silence = '20s'").unwrap();
        let builder = Runtime::builder().policy(policy).nats(URL).stateless();
        let rt = builder.listener(move |event| _ = heard.send(event.clone())).open().unwrap();
        let kernel = rt.kernel(Source::portable("k", "kernel void k() {}")).unwrap();
        kernel.launch([1]).run().unwrap();

        drop(closed);
        let open = Broker::with(&format!("{EVERYWHERE}trace: true\n{more}"));
        ends_with(agent, REFUSAL);
        let error = kernel.launch([1]).run().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::DeviceLost, "{error}");
        assert!(error.message().contains(REFUSAL), "{error}");
        wait_until(
            "the listener is told",
            || matches!(events.try_recv(), Ok(Event::Network { message }) if message.contains(REFUSAL)),
        );
        assert!(
            open.log().contains("CONNECT") && !open.log().contains("tercet."),
            "{}",
            open.log()
        );
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_broker_that_comes_back_asking_for_no_credentials_is_refused_needs_nats() {
    if !in_own_network() {
        return;
    }
    let deployment = Deployment::new();
    let whole = deployment.installed("broker", "nats.conf");
    let strict = Broker::with(&whole);
    let agent = deployment.agent("a");
    drop(strict);
    let lax = Broker::with(whole.split("authorization").next().unwrap());
    ends_with(agent, REFUSAL);
    drop(lax);

    // On loopback too, since its packets are not sealed with the user's key.
    let strict = Broker::with(&format!("{LOCAL}authorization {{ token: hunter2 }}"));
    let agent = Agent::start("hunter2@127.0.0.1:4222", "a");
    drop(strict);
    let _lax = Broker::with(LOCAL);
    ends_with(agent, "any user of this machine");
}
