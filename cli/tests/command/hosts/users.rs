//! Several users of one machine, on a broker that asks nobody who they are. Each user is a home
//! folder here.

use super::agent::Agent;
use super::broker::Broker;
use crate::support::{ADD_RESULT, Finished, Sandbox, column, load, npy, wait_until};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};

const REFUSAL: &str = "agent `a` does not share this user's key";

struct User(Sandbox);

impl User {
    fn new() -> Self {
        let home = Sandbox::with_job(&[]);
        home.write("policy.toml", "nats.agents = ['a']\nnats.silence = '1m'");
        Self(home)
    }

    fn command(&self, sandbox: &Sandbox, args: &[&str]) -> Command {
        let mut command = sandbox.command(args);
        command.env("HOME", self.0.path("")).env_remove("XDG_STATE_HOME");
        command
    }

    /// Starts this user's agent `a`, with a ledger of its own.
    fn agent(&self, url: &str) -> Agent {
        let sandbox = Sandbox::new();
        let args = ["agent", "--nats", url, "--name", "a", "--state", "ledger"];
        Agent::ready(self.command(&sandbox, &args).spawn().unwrap(), sandbox)
    }

    fn run(&self, url: &str) -> Finished {
        let args = ["run", "job.toml", "--json", "--policy", "policy.toml", "--nats", url];
        self.0.start(&mut self.command(&self.0, &args)).finish()
    }
}

/// A connection that gets a copy of every message.
struct Observer(BufReader<TcpStream>);

impl Observer {
    fn of(broker: &Broker) -> Self {
        let mut observer = Self(BufReader::new(TcpStream::connect(&broker.address).unwrap()));
        observer.0.get_mut().write_all(b"CONNECT {\"verbose\":false}\r\nSUB > 1\r\n").unwrap();
        observer.messages();
        observer
    }

    /// The subjects and payloads since the last call.
    fn messages(&mut self) -> Vec<(String, Vec<u8>)> {
        self.0.get_mut().write_all(b"PING\r\n").unwrap();
        let mut messages = Vec::new();
        loop {
            let mut line = String::new();
            assert_ne!(self.0.read_line(&mut line).unwrap(), 0);
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["PONG"] => return messages,
                ["MSG", subject, _, len] => {
                    let mut payload = vec![0; len.parse().unwrap()];
                    self.0.read_exact(&mut payload).unwrap();
                    messages.push((subject.into(), payload));
                }
                _ => {}
            }
        }
    }

    fn publish(&mut self, subject: &str, payload: &[u8]) {
        let head = format!("PUB {subject} {}\r\n", payload.len());
        self.0.get_mut().write_all(&[head.as_bytes(), payload, b"\r\n"].concat()).unwrap();
    }
}

#[test]
#[ignore = "needs nats-server"]
fn an_agent_serves_only_its_own_user_and_another_is_told_so_at_once_needs_nats() {
    // The broker asks for no password, so one that is given proves nothing.
    for login in ["", "al:hunter2@"] {
        let (broker, owner, other) = (Broker::on_loopback(), User::new(), User::new());
        let url = format!("{login}{}", broker.address);
        let (agent, mut observer) = (owner.agent(&url), Observer::of(&broker));

        let (began, key) = (Instant::now(), other.0.path(".local/state/tercet/key"));
        other.run(&url).failed(1, "no_device", &[REFUSAL, key.to_str().unwrap()]);
        assert!(began.elapsed() < Duration::from_secs(30), "it waited for its `silence`");
        assert!(agent.children().is_empty() && !agent.log().contains("client_joined"));
        let messages = observer.messages();
        let is_for_agent = |(subject, _): &(String, _)| subject.starts_with("tercet.agent.");
        assert!(!messages.is_empty() && !messages.iter().any(is_for_agent), "it began a stream");

        owner.run(&url).ok();
        assert_eq!(load::<i32>(owner.0.path("out/b.npy")), ADD_RESULT);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn another_users_agent_of_the_same_name_gets_no_work_and_no_vote_needs_nats() {
    let (broker, users) = (Broker::on_loopback(), [User::new(), User::new()]);
    let agents = users.each_ref().map(|user| user.agent(&broker.url()));
    let clients = || agents.each_ref().map(|agent| agent.log().matches("client_joined").count());
    for (user, served) in users.iter().zip([[1, 0], [1, 1]]) {
        let finished = user.run(&broker.url());
        assert_eq!(column(&finished.ok()["launches"][0]["ballots"], "outcome"), ["agreed"; 3]);
        assert!(!finished.stdout.contains(REFUSAL) && !finished.stdout.contains("several agents"));
        assert_eq!(clients(), served);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn what_crosses_the_broker_can_be_neither_read_nor_used_again_needs_nats() {
    let (broker, user) = (Broker::on_loopback(), User::new());
    let (agent, mut observer) = (user.agent(&broker.url()), Observer::of(&broker));
    let values = b"private values..";
    user.0.write("a.npy", npy("'<i4'", false, "(4,)", values));
    user.run(&broker.url()).ok();
    wait_until("the client has left", || agent.log().contains(" left"));

    let messages = observer.messages();
    assert!(messages.len() > 10);
    let (result, key) = (user.0.read("out/b.npy"), user.0.read(".local/state/tercet/key"));
    for secret in [&values[..], b"get_global_id", &result[result.len() - 16..], &key] {
        let holds =
            |(_, payload): &(_, Vec<u8>)| payload.windows(secret.len()).any(|it| it == secret);
        assert!(!messages.iter().any(holds), "{}", secret.escape_ascii());
    }

    messages.iter().for_each(|(subject, payload)| observer.publish(subject, payload));
    assert!(observer.messages().len() >= messages.len());
    // This run's messages come after the copies, so the copies have been handled when it ends.
    user.run(&broker.url()).ok();
    assert_eq!(agent.log().matches("client_joined").count(), 2, "{}", agent.log());
}

#[test]
#[ignore = "needs nats-server"]
fn with_no_place_for_the_key_only_a_broker_that_wants_credentials_will_do_needs_nats() {
    let (owner, keyless) = (User::new(), User::new());
    keyless.0.write(".local", "no folder");
    let lax = Broker::on_loopback();
    keyless.run(&lax.url()).failed(2, "invalid_input", &["tercet/key", "XDG_STATE_HOME"]);

    let strict = Broker::with("listen: \"127.0.0.1:-1\"\nauthorization { token: hunter2 }");
    let url = format!("hunter2@{}", strict.address);
    let _agent = owner.agent(&url);
    keyless.run(&url).ok();
    assert_eq!(load::<i32>(keyless.0.path("out/b.npy")), ADD_RESULT);
}
