//! A `tercet agent` process.

use crate::support::{Sandbox, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use std::process::Child;

/// An agent that does not outlive its test.
pub struct Agent {
    pub process: Child,
    pub sandbox: Sandbox,
}

impl Agent {
    pub fn start(url: &str, name: &str) -> Self {
        Self::with(Sandbox::new(), &["--nats", url, "--name", name])
    }

    pub fn three(url: &str) -> [Self; 3] {
        ["a", "b", "c"].map(|name| Self::start(url, name))
    }

    pub fn with(sandbox: Sandbox, args: &[&str]) -> Self {
        let process = sandbox.command(&[&["agent"], args].concat()).spawn().unwrap();
        Self::ready(process, sandbox)
    }

    pub fn ready(process: Child, sandbox: Sandbox) -> Self {
        let mut agent = Self { process, sandbox };
        wait_until("the agent is ready", || {
            assert_eq!(agent.process.try_wait().unwrap(), None, "{}", agent.log());
            agent.log().contains("agent_ready")
        });
        agent
    }

    pub fn log(&self) -> String {
        String::from_utf8(self.sandbox.read("stderr")).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// The process ids of the agent's workers and monitors.
    pub fn children(&self) -> Vec<String> {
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

/// A policy for the agents `a`, `b` and `c`, which waits for all three however busy the machine is.
pub const THREE_HOSTS: &str =
    "redundancy.separation = 'host'\nnats.agents = ['a', 'b', 'c']\nnats.silence = '20s'\n";
