//! Jobs and the other commands, on agents.

use super::broker::Broker;
use super::{Agent, THREE};
use crate::examples::run_example;
use crate::support::{ADD_RESULT, Scratch, column, in_repository, load, wait_until};
use rustix::process::Signal;
use serde_json::json;

#[test]
#[ignore = "needs nats-server and PoCL"]
fn three_agents_run_the_examples_needs_nats() {
    let broker = Broker::on_loopback();
    let url = broker.url();
    // One example is CUDA and OpenCL alone, so the agents offer PoCL too.
    let offer =
        |name| Agent::with(Scratch::new(), &["--nats", &url, "--name", name, "--devices", "cpu"]);
    let _agents = ["a", "b", "c"].map(offer);
    let examples = std::fs::read_dir(in_repository("examples")).unwrap().map(Result::unwrap);
    let examples: Vec<_> = examples.filter(|it| it.path().join("job.toml").exists()).collect();
    assert!(examples.len() >= 7);
    for example in examples {
        let (name, scratch) = (example.file_name().into_string().unwrap(), Scratch::new());
        run_example(&scratch, &name, &["--devices", "cpu"]);
        let here = scratch.json("out/receipt.json");
        scratch.write("policy.toml", THREE);
        let ballots = run_example(&scratch, &name, &["--nats", &url, "--policy", "policy.toml"]);
        let there = scratch.json("out/receipt.json");
        assert_eq!(column(&ballots, "member"), ["a", "b", "c"], "{name}");
        assert!(column(&there["launches"], "separation").iter().all(|level| *level == "host"));
        assert!(column(&there["launches"][0]["shared"], "what").contains(&&json!("machine")));
        assert_eq!(there["outputs"], here["outputs"], "{name}");
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_lying_agent_is_outvoted_and_quarantined_needs_nats() {
    let broker = Broker::on_loopback();
    let (_agents, url) = (Agent::three(&broker.url()), broker.url());
    let scratch = Scratch::with_job_and("[run]\nrepeat = 30\n");
    scratch.write("policy.toml", THREE);
    let on_agents = ["--nats", &url, "--policy", "policy.toml", "--json"];
    let tercet = |args: &[&str]| scratch.tercet(&[args, &on_agents].concat());

    let receipt = tercet(&["run", "job.toml", "--inject", "bitflip:device=b/cpu,rate=1"]).ok();
    assert_eq!(load::<i32>(scratch.path("out/b.npy")), ADD_RESULT.map(|once| 30 * once));
    let first = &receipt["launches"][0];
    assert_eq!(column(&first["ballots"], "outcome"), ["agreed", "dissented", "agreed"]);
    assert_eq!(receipt["quarantined"], json!(["b/cpu"]));
    scratch.tercet(&["verify", "out/receipt.json"]).expect_status(0);

    let devices = &tercet(&["devices"]).ok()["devices"];
    assert_eq!(column(devices, "id"), ["a/cpu", "b/cpu", "c/cpu"]);
    assert_eq!(devices[1]["health"]["state"], "quarantined");
    let launch = &tercet(&["run", "job.toml"]).ok()["launches"][0];
    assert_eq!(
        (column(&launch["ballots"], "member"), &launch["degraded"]),
        (vec![&json!("a"), &json!("c")], &json!(true))
    );
    assert_eq!(tercet(&["quarantine", "release", "b/cpu"]).ok()["tested"], true);
    assert_eq!(tercet(&["run", "job.toml"]).ok()["summary"]["unanimous"], 30);
}

#[test]
#[ignore = "needs nats-server"]
fn a_receipt_that_counts_one_host_twice_does_not_verify_needs_nats() {
    let broker = Broker::on_loopback();
    let (_agents, scratch) = (Agent::three(&broker.url()), Scratch::with_job(&[]));
    scratch.write("policy.toml", format!("{THREE}nats.servers = ['{}']", broker.url()));
    let mut receipt = scratch.run(&["--policy", "policy.toml"]).ok();
    receipt["launches"][0]["ballots"][1]["device"] = json!("a/cpu");
    scratch.write("out/receipt.json", receipt.to_string());
    let verdict = scratch.tercet(&["verify", "out/receipt.json", "--json"]);
    assert!(verdict.expect_status(1).stdout.contains("counts as a member that it is not"));
}

#[test]
#[ignore = "needs nats-server"]
fn an_agent_that_is_stopped_ends_its_workers_and_exits_cleanly_needs_nats() {
    let broker = Broker::on_loopback();
    let mut agents = Agent::three(&broker.url());
    let policy = tercet::Policy::from_toml(THREE).unwrap();
    let rt = tercet::Runtime::builder().policy(policy).nats(&broker.url()).stateless().open();
    let rt = rt.unwrap();
    let _kernel = rt.kernel(tercet::Source::portable("k", "kernel void k() {}")).unwrap();
    let children = agents[0].children();
    assert!(!children.is_empty());
    agents[0].signal(Signal::TERM);
    assert_eq!(agents[0].process.wait().unwrap().code(), Some(0));
    assert!(children.iter().all(|child| !std::fs::exists(format!("/proc/{child}")).unwrap()));
    let is_lost = || rt.health("a/cpu").unwrap() == tercet::HealthState::Lost;
    wait_until("the client knows", is_lost);
}

#[test]
fn a_name_or_an_address_that_will_not_do_is_refused_before_any_connection() {
    let scratch = Scratch::new();
    let agent = |name: &str, url: &str| {
        scratch.tercet(&["agent", "--json", &format!("--name={name}"), "--nats", url])
    };
    for name in ["a.b", "*", ">", "a b", "", "a\r\nSUB > 1"] {
        agent(name, "nats://broker.invalid").failed(2, "invalid_input", &["is no name"]);
    }
    agent("a", "").failed(2, "invalid_input", &["needs a broker's address"]);
    agent("a", "nats://broker.invalid").failed(2, "invalid_input", &["TLS", "credentials"]);
    agent("a", "tls://broker.invalid").failed(2, "invalid_input", &["needs credentials"]);
    let ran = agent("a", "nats://a:hunter2@broker.invalid");
    ran.failed(2, "invalid_input", &["needs TLS"]);
    assert!(!(ran.stdout + &ran.stderr).contains("hunter2"));
}

#[test]
fn a_password_in_a_policy_is_refused_and_not_quoted() {
    let scratch = Scratch::with_job(&[]);
    for (policy, says) in [
        ("'tls://a:hunter2@h']", "holds a secret"),
        ("tls://a:hunter2@h]", "TOML"),
        ("]\npassword = 'hunter2'", "`password_file`"),
    ] {
        scratch.write("policy.toml", format!("[nats]\nservers = [{policy}"));
        let ran = scratch.run(&["--policy", "policy.toml"]);
        let receipt = String::from_utf8(scratch.read("out/receipt.failed.json")).unwrap();
        let said = ran.expect_status(2).stdout.clone() + &ran.stderr + &receipt;
        assert!(said.contains(says) && !said.contains("hunter2"), "{said}");
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_command_that_ends_takes_its_leave_of_the_agents_needs_nats() {
    let (broker, scratch) = (Broker::on_loopback(), Scratch::with_job(&[]));
    let agent = Agent::start(&broker.url(), "a");
    // An agent would wait a quarter of an hour for it.
    scratch.write("policy.toml", "nats.agents = ['a']\nnats.silence = '5m'");
    let on_agents = ["--nats", &broker.url(), "--policy", "policy.toml"];
    let commands = [&["run", "job.toml"][..], &["qualify", "job.toml"], &["devices"]];
    for (count, command) in (1..).zip(commands) {
        scratch.tercet(&[command, &on_agents].concat()).expect_status(0);
        wait_until(command[0], || agent.log().matches(" left").count() == count);
    }
}

#[test]
fn an_agent_that_waits_for_its_broker_can_be_interrupted() {
    let (mute, scratch) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), Scratch::new());
    scratch.write("policy.toml", "nats.silence = '5m'");
    let url = mute.local_addr().unwrap().to_string();
    let args = ["agent", "--name", "a", "--nats", &url, "--policy", "policy.toml"];
    let mut agent = Agent { process: scratch.command(&args).spawn().unwrap(), scratch };
    let _connection = mute.accept().unwrap();
    agent.signal(Signal::INT);
    wait_until("it ends", || agent.process.try_wait().unwrap().is_some());
    assert!(agent.log().contains("interrupted by SIGINT"), "{}", agent.log());
}
