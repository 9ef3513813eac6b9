//! Finding out whom the brokers let in, by connecting to them with no credentials. A broker's own
//! `auth_required` is not enough: one with only a system account sets it, and still admits anyone.

use super::broker_access::{BrokerAccess, is_loopback};
use crate::error::{Error, Result};
use async_nats::{
    Client, ConnectError, ConnectErrorKind, ReconnectToServer, Server, ServerAddr, ServerInfo,
};
use futures_util::future::{join_all, select_all, try_join_all};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tercet_policies::{Blame, ErrorKind};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

/// The time between probes of an unreachable broker, and between looks at a cluster's members.
const PAUSE: Duration = Duration::from_millis(100);
/// The probe of a broker waits one pause for each failed connection to it, up to this many.
const MOST_PAUSES: usize = 5;

/// Whom a broker lets in with no credentials. Of several findings, the greatest holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Admits {
    /// The probe got no answer.
    Unknown,
    Nobody,
    LocalUsers,
    Anyone,
}

pub(super) struct AuthCheck {
    access: BrokerAccess,
    /// Whether packets are sealed with the user's key. The first connection settles it.
    uses_key: OnceLock<bool>,
    refusals: mpsc::Sender<Error>,
}

impl AuthCheck {
    /// The receiver is told of a broker that is refused after the start.
    pub fn new(access: &BrokerAccess) -> (Arc<Self>, mpsc::Receiver<Error>) {
        let (refusals, receiver) = mpsc::channel(1);
        (Arc::new(Self { access: access.clone(), uses_key: OnceLock::new(), refusals }), receiver)
    }

    /// Probes every broker, now and after each reconnection or change in the cluster. Says whether
    /// the user's key is needed to keep the machine's other users out.
    pub async fn start(self: Arc<Self>, client: &Client) -> Result<bool> {
        let client = client.clone();
        let situation = move || {
            let members = client.try_server_info().unwrap_or_default().connect_urls;
            (client.statistics().connects.load(Relaxed), members)
        };
        let mut probed = situation();
        let admits = self.probe_all(&probed.1).await?;
        if admits == Admits::Unknown {
            let message = format!(
                "cannot tell whether {} lets in anyone: a second connection got no answer",
                self.access
            );
            return Err(Error::of(ErrorKind::NoDevice, Blame::Host, message));
        }
        let needs_key = admits != Admits::Nobody || !self.access.has_credentials();
        let _ = self.uses_key.set(needs_key);
        tokio::spawn(async move {
            loop {
                sleep(PAUSE).await;
                let now = situation();
                if now != probed {
                    probed = now;
                    if let Err(refusal) = self.probe_all(&probed.1).await {
                        return self.refusals.try_send(refusal);
                    }
                }
            }
        });
        Ok(needs_key)
    }

    /// Picks the broker to reconnect to: the first that answers a probe. The probe comes first,
    /// since the client library sends what it has queued as soon as it is connected.
    pub async fn choose(
        self: Arc<Self>,
        pool: Vec<Server>,
        last: ServerInfo,
    ) -> Option<ReconnectToServer> {
        // Nothing is sent on the first connection before `start` has probed it.
        (last != ServerInfo::default()).then_some(())?;
        // Given a discovered member that has no host name for TLS to verify, the library would
        // ignore the choice, and connect to a broker that was not probed.
        let has_name = |server: &ServerAddr| server.host().parse::<IpAddr>().is_err();
        let usable = pool.iter().filter(|it| {
            !it.is_discovered || has_name(&it.addr) || self.access.servers.iter().all(has_name)
        });
        let answer = async |server: &Server| {
            sleep(PAUSE * server.failed_attempts.min(MOST_PAUSES) as u32).await;
            while self.probe_broker(&server.addr).await? == Admits::Unknown {
                sleep(PAUSE).await;
            }
            Ok(server.addr.clone())
        };
        let probes: Vec<_> = usable.map(|server| Box::pin(answer(server))).collect();
        match select_all(probes).await.0 {
            Ok(addr) => Some(ReconnectToServer { addr, delay: Some(Duration::ZERO) }),
            Err(refusal) => {
                let _ = self.refusals.try_send(refusal);
                // The refusal ends the thread, and this task with it.
                std::future::pending().await
            }
        }
    }

    /// Probes the brokers of the list, and the `members` of the cluster.
    async fn probe_all(&self, members: &[String]) -> Result<Admits> {
        let mut servers = self.access.servers.clone();
        for member in members.iter().filter_map(|it| it.parse::<ServerAddr>().ok()) {
            let is_known = servers.iter().any(|it| place(it) == place(&member));
            // Another host's loopback is not this one's.
            if !is_known && (self.access.is_on_loopback() || !is_loopback(member.host())) {
                servers.push(member);
            }
        }
        let findings = try_join_all(servers.iter().map(|server| self.probe_broker(server))).await?;
        Ok(findings.into_iter().max().unwrap_or(Admits::Unknown))
    }

    /// Probes each address of one broker, and fails if the broker is to be refused.
    async fn probe_broker(&self, server: &ServerAddr) -> Result<Admits> {
        let addresses = timeout(self.access.silence(), server.socket_addrs()).await;
        let addresses = addresses.ok().and_then(Result::ok).into_iter().flatten();
        let findings = join_all(addresses.map(|at| self.probe_address(at, server.host()))).await;
        let may_use_key = self.access.is_on_loopback() && self.uses_key.get() != Some(&false);
        let problem = match findings.into_iter().max().unwrap_or(Admits::Unknown) {
            Admits::Anyone => {
                "listens beyond loopback and lets in clients that have no credentials, so anyone \
                 could run code on its agents; start it with `-a 127.0.0.1`, or"
            }
            Admits::LocalUsers if !may_use_key => {
                "lets in clients that have no credentials, so any user of this machine could run \
                 code on its agents;"
            }
            admits => return Ok(admits),
        };
        Err(Error::invalid(format!(
            "the broker {} {problem} give it an `authorization` block, or `verify` for certificates",
            server.as_url_str()
        )))
    }

    async fn probe_address(&self, address: SocketAddr, host: &str) -> Admits {
        // A cluster announces bare addresses, whose certificates may have a listed broker's name.
        let listed = self.access.servers.iter().map(ServerAddr::host);
        for name in [host].into_iter().chain(listed.filter(|name| *name != host)) {
            let options = self.access.without_credentials().tls_optional().tls_server_name(name);
            match options.connect(address.to_string()).await {
                Ok(client) => return reach_of(address, &client.server_info()),
                Err(error) if error.kind() == ConnectErrorKind::Tls => {}
                Err(error) if self.is_rejection(&error) => return Admits::Nobody,
                Err(_) => break,
            }
        }
        Admits::Unknown
    }

    /// A broker that wants a certificate says so by breaking off the TLS handshake.
    fn is_rejection(&self, error: &ConnectError) -> bool {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, InvalidData};
        let cause = std::error::Error::source(error).and_then(|it| it.downcast_ref::<io::Error>());
        let is_broken_off =
            cause.is_some_and(|it| matches!(it.kind(), InvalidData | ConnectionReset | BrokenPipe));
        error.kind() == ConnectErrorKind::AuthorizationViolation
            || (is_broken_off && self.access.settings().cert.is_some())
    }
}

fn place(server: &ServerAddr) -> (&str, u16) {
    (server.host(), server.port())
}

/// Who can reach a broker that has admitted a client without credentials at this address.
fn reach_of(address: SocketAddr, info: &ServerInfo) -> Admits {
    let seems_local = address.ip().is_loopback() && is_loopback(&info.host);
    match seems_local && !is_on_every_interface(address.port()) {
        true => Admits::LocalUsers,
        false => Admits::Anyone,
    }
}

/// Whether Linux lists a socket that listens on this port of every interface. A broker with
/// `client_advertise` does not name the address that it listens on.
fn is_on_every_interface(port: u16) -> bool {
    const LISTENING: &str = "0A";
    let wildcard = format!(":{port:04X}");
    let is_wildcard = |line: &str| {
        matches!(line.split_whitespace().collect::<Vec<_>>()[..],
            [_, local, _, LISTENING, ..] if local.trim_start_matches('0') == wildcard)
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(std::fs::read_to_string);
    tables.iter().flatten().any(|table| table.lines().any(is_wildcard))
}
