//! The certificates, passwords and policies that the manual's setup script makes.

use super::agent::Agent;
use super::namespace::HOST;
use crate::support::{Sandbox, in_repository};
use async_nats::ConnectOptions;

/// What the manual's script makes, with each host's folder left where it was written.
pub struct Deployment(pub Sandbox);

impl Deployment {
    pub fn new() -> Self {
        let sandbox = Sandbox::with_job(&[]);
        let mut setup = sandbox.program(in_repository("examples/hosts/setup"));
        sandbox.start(setup.args([HOST, "alice,bob", "a,b,c"])).finish().expect_status(0);
        let deployment = Self(sandbox);
        for user in ["alice", "bob", "a", "b", "c"] {
            let policy = deployment.installed(user, "policy.toml") + "silence = '20s'\n";
            deployment.0.write(&format!("{user}/policy.toml"), policy);
        }
        deployment
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path(name).to_str().unwrap().into()
    }

    pub fn installed(&self, user: &str, file: &str) -> String {
        let text = String::from_utf8(self.0.read(&format!("{user}/{file}"))).unwrap();
        text.replace("/etc/tercet", &self.path(user))
    }

    pub fn password(&self, user: &str) -> String {
        self.installed(user, "password").trim().into()
    }

    pub fn agent(&self, name: &str) -> Agent {
        let policy = self.path(&format!("{name}/policy.toml"));
        Agent::with(Sandbox::new(), &["--name", name, "--policy", &policy])
    }

    pub fn options(&self) -> ConnectOptions {
        ConnectOptions::new().add_root_certificates(self.0.path("broker/broker.pem"))
    }
}
