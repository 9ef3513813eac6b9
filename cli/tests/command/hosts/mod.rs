//! `tercet agent` processes, and real brokers between them and their clients.

#[path = "../../../../tests/runtime/hosts/broker.rs"]
mod broker;
mod failures;
mod jobs;
mod logins;
mod open_brokers;
#[path = "../../../../tests/runtime/hosts/proxy.rs"]
mod proxy;
mod security;
mod users;

use crate::support::{Scratch, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use std::process::Child;

/// An agent that does not outlive its test.
struct Agent {
    process: Child,
    scratch: Scratch,
}

impl Agent {
    fn start(url: &str, name: &str) -> Self {
        Self::with(Scratch::new(), &["--nats", url, "--name", name])
    }

    fn three(url: &str) -> [Self; 3] {
        ["a", "b", "c"].map(|name| Self::start(url, name))
    }

    fn with(scratch: Scratch, args: &[&str]) -> Self {
        let process = scratch.command(&[&["agent"], args].concat()).spawn().unwrap();
        Self::ready(process, scratch)
    }

    fn ready(process: Child, scratch: Scratch) -> Self {
        let mut agent = Self { process, scratch };
        wait_until("the agent is ready", || {
            assert_eq!(agent.process.try_wait().unwrap(), None, "{}", agent.log());
            agent.log().contains("agent_ready")
        });
        agent
    }

    fn log(&self) -> String {
        String::from_utf8(self.scratch.read("stderr")).unwrap()
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// The ids of its workers and monitors.
    fn children(&self) -> Vec<String> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.process.id())).unwrap();
        let listed = threads.flat_map(|it| std::fs::read_to_string(it?.path().join("children")));
        listed.collect::<String>().split_whitespace().map(String::from).collect()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// Waits for all three, however busy the machine is.
const THREE: &str =
    "redundancy.separation = 'host'\nnats.agents = ['a', 'b', 'c']\nnats.silence = '20s'\n";
