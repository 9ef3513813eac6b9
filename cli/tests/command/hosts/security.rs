//! The manual's broker, and brokers that are too open, in a network that each test makes.

use super::Agent;
use super::broker::Broker;
use crate::support::{ADD_RESULT, Scratch, in_repository, load, wait_until};
use async_nats::ConnectOptions;
use std::process::Command;

/// Not a loopback address. It exists only in the test's own network, which reaches no other.
pub const HOST: &str = "192.0.2.1";

/// Runs the calling test again in a new network namespace, and says whether this is that run.
pub fn in_own_network() -> bool {
    if std::env::var_os("TERCET_TEST_ALONE").is_some() {
        return true;
    }
    let script = format!("ip link set lo up && ip address add {HOST}/32 dev lo && exec \"$@\"");
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "sh", "-c", &script, "sh"]);
    command.arg(std::env::current_exe().unwrap()).env("TERCET_TEST_ALONE", "1");
    let thread = std::thread::current();
    let output = command.args([thread.name().unwrap(), "--exact", "--ignored"]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
    false
}

/// What the manual's script makes, with each host's folder left where it was written.
pub struct Site(pub Scratch);

impl Site {
    pub fn new() -> Self {
        let scratch = Scratch::with_job(&[]);
        let mut setup = scratch.program(in_repository("examples/hosts/setup"));
        scratch.start(setup.args([HOST, "alice,bob", "a,b,c"])).finish().expect_status(0);
        let site = Self(scratch);
        for user in ["alice", "bob", "a", "b", "c"] {
            let policy = site.installed(user, "policy.toml") + "silence = '20s'\n";
            site.0.write(&format!("{user}/policy.toml"), policy);
        }
        site
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path(name).to_str().unwrap().into()
    }

    pub fn installed(&self, user: &str, file: &str) -> String {
        let text = String::from_utf8(self.0.read(&format!("{user}/{file}"))).unwrap();
        text.replace("/etc/tercet", &self.path(user))
    }

    fn password(&self, user: &str) -> String {
        self.installed(user, "password").trim().into()
    }

    pub fn agent(&self, name: &str) -> Agent {
        let policy = self.path(&format!("{name}/policy.toml"));
        Agent::with(Scratch::new(), &["--name", name, "--policy", &policy])
    }

    fn options(&self) -> ConnectOptions {
        ConnectOptions::new().add_root_certificates(self.0.path("broker/broker.pem"))
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

#[test]
#[ignore = "needs nats-server"]
fn without_credentials_nothing_runs_and_no_secret_is_ever_shown_needs_nats() {
    if !in_own_network() {
        return;
    }
    let site = Site::new();
    let (_broker, scratch) = (Broker::with(&site.installed("broker", "nats.conf")), &site.0);
    let agents = ["a", "b", "c"].map(|name| site.agent(name));
    let (url, ca) = (format!("tls://{HOST}:4222"), site.path("broker/broker.pem"));

    scratch.run(&["--nats", &url, "--nats-ca", &ca]).failed(2, "invalid_input", &["credentials"]);
    // On the broker's own host the client has no objection, and the broker must refuse.
    scratch.run(&["--nats", "nats://127.0.0.1:4222"]).failed(1, "no_device", &["cannot connect"]);
    let guess = format!("tls://alice:hunter2@{HOST}:4222");
    let ran = scratch.run(&["--nats", &guess, "--nats-ca", &ca]);
    ran.failed(1, "no_device", &["authorization violation"]);
    assert!(!(ran.stdout + &ran.stderr).contains("hunter2"));
    let stranger = block_on(site.options().connect(&url));
    assert!(stranger.is_err_and(|error| error.to_string().contains("authorization violation")));
    for agent in &agents {
        assert!(agent.children().is_empty() && !agent.log().contains("client_joined"));
    }

    let in_address = format!("tls://bob:{}@{HOST}:4222", site.password("bob"));
    let mut shown = String::new();
    for how in [
        &["--policy", "alice/policy.toml"][..],
        &["--policy", "bob/policy.toml", "--nats", &in_address],
    ] {
        let ran = scratch.run(&[how, &["--log", "json"]].concat());
        assert_eq!(ran.ok()["launches"][0]["separation"], "host");
        assert_eq!(load::<i32>(scratch.path("out/b.npy")), ADD_RESULT);
        shown += &(ran.stdout + &ran.stderr);
    }
    shown.extend(agents.iter().map(Agent::log));
    assert!(shown.contains("alice.") && shown.contains("bob."));
    assert!(
        ["alice", "bob", "a", "b", "c"].iter().all(|user| !shown.contains(&site.password(user)))
    );
}

#[test]
#[ignore = "needs nats-server"]
fn nobody_can_speak_for_another_or_listen_in_needs_nats() {
    if !in_own_network() {
        return;
    }
    let site = Site::new();
    let broker = Broker::with(&site.installed("broker", "nats.conf"));
    let forbidden = [
        ("bob", "Subscription", "tercet.client.alice.*.*"),
        ("bob", "Subscription", "tercet.agent.a.alice.*"),
        ("bob", "Publish", "tercet.agent.a.alice.1"),
        ("bob", "Publish", "tercet.client.alice.1.a"),
        ("a", "Publish", "tercet.client.alice.1.b"),
        ("a", "Publish", "tercet.agent.b.a.1"),
        ("a", "Subscription", "tercet.agent.b.*.*"),
        ("a", "Subscription", "tercet.client.alice.*.b"),
    ];
    for (user, act, subject) in forbidden {
        block_on(async {
            let options = site.options().user_and_password(user.into(), site.password(user));
            let client = options.connect(format!("tls://{HOST}:4222")).await.unwrap();
            let _subscription = match act {
                "Publish" => client.publish(subject, "x".into()).await.map(|()| None).unwrap(),
                _ => Some(client.subscribe(subject).await.unwrap()),
            };
            client.flush().await.unwrap();
            let refusal = format!("{act} Violation - User {user:?}, Subject {subject:?}");
            wait_until(&refusal, || broker.log().contains(&refusal));
        });
    }

    // An agent that takes another's name with its own password hears nothing, and says why.
    let policy = site.path("a/policy.toml");
    let impostor = Agent::with(Scratch::new(), &["--name", "b", "--policy", &policy]);
    wait_until("it complains", || impostor.log().to_lowercase().contains("permissions violation"));
}

#[test]
#[ignore = "needs nats-server"]
fn an_agent_refuses_a_broker_that_is_open_unencrypted_or_not_vouched_for_needs_nats() {
    if !in_own_network() {
        return;
    }
    let site = Site::new();
    let whole = site.installed("broker", "nats.conf");
    let agent = || site.0.tercet(&["agent", "--json", "--name", "a", "--policy", "a/policy.toml"]);
    let without_tls = whole.lines().filter(|line| !line.starts_with("tls"));
    for (configuration, status, kind, says) in [
        (
            whole.split("authorization").next().unwrap().into(),
            2,
            "invalid_input",
            "have no credentials",
        ),
        (whole.clone() + "no_auth_user: bob", 2, "invalid_input", "have no credentials"),
        (without_tls.collect::<Vec<_>>().join("\n"), 1, "no_device", "it does not offer TLS"),
    ] {
        let _broker = Broker::with(&configuration);
        agent().failed(status, kind, &[says]);
    }
    let other = Site::new();
    let _broker = Broker::with(&whole.replace(&site.path("broker"), &other.path("broker")));
    agent().failed(1, "no_device", &["certificate"]);
}
