//! A connection to the brokers, on a thread of its own, and the packets that cross it.

use super::access::Access;
use super::protocol::Packet;
use super::seal::{OVERHEAD, Sealer, Unsealed};
use super::stream::SEGMENT;
use super::user_key;
use super::vetting::Vetting;
use crate::error::{Error, Result};
use async_nats::connection::State;
use async_nats::{Client, ConnectErrorKind, Event, Subject, Subscriber};
use bytes::Bytes;
use crossbeam::channel::{Receiver, bounded};
use futures_util::stream::{SelectAll, select_all};
use futures_util::{FutureExt, StreamExt};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tercet_policies::{Blame, ErrorKind};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{LocalSet, unconstrained};
use tokio::time::{Interval, MissedTickBehavior, sleep, timeout};

/// How many beats make up the policy's `silence`.
pub(super) const BEATS: u32 = 12;
/// For this long, nobody is taken for gone while it is the broker that cannot be reached.
const LONGEST_OUTAGE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
const LAST_WORDS_LIMIT: Duration = Duration::from_millis(250);
const CLOSING_LIMIT: Duration = Duration::from_secs(4);
/// Messages that may wait to be sent, and to be looked at. What is dropped is sent again.
const BACKLOG: usize = 1024;
/// Being woken costs about as much as a trip to the broker. So where there are cores for it, beside
/// the lanes, the caller and perhaps a broker, the thread stays awake this long after any traffic.
const VIGIL: Duration = Duration::from_micros(500);
const CORES_FOR_A_VIGIL: usize = 8;
const LONGEST_PACKET: usize = SEGMENT + OVERHEAD;

/// Is told what is wrong with the connection, in words that hold no secret.
pub(super) type Complaints = Arc<dyn Fn(String) + Send + Sync>;

pub(super) enum Turn {
    Heard(Subject, Packet, Bytes),
    /// A packet that does not prove to come from this user. Anyone may have made it.
    Foreign(Subject, Packet),
    /// Time has passed. True if it counts against those who were silent.
    Beat(bool),
    /// Nothing has happened that the connection knows of.
    Glance,
    Stop,
}

pub(super) struct Broker {
    client: Client,
    messages: SelectAll<Subscriber>,
    sealer: Sealer,
    /// Says why, if a broker turns out to be open after the start.
    refusals: mpsc::Receiver<Error>,
    refusal: Arc<OnceLock<Error>>,
    complain: Complaints,
    beat: Interval,
    last_connected: Instant,
    vigil: Duration,
    awake_until: Cell<Instant>,
    stop: oneshot::Receiver<()>,
}

/// Dropping it stops the thread, and waits for a bounded time.
#[derive(Debug)]
pub(super) struct Connection {
    stop: Option<oneshot::Sender<()>>,
    ended: Receiver<()>,
    refusal: Arc<OnceLock<Error>>,
}

impl Connection {
    /// Connects, listens on `subjects`, and has `run` serve the connection.
    pub fn open(
        access: Access,
        subjects: Vec<String>,
        complain: Complaints,
        run: impl AsyncFnOnce(&mut Broker) + Send + 'static,
    ) -> Result<Self> {
        let ((stop, stopped), (alive, ended)) = (oneshot::channel(), bounded(0));
        let (connected, outcome) = bounded(1);
        let cannot = |cause: &dyn std::fmt::Display| {
            let message = format!("the connection to the brokers cannot start: {cause}");
            Error::of(ErrorKind::Resources, Blame::Host, message)
        };
        let serve = move || {
            // At its finest level, the client library logs the password that it sends.
            let _muted = tracing::dispatcher::set_default(&tracing::Dispatch::none());
            let runtime = match runtime() {
                Ok(runtime) => runtime,
                Err(cause) => return drop(connected.send(Err(cannot(&cause)))),
            };
            LocalSet::new().block_on(&runtime, async {
                match Broker::connect(&access, subjects, complain, stopped).await {
                    Ok(mut broker) => {
                        let _ = connected.send(Ok(Arc::clone(&broker.refusal)));
                        run(&mut broker).await;
                        let _ = timeout(LAST_WORDS_LIMIT, broker.client.flush()).await;
                    }
                    Err(error) => drop(connected.send(Err(error))),
                }
            });
            // A name lookup may be stuck on one of its threads.
            runtime.shutdown_background();
            drop(alive);
        };
        let thread = std::thread::Builder::new().name("tercet-nats".into());
        thread.spawn(serve).map_err(|cause| cannot(&cause))?;
        let refusal = outcome.recv().map_err(|cause| cannot(&cause))??;
        Ok(Self { stop: Some(stop), ended, refusal })
    }

    /// Why it has ended, if that was for an open broker.
    pub fn refusal(&self) -> Option<&Error> {
        self.refusal.get()
    }

    pub fn is_open(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| !stop.is_closed())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.stop.take();
        let _ = self.ended.recv_timeout(CLOSING_LIMIT);
    }
}

/// Tokio panics if it has no thread for a name lookup and can start none, so one is started now and
/// kept.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().thread_keep_alive(Duration::from_secs(1 << 30)).build()?;
    // A trial finds the limit without a panic. Linux counts a thread for a moment after its end.
    let _ = std::thread::Builder::new().spawn(|| ())?.join();
    std::thread::sleep(Duration::from_millis(1));
    let started = catch_unwind(AssertUnwindSafe(|| drop(runtime.spawn_blocking(|| ()))));
    started.map(|()| runtime).map_err(|_| rustix::io::Errno::AGAIN.into())
}

/// Keeps trying for the policy's `silence`, unless a broker has said no.
async fn connect(access: &Access, vetting: &Arc<Vetting>, complain: &Complaints) -> Result<Client> {
    let began = Instant::now();
    loop {
        let (vetting, complain) = (Arc::clone(vetting), Arc::clone(complain));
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
                tokio::spawn(Arc::clone(&vetting).choose(pool, last)).map(|it| it.ok().flatten())
            })
            .event_callback(move |event| {
                match event {
                    Event::ServerError(error) => complain(format!("the broker says: {error}")),
                    Event::Disconnected => complain("the connection to the broker broke".into()),
                    _ => {}
                }
                async {}
            });
        let limit = access.silence() * (access.servers.len() as u32 + 1);
        let (is_refusal, why) = match timeout(limit, options.connect(&access.servers)).await {
            Ok(Ok(client)) => return Ok(client),
            // The library's words for this are about its own functions.
            Ok(Err(error)) if error.to_string().contains("require_tls") => {
                (true, "it does not offer TLS".into())
            }
            Ok(Err(error)) => {
                use ConnectErrorKind::{Dns, Io, TimedOut};
                (!matches!(error.kind(), Dns | Io | TimedOut), error.to_string())
            }
            Err(_) => (false, "timed out".into()),
        };
        if is_refusal || began.elapsed() >= access.silence() {
            let blame = if is_refusal { Blame::Caller } else { Blame::Host };
            let message = format!("cannot connect to {access}: {why}");
            return Err(Error::of(ErrorKind::NoDevice, blame, message));
        }
        sleep(RETRY_PAUSE).await;
    }
}

impl Broker {
    async fn connect(
        access: &Access,
        subjects: Vec<String>,
        complain: Complaints,
        stop: oneshot::Receiver<()>,
    ) -> Result<Self> {
        let (vetting, refusals) = Vetting::new(access);
        let client = connect(access, &vetting, &complain).await?;
        let needs_key = vetting.start(&client).await?;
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
            subscribers.push(subscribed.map_err(|cause| Error::invalid(cause.to_string()))?);
        }
        let mut beat = tokio::time::interval(access.silence() / BEATS);
        // Beats that this process slept through do not count against anyone.
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (messages, last_connected) = (select_all(subscribers), Instant::now());
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let vigil = if cores >= CORES_FOR_A_VIGIL { VIGIL } else { Duration::ZERO };
        let awake_until = Cell::new(last_connected);
        Ok(Self {
            client,
            messages,
            sealer,
            refusals,
            refusal: Arc::default(),
            complain,
            beat,
            last_connected,
            vigil,
            awake_until,
            stop,
        })
    }

    /// Why it has stopped, if that was for an open broker.
    pub fn refusal(&self) -> Option<&Error> {
        self.refusal.get()
    }

    fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    fn note_traffic(&self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.awake_until.set(Instant::now() + self.vigil);
        }
    }

    /// The next thing to attend to. It waits for one unless the caller `has_work`.
    pub async fn turn(&mut self, has_work: bool) -> Turn {
        let keeps_vigil = !has_work && Instant::now() < self.awake_until.get();
        loop {
            tokio::select! {
                biased;
                _ = &mut self.stop => return Turn::Stop,
                Some(refusal) = self.refusals.recv() => {
                    (self.complain)(self.refusal.get_or_init(|| refusal).message().into());
                    return Turn::Stop;
                }
                _ = self.beat.tick() => {
                    if self.is_connected() {
                        self.last_connected = Instant::now();
                    }
                    let is_over = self.last_connected.elapsed() > LONGEST_OUTAGE;
                    return Turn::Beat(self.is_connected() || is_over);
                }
                message = self.messages.next() => {
                    let Some(message) = message else { return Turn::Stop };
                    match self.sealer.unseal(&message.subject, &message.payload) {
                        Some(Unsealed::Own(packet, bytes)) => {
                            self.note_traffic(&bytes);
                            return Turn::Heard(message.subject, packet, bytes);
                        }
                        Some(Unsealed::Foreign(it)) => return Turn::Foreign(message.subject, it),
                        None => {}
                    }
                }
                () = tokio::task::yield_now(), if has_work || keeps_vigil => {
                    if keeps_vigil {
                        std::thread::yield_now();
                    }
                    return Turn::Glance;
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
