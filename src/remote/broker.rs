//! Sending and receiving packets through the brokers, on the connection's thread.

use super::auth_check::AuthCheck;
use super::broker_access::BrokerAccess;
use super::protocol::Packet;
use super::seal::{OVERHEAD, Sealer, Unsealed};
use super::stream::SEGMENT;
use super::user_key;
use crate::error::{Error, Result};
use async_nats::connection::State;
use async_nats::{Client, ConnectErrorKind, Event, Subject, Subscriber};
use bytes::Bytes;
use futures_util::stream::{SelectAll, select_all};
use futures_util::{FutureExt, StreamExt};
use std::cell::Cell;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tercet_policies::{Blame, ErrorKind};
use tokio::sync::{mpsc, oneshot};
use tokio::task::unconstrained;
use tokio::time::{Interval, MissedTickBehavior, sleep, timeout};

/// How many ticks make up the policy's `silence`.
pub(super) const TICKS_PER_SILENCE: u32 = 12;
/// While the broker is unreachable, a peer's silence does not count against it, up to this long.
const LONGEST_OUTAGE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// Messages that may be queued in each direction. The stream sends again what is dropped.
const BACKLOG: usize = 1024;
/// A wake-up costs about as much as a trip to the broker, so the thread spins for this long after
/// any traffic. It does so only with cores to spare beside the lanes, the caller and a local
/// broker.
const SPIN_TIME: Duration = Duration::from_micros(500);
const CORES_TO_SPIN: usize = 8;
const LONGEST_PACKET: usize = SEGMENT + OVERHEAD;

/// Takes a description of each problem with the connection. None holds a secret.
pub(super) type ProblemSink = Arc<dyn Fn(String) + Send + Sync>;

/// What the loop of a client or an agent attends to next.
pub(super) enum BrokerEvent {
    /// A packet, and the bytes that follow it.
    Received(Subject, Packet, Bytes),
    /// A packet that does not prove to come from this user. Anyone may have made it.
    Foreign(Subject, Packet),
    /// A tick has passed. True if it counts against peers that were silent.
    Tick(bool),
    /// Nothing has happened, and the loop should look at its own work.
    Idle,
    Stop,
}

pub(super) struct Broker {
    client: Client,
    messages: SelectAll<Subscriber>,
    sealer: Sealer,
    /// Gets an error if a broker turns out to admit anyone after the start.
    refusals: mpsc::Receiver<Error>,
    refusal: Arc<OnceLock<Error>>,
    report_problem: ProblemSink,
    tick: Interval,
    last_connected: Instant,
    spin_time: Duration,
    spin_until: Cell<Instant>,
    stop: oneshot::Receiver<()>,
}

/// Keeps trying for the policy's `silence`, unless a broker refuses the connection.
async fn connect(
    access: &BrokerAccess,
    auth_check: &Arc<AuthCheck>,
    report_problem: &ProblemSink,
) -> Result<Client> {
    let began = Instant::now();
    loop {
        let (auth_check, report_problem) = (Arc::clone(auth_check), Arc::clone(report_problem));
        let options = access
            .options()?
            .name("tercet")
            .client_capacity(BACKLOG)
            .subscription_capacity(BACKLOG)
            // Three unanswered pings end a connection, which leaves time to try another.
            .ping_interval(access.silence() / 6)
            .reconnect_delay_callback(|_| Duration::ZERO)
            .reconnect_to_server_callback(move |pool, last| {
                // As a task, since the library wants a future that is `Sync`.
                tokio::spawn(Arc::clone(&auth_check).choose(pool, last)).map(|it| it.ok().flatten())
            })
            .event_callback(move |event| {
                match event {
                    Event::ServerError(error) => {
                        report_problem(format!("the broker says: {error}"))
                    }
                    Event::Disconnected => {
                        report_problem("the connection to the broker broke".into())
                    }
                    _ => {}
                }
                async {}
            });
        let limit = access.silence() * (access.servers.len() as u32 + 1);
        let failed = |blame, why: &str| {
            Error::of(ErrorKind::NoDevice, blame, format!("cannot connect to {access}: {why}"))
        };
        let error = match timeout(limit, options.connect(&access.servers)).await {
            Ok(Ok(client)) => return Ok(client),
            // The library's message for this is about its own functions.
            Ok(Err(cause)) if cause.to_string().contains("require_tls") => {
                failed(Blame::Caller, "it does not offer TLS")
            }
            Ok(Err(cause)) => {
                use ConnectErrorKind::{Dns, Io, TimedOut};
                let may_pass = matches!(cause.kind(), Dns | Io | TimedOut);
                let blame = if may_pass { Blame::Host } else { Blame::Caller };
                failed(blame, &cause.to_string()).with_source(cause)
            }
            Err(_) => failed(Blame::Host, "timed out"),
        };
        if error.blame() == Blame::Caller || began.elapsed() >= access.silence() {
            return Err(error);
        }
        sleep(RETRY_PAUSE).await;
    }
}

impl Broker {
    /// Connects, checks whom the brokers admit, and subscribes to `subjects`.
    pub async fn connect(
        access: &BrokerAccess,
        subjects: Vec<String>,
        report_problem: ProblemSink,
        stop: oneshot::Receiver<()>,
    ) -> Result<Self> {
        let (auth_check, refusals) = AuthCheck::new(access);
        let client = connect(access, &auth_check, &report_problem).await?;
        let needs_key = auth_check.start(&client).await?;
        let sealer = Sealer::new(needs_key.then(user_key::load).transpose()?);
        let info = client.try_server_info().unwrap_or_default();
        if info.max_payload < LONGEST_PACKET {
            return Err(Error::invalid(format!(
                "{access} takes messages of only {} bytes; raise its `max_payload` to 1MB",
                info.max_payload
            )));
        }
        let mut subscribers = Vec::new();
        for subject in subjects {
            let subscribed = client.subscribe(subject).await;
            subscribers.push(
                subscribed.map_err(|cause| Error::invalid(cause.to_string()).with_source(cause))?,
            );
        }
        let mut tick = tokio::time::interval(access.silence() / TICKS_PER_SILENCE);
        // Ticks that this process slept through do not count against any peer.
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (messages, last_connected) = (select_all(subscribers), Instant::now());
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let spin_time = if cores >= CORES_TO_SPIN { SPIN_TIME } else { Duration::ZERO };
        let spin_until = Cell::new(last_connected);
        Ok(Self {
            client,
            messages,
            sealer,
            refusals,
            refusal: Arc::default(),
            report_problem,
            tick,
            last_connected,
            spin_time,
            spin_until,
            stop,
        })
    }

    /// Where [`refusal`](Self::refusal) is kept, for other threads to read.
    pub fn shared_refusal(&self) -> Arc<OnceLock<Error>> {
        Arc::clone(&self.refusal)
    }

    /// Waits until what was sent has left this process.
    pub async fn flush(&self) {
        let _ = self.client.flush().await;
    }

    /// The error, if it stopped because a broker turned out to admit anyone.
    pub fn refusal(&self) -> Option<&Error> {
        self.refusal.get()
    }

    /// The time between two [`BrokerEvent::Tick`]s.
    pub fn tick_length(&self) -> Duration {
        self.tick.period()
    }

    fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    fn note_traffic(&self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.spin_until.set(Instant::now() + self.spin_time);
        }
    }

    /// The next thing to attend to. It waits for one unless the caller `has_work`.
    pub async fn next_event(&mut self, has_work: bool) -> BrokerEvent {
        let is_spinning = !has_work && Instant::now() < self.spin_until.get();
        loop {
            tokio::select! {
                biased;
                _ = &mut self.stop => return BrokerEvent::Stop,
                Some(refusal) = self.refusals.recv() => {
                    (self.report_problem)(self.refusal.get_or_init(|| refusal).message().into());
                    return BrokerEvent::Stop;
                }
                _ = self.tick.tick() => {
                    if self.is_connected() {
                        self.last_connected = Instant::now();
                    }
                    let is_over = self.last_connected.elapsed() > LONGEST_OUTAGE;
                    return BrokerEvent::Tick(self.is_connected() || is_over);
                }
                message = self.messages.next() => {
                    let Some(message) = message else { return BrokerEvent::Stop };
                    match self.sealer.unseal(&message.subject, &message.payload) {
                        Some(Unsealed::Own(packet, bytes)) => {
                            self.note_traffic(&bytes);
                            return BrokerEvent::Received(message.subject, packet, bytes);
                        }
                        Some(Unsealed::Foreign(it)) => return BrokerEvent::Foreign(message.subject, it),
                        None => {}
                    }
                }
                () = tokio::task::yield_now(), if has_work || is_spinning => {
                    if is_spinning {
                        std::thread::yield_now();
                    }
                    return BrokerEvent::Idle;
                }
            }
        }
    }

    /// Sends a packet, or loses it if it would have to wait.
    pub fn send(&self, subject: &Subject, packet: &Packet, bytes: &[u8]) -> Option<()> {
        self.is_connected().then_some(())?;
        self.note_traffic(bytes);
        let payload = self.sealer.seal(subject, packet, bytes)?;
        unconstrained(self.client.publish(subject.clone(), payload.into())).now_or_never()?.ok()
    }
}
