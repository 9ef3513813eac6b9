//! Jobs and the other commands, on agents.

use super::agent::{Agent, THREE_HOSTS};
use super::broker::Broker;
use crate::support::{ADD_RESULT, Sandbox, column, in_repository, load, run_example, wait_until};
use rustix::process::Signal;
use serde_json::json;

#[test]
#[ignore = "needs nats-server and PoCL"]
fn three_agents_run_the_examples_needs_nats() {
    let broker = Broker::on_loopback();
    let url = broker.url();
    // One example is CUDA and OpenCL alone, so the agents offer PoCL too.
    let offer =
        |name| Agent::with(Sandbox::new(), &["--nats", &url, "--name", name, "--devices", "cpu"]);
    let _agents = ["a", "b", "c"].map(offer);
    let examples = std::fs::read_dir(in_repository("examples")).unwrap().map(Result::unwrap);
    // A library must be built first.
    let is_ready = |job: String| !job.contains("library =");
    let job_in =
        |folder: &std::fs::DirEntry| std::fs::read_to_string(folder.path().join("job.toml"));
    let examples: Vec<_> = examples.filter(|it| job_in(it).is_ok_and(is_ready)).collect();
    assert!(examples.len() >= 7);
    for example in examples {
        let (name, sandbox) = (example.file_name().into_string().unwrap(), Sandbox::new());
        run_example(&sandbox, &name, &["--devices", "cpu"]);
        let here = sandbox.json("out/receipt.json");
        sandbox.write("policy.toml", THREE_HOSTS);
        let ballots = run_example(&sandbox, &name, &["--nats", &url, "--policy", "policy.toml"]);
        let there = sandbox.json("out/receipt.json");
        assert_eq!(column(&ballots, "member"), ["a", "b", "c"], "{name}");
        assert!(column(&there["launches"], "separation").iter().all(|level| *level == "host"));
        assert!(column(&there["launches"][0]["shared"], "what").contains(&&json!("machine")));
        assert_eq!(there["outputs"], here["outputs"], "{name}");
    }
}

#[test]
#[ignore = "needs nats-server"]
fn agents_need_none_of_the_include_folders_needs_nats() {
    let broker = Broker::on_loopback();
    let (_agents, url) = (Agent::three(&broker.url()), broker.url());
    let sandbox = crate::includes::project("portable");
    sandbox.write("policy.toml", THREE_HOSTS);
    let receipt = sandbox.run(&["--nats", &url, "--policy", "policy.toml"]).ok();
    assert_eq!(column(&receipt["launches"][0]["ballots"], "member"), ["a", "b", "c"]);
    assert_eq!(load::<i32>(sandbox.path("out/b.npy")), ADD_RESULT);
}

#[test]
#[ignore = "needs nats-server"]
fn a_lying_agent_is_outvoted_and_quarantined_needs_nats() {
    let broker = Broker::on_loopback();
    let (_agents, url) = (Agent::three(&broker.url()), broker.url());
    let sandbox = Sandbox::with_job_and("[run]\nrepeat = 30\n");
    sandbox.write("policy.toml", THREE_HOSTS);
    let on_agents = ["--nats", &url, "--policy", "policy.toml", "--json"];
    let tercet = |args: &[&str]| sandbox.tercet(&[args, &on_agents].concat());

    let receipt = tercet(&["run", "job.toml", "--inject", "bitflip:device=b/cpu,rate=1"]).ok();
    assert_eq!(load::<i32>(sandbox.path("out/b.npy")), ADD_RESULT.map(|once| 30 * once));
    let first = &receipt["launches"][0];
    assert_eq!(column(&first["ballots"], "outcome"), ["agreed", "dissented", "agreed"]);
    assert_eq!(receipt["quarantined"], json!(["b/cpu"]));
    sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);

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
    let (_agents, sandbox) = (Agent::three(&broker.url()), Sandbox::with_job(&[]));
    sandbox.write("policy.toml", format!("{THREE_HOSTS}nats.servers = ['{}']", broker.url()));
    let mut receipt = sandbox.run(&["--policy", "policy.toml"]).ok();
    receipt["launches"][0]["ballots"][1]["device"] = json!("a/cpu");
    sandbox.write("out/receipt.json", receipt.to_string());
    let verdict = sandbox.tercet(&["verify", "out/receipt.json", "--json"]);
    assert!(verdict.expect_status(1).stdout.contains("`member` that does not match"));
}

#[test]
#[ignore = "needs nats-server"]
fn an_agent_that_is_stopped_ends_its_workers_and_exits_cleanly_needs_nats() {
    let broker = Broker::on_loopback();
    let mut agents = Agent::three(&broker.url());
    let policy = tercet::Policy::from_toml(THREE_HOSTS).unwrap();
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
fn a_bad_name_or_address_is_refused_before_any_connection() {
    let sandbox = Sandbox::new();
    let agent = |name: &str, url: &str| {
        sandbox.tercet(&["agent", "--json", &format!("--name={name}"), "--nats", url])
    };
    for name in ["a.b", "*", ">", "a b", "", "a\r\nSUB > 1"] {
        agent(name, "nats://broker.invalid").failed(2, "invalid_input", &["not a valid name"]);
    }
    agent("a", "").failed(2, "invalid_input", &["needs a broker's address"]);
    agent("a", "nats://broker.invalid").failed(2, "invalid_input", &["TLS", "credentials"]);
    agent("a", "tls://broker.invalid").failed(2, "invalid_input", &["needs credentials"]);
    let finished = agent("a", "nats://a:hunter2@broker.invalid");
    finished.failed(2, "invalid_input", &["needs TLS"]);
    assert!(!(finished.stdout + &finished.stderr).contains("hunter2"));
}

#[test]
fn a_password_in_a_policy_is_refused_and_not_quoted() {
    let sandbox = Sandbox::with_job(&[]);
    for (policy, says) in [
        ("'tls://a:hunter2@h']", "holds a secret"),
        ("tls://a:hunter2@h]", "TOML"),
        ("]\npassword = 'hunter2'", "`password_file`"),
    ] {
        sandbox.write("policy.toml", format!("[nats]\nservers = [{policy}"));
        let finished = sandbox.run(&["--policy", "policy.toml"]);
        let receipt = String::from_utf8(sandbox.read("out/receipt.failed.json")).unwrap();
        let said = finished.expect_status(2).stdout.clone() + &finished.stderr + &receipt;
        assert!(said.contains(says) && !said.contains("hunter2"), "{said}");
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_command_that_ends_tells_the_agents_needs_nats() {
    let (broker, sandbox) = (Broker::on_loopback(), Sandbox::with_job(&[]));
    let agent = Agent::start(&broker.url(), "a");
    // The agent would wait a quarter of an hour for a client that left without a word.
    sandbox.write("policy.toml", "nats.agents = ['a']\nnats.silence = '5m'");
    let on_agents = ["--nats", &broker.url(), "--policy", "policy.toml"];
    let commands = [&["run", "job.toml"][..], &["qualify", "job.toml"], &["devices"]];
    for (count, command) in (1..).zip(commands) {
        sandbox.tercet(&[command, &on_agents].concat()).expect_status(0);
        wait_until(command[0], || agent.log().matches(" left").count() == count);
    }
}

#[test]
fn an_agent_that_waits_for_its_broker_can_be_interrupted() {
    let (mute, sandbox) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), Sandbox::new());
    sandbox.write("policy.toml", "nats.silence = '5m'");
    let url = mute.local_addr().unwrap().to_string();
    let args = ["agent", "--name", "a", "--nats", &url, "--policy", "policy.toml"];
    let mut agent = Agent { process: sandbox.command(&args).spawn().unwrap(), sandbox };
    let _connection = mute.accept().unwrap();
    agent.signal(Signal::INT);
    wait_until("it ends", || agent.process.try_wait().unwrap().is_some());
    assert!(agent.log().contains("interrupted by SIGINT"), "{}", agent.log());
}
