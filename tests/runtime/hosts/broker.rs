//! Real `nats-server` processes, which end with their test. The command's tests and the benchmark
//! use this file too.
#![allow(dead_code, reason = "each of its users needs another part")]

use std::fs;
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub struct Broker {
    process: Child,
    folder: TempDir,
    /// `HOST:PORT`.
    pub address: String,
    /// Where other brokers of its cluster connect.
    pub route: Option<String>,
}

fn spawn(folder: &TempDir, more: &[String]) -> Child {
    let mut command = Command::new("nats-server");
    command.args(["-c", "nats.conf", "--ports_file_dir", ".", "-l", "log"]).args(more);
    command.current_dir(folder).stdin(Stdio::null()).spawn().expect("nats-server is not on PATH")
}

fn until<T>(folder: &TempDir, mut found: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        let log = || fs::read_to_string(folder.path().join("log")).unwrap_or_default();
        assert!(began.elapsed() < Duration::from_secs(60), "the broker did not start: {}", log());
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Broker {
    pub fn on_loopback() -> Self {
        Self::with("listen: \"127.0.0.1:-1\"")
    }

    pub fn with(configuration: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("nats.conf"), configuration).unwrap();
        let process = spawn(&folder, &[]);
        let ports = folder.path().join(format!("nats-server_{}.ports", process.id()));
        let ports: serde_json::Value =
            until(&folder, || serde_json::from_slice(&fs::read(&ports).ok()?).ok());
        let first = |key: &str| ports[key][0].as_str()?.split_once("://").map(|it| it.1.to_owned());
        Self { process, folder, address: first("nats").unwrap(), route: first("cluster") }
    }

    /// Brokers that each have a route to all the others.
    pub fn cluster(count: usize) -> Vec<Self> {
        let mut brokers = Vec::<Self>::new();
        for _ in 0..count {
            let routes = brokers.iter().flat_map(|broker| &broker.route);
            let routes: Vec<_> = routes.map(|route| format!("nats://{route}")).collect();
            brokers.push(Self::with(&format!(
                "listen: \"127.0.0.1:-1\"\n\
                 cluster {{ name: all, listen: \"127.0.0.1:-1\", routes: {routes:?} }}"
            )));
        }
        brokers
    }

    pub fn port(&self) -> &str {
        self.address.rsplit(':').next().unwrap()
    }

    pub fn url(&self) -> String {
        format!("nats://{}", self.address)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub fn kill(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }

    /// Starts a killed broker again, on the same ports.
    pub fn start_again(&mut self) {
        fs::remove_file(self.folder.path().join("log")).unwrap();
        let route = self.route.iter().flat_map(|at| ["--cluster".into(), format!("nats://{at}")]);
        let ports: Vec<String> = route.chain(["-p".into(), self.port().into()]).collect();
        self.process = spawn(&self.folder, &ports);
        until(&self.folder, || TcpStream::connect(&self.address).ok());
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.kill();
    }
}
