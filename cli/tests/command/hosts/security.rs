//! The manual's broker, and brokers that are too open, in a network that each test makes.

use super::agent::Agent;
use super::broker::Broker;
use super::deployment::Deployment;
use super::namespace::{HOST, in_own_network};
use crate::support::{ADD_RESULT, Sandbox, load, wait_until};

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

#[test]
#[ignore = "needs nats-server"]
fn without_credentials_nothing_runs_and_no_secret_is_ever_shown_needs_nats() {
    if !in_own_network() {
        return;
    }
    let deployment = Deployment::new();
    let (_broker, sandbox) =
        (Broker::with(&deployment.installed("broker", "nats.conf")), &deployment.0);
    let agents = ["a", "b", "c"].map(|name| deployment.agent(name));
    let (url, ca) = (format!("tls://{HOST}:4222"), deployment.path("broker/broker.pem"));

    sandbox.run(&["--nats", &url, "--nats-ca", &ca]).failed(2, "invalid_input", &["credentials"]);
    // On the broker's own host the client has no objection, and the broker must refuse.
    sandbox.run(&["--nats", "nats://127.0.0.1:4222"]).failed(1, "no_device", &["cannot connect"]);
    let guess = format!("tls://alice:hunter2@{HOST}:4222");
    let finished = sandbox.run(&["--nats", &guess, "--nats-ca", &ca]);
    finished.failed(1, "no_device", &["authorization violation"]);
    assert!(!(finished.stdout + &finished.stderr).contains("hunter2"));
    let stranger = block_on(deployment.options().connect(&url));
    assert!(stranger.is_err_and(|error| error.to_string().contains("authorization violation")));
    for agent in &agents {
        assert!(agent.children().is_empty() && !agent.log().contains("client_joined"));
    }

    let in_address = format!("tls://bob:{}@{HOST}:4222", deployment.password("bob"));
    let mut shown = String::new();
    for how in [
        &["--policy", "alice/policy.toml"][..],
        &["--policy", "bob/policy.toml", "--nats", &in_address],
    ] {
        let finished = sandbox.run(&[how, &["--log", "json"]].concat());
        assert_eq!(finished.ok()["launches"][0]["separation"], "host");
        assert_eq!(load::<i32>(sandbox.path("out/b.npy")), ADD_RESULT);
        shown += &(finished.stdout + &finished.stderr);
    }
    shown.extend(agents.iter().map(Agent::log));
    assert!(shown.contains("alice.") && shown.contains("bob."));
    assert!(
        ["alice", "bob", "a", "b", "c"]
            .iter()
            .all(|user| !shown.contains(&deployment.password(user)))
    );
}

#[test]
#[ignore = "needs nats-server"]
fn nobody_can_speak_for_another_or_listen_in_needs_nats() {
    if !in_own_network() {
        return;
    }
    let deployment = Deployment::new();
    let broker = Broker::with(&deployment.installed("broker", "nats.conf"));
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
            let options =
                deployment.options().user_and_password(user.into(), deployment.password(user));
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
    let policy = deployment.path("a/policy.toml");
    let impostor = Agent::with(Sandbox::new(), &["--name", "b", "--policy", &policy]);
    wait_until("it complains", || impostor.log().to_lowercase().contains("permissions violation"));
}

#[test]
#[ignore = "needs nats-server"]
fn an_agent_refuses_a_broker_that_is_open_unencrypted_or_not_vouched_for_needs_nats() {
    if !in_own_network() {
        return;
    }
    let deployment = Deployment::new();
    let whole = deployment.installed("broker", "nats.conf");
    let agent =
        || deployment.0.tercet(&["agent", "--json", "--name", "a", "--policy", "a/policy.toml"]);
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
    let other = Deployment::new();
    let _broker = Broker::with(&whole.replace(&deployment.path("broker"), &other.path("broker")));
    agent().failed(1, "no_device", &["certificate"]);
}
