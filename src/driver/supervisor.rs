//! The background thread. It starts, watches and reaps workers, drives the engine when no caller
//! does, and takes slow work off the lock.

use super::chores::Chores;
use super::haul::Haul;
use super::port::Port;
use super::{Shared, boxed};
use crate::host::{self, Hashed, HostBytes};
use crate::launch::{Check, Outputs};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use tercet_core::{Event, Failure, LaneId, Ticket, Version, WorkerId};
use tercet_policies::{Blame, ErrorKind};
use tercet_worker::{ExportedMemory, Link, Wakeup, Worker};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{sleep, timeout};

/// Killed workers of one post that may live on before no more are started there.
pub(crate) const MOST_UNDEAD: usize = 4;
/// How long a worker that has closed its lifeline may take to give its exit status.
const DYING_LIMIT: Duration = Duration::from_secs(1);
/// How long shutting down waits for killed processes to end.
const BURIAL_LIMIT: Duration = Duration::from_secs(2);
/// A spare is started this long after its worker, so as not to compete with it.
const SPARE_DELAY: Duration = Duration::from_millis(50);
/// The head start that a spare gets on the end of a device's worker, which keeps the driver busy.
const HEAD_START: Duration = Duration::from_millis(40);

pub(super) enum Order {
    Start(WorkerId, u32),
    Kill(WorkerId, Vec<Port>),
    Haul(Haul),
    /// Judge the copy that a haul brings from this lane, once its last pieces are hashed.
    Judge(Version, LaneId, oneshot::Receiver<Hashed>),
    /// Hash the host's copy again, and judge it.
    Hash(Version, Arc<HostBytes>),
    Review(Ticket, Check, Outputs),
    /// Answer whether the runtime is sound.
    Vouch(crossbeam::channel::Sender<bool>),
    /// Drop this, which may be slow or run the caller's code.
    Discard(Box<dyn Send>),
    Shutdown,
}

/// A worker that has yet to be given work, its links, and the cores that it was started on.
type Recruit = (Worker, Vec<Link>, Vec<usize>);

struct Supervisor {
    shared: Arc<Shared>,
    chores: Chores,
    /// Dropping a sender kills its worker.
    running: RefCell<BTreeMap<WorkerId, oneshot::Sender<()>>>,
    spares: RefCell<BTreeMap<WorkerId, Recruit>>,
    /// What the latest worker of each post leaves on its device.
    exported: RefCell<BTreeMap<WorkerId, ExportedMemory>>,
    /// Each worker that has not been reaped: its post, and whether it is a process.
    unburied: RefCell<Vec<(Option<WorkerId>, bool)>>,
}

/// Starts the thread. Worker processes die with it, and it drops `alive` as it ends.
pub(super) fn start(
    shared: Arc<Shared>,
    orders: mpsc::UnboundedReceiver<Order>,
    probes: Vec<Worker>,
    alive: crossbeam::channel::Sender<()>,
) -> io::Result<()> {
    let chores = Chores::start()?;
    let (started, outcome) = crossbeam::channel::bounded(1);
    std::thread::Builder::new().name("tercet-super".into()).spawn(move || {
        let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime,
            Err(cause) => return drop(started.send(Err(cause))),
        };

        let supervisor = Rc::new(Supervisor {
            shared,
            chores,
            running: RefCell::default(),
            spares: RefCell::default(),
            exported: RefCell::default(),
            unburied: RefCell::default(),
        });
        LocalSet::new().block_on(&runtime, async {
            probes.into_iter().for_each(|probe| supervisor.bury(None, probe));
            // An eventfd reads like a pipe.
            let wakeup = supervisor.shared.wakeups.fd(Wakeup::Supervisor).try_clone_to_owned();
            match wakeup.and_then(pipe::Receiver::from_owned_fd_unchecked) {
                Ok(wakeup) => {
                    let _ = started.send(Ok(()));
                    supervisor.run(&wakeup, orders).await;
                }
                Err(cause) => drop(started.send(Err(cause))),
            }
        });
        runtime.shutdown_background();
        drop(alive);
    })?;
    outcome.recv().map_err(io::Error::other)?
}

impl Supervisor {
    async fn run(
        self: &Rc<Self>,
        wakeup: &pipe::Receiver,
        mut orders: mpsc::UnboundedReceiver<Order>,
    ) {
        loop {
            let idle_for = self.shared.supervise();
            let pause = async {
                match idle_for.is_zero() {
                    true => tokio::task::yield_now().await,
                    false => sleep(idle_for).await,
                }
            };
            tokio::select! {
                biased;
                order = orders.recv() => match order {
                    Some(Order::Shutdown) | None => break,
                    Some(order) => self.carry_out(order),
                },
                Ok(()) = wakeup.readable() => while wakeup.try_read(&mut [0; 8]).is_ok() {},
                () = pause => {}
            }
        }
        self.running.take();
        self.spares.take().into_iter().for_each(|(id, (spare, ..))| self.bury(Some(id), spare));
        let all_gone = async {
            // A thread that is stuck in a closure cannot be made to end, so none is waited for.
            while self.unburied.borrow().iter().any(|&(_, is_process)| is_process) {
                sleep(Duration::from_millis(1)).await;
            }
            let exported = self.exported.take();
            let (done, cleared) = oneshot::channel();
            self.chores.run(|| {
                exported.into_values().for_each(ExportedMemory::clear);
                let _ = done.send(());
            });
            let _ = cleared.await;
        };
        let _ = timeout(BURIAL_LIMIT, all_gone).await;
        self.carry_out(Order::Discard(Box::new(self.exported.take())));
    }

    fn carry_out(self: &Rc<Self>, order: Order) {
        let shared = Arc::clone(&self.shared);
        match order {
            Order::Start(id, generation) => {
                let started = match shared.layout().start_remote(id, &shared.wakeups) {
                    Some(lines) => lines.map(|lines| {
                        shared.with(|driver, now| driver.attach(id, generation, None, lines, now));
                    }),
                    None => self
                        .recruit(id)
                        .map(|(worker, links, _)| self.employ(id, generation, worker, links)),
                };
                if let Err(failure) = started {
                    shared.with(|driver, now| driver.worker_ended(id, generation, failure, now))
                }
            }
            Order::Kill(id, ports) => self.dismiss(id, ports),
            Order::Haul(haul) => self.chores.run(|| haul.run()),
            Order::Judge(version, from, hashed) => drop(spawn_local(async move {
                let copy = hashed.await.ok();
                shared.with(|driver, now| driver.judge(version, Some(from), copy, now));
            })),
            Order::Hash(version, bytes) => self.chores.run(move || {
                let copy = host::hashed(bytes);
                shared.with(|driver, now| driver.judge(version, None, Some(copy.clone()), now));
            }),
            Order::Review(ticket, check, outputs) => self.chores.run(move || {
                let verdict = catch_unwind(AssertUnwindSafe(|| check(&outputs)));
                let verdict = verdict.unwrap_or_else(|_| Err("it panicked".into()));
                shared.with(|driver, now| driver.handle(Event::Reviewed { ticket, verdict }, now));
            }),
            Order::Vouch(answer) => {
                _ = answer.send(shared.with(|driver, now| driver.is_sound(now)))
            }
            Order::Discard(remains) => self.chores.run(move || drop(remains)),
            Order::Shutdown => {}
        }
    }

    /// Kills a worker and hangs up on it, at once unless a fault has already stopped its device.
    fn dismiss(self: &Rc<Self>, id: WorkerId, ports: Vec<Port>) {
        let (kill, layout) = (self.running.borrow_mut().remove(&id), self.shared.layout());
        let can_wait = ports.iter().any(|port| port.has_faulted)
            && self.spares.borrow().contains_key(&id)
            && layout.workers.get(id.0 as usize).is_some_and(|spec| !spec.offer.host_memory);
        let this = Rc::clone(self);
        let end = move || {
            drop(kill);
            this.chores.run(|| drop(ports));
        };
        match can_wait {
            true => drop(spawn_local(async {
                sleep(HEAD_START).await;
                end();
            })),
            false => end(),
        }
    }

    /// The spare if there is a live one on the right cores, else a new worker.
    fn recruit(self: &Rc<Self>, id: WorkerId) -> Result<Recruit, Failure> {
        let refusal = |why: &str| Failure::fatal(ErrorKind::WorkerLost, Blame::Driver, why);
        let quarantined = self.shared.with(|driver, _| driver.ledger.quarantined_cores.clone());
        let spec = self.shared.layout().spec_without(id, &quarantined);
        let spec = spec.ok_or_else(|| refusal("there is no such worker"))?;
        let spare = self.spares.borrow_mut().remove(&id);
        if let Some((mut spare, links, cores)) = spare {
            if spare.ending().is_none() && cores == spec.cores {
                return Ok((spare, links, cores));
            }
            self.bury(Some(id), spare);
        }
        if self.unburied.borrow().iter().filter(|(post, _)| *post == Some(id)).count() > MOST_UNDEAD
        {
            return Err(refusal("its earlier workers do not end, though they were killed"));
        }
        Worker::start(&spec, &self.shared.wakeups)
            .map(|(worker, links)| (worker, links, spec.cores))
    }

    fn employ(
        self: &Rc<Self>,
        id: WorkerId,
        generation: u32,
        mut worker: Worker,
        links: Vec<Link>,
    ) {
        let left = worker
            .take_exported_memory()
            .and_then(|own| self.exported.borrow_mut().insert(id, own));
        if let Some(exported_memory) = left {
            worker.inherit(&exported_memory);
            self.carry_out(Order::Discard(Box::new(exported_memory)));
        }
        let (kill, killed) = oneshot::channel();
        let pid = worker.pid();
        if self.shared.with(|driver, now| driver.attach(id, generation, pid, boxed(links), now)) {
            self.running.borrow_mut().insert(id, kill);
        }
        let this = Rc::clone(self);
        self.unburied.borrow_mut().push((Some(id), pid.is_some()));
        spawn_local(async move {
            tokio::select! {
                _ = killed => {}
                failure = death_of(&mut worker) => {
                    this.shared.with(|driver, now| driver.worker_ended(id, generation, failure, now));
                }
            }
            this.reap(Some(id), worker).await;
        });
        if self.shared.policy.workers.spare && pid.is_some() {
            let this = Rc::clone(self);
            spawn_local(async move {
                sleep(SPARE_DELAY).await;
                if this.running.borrow().contains_key(&id)
                    && let Ok(spare) = this.recruit(id)
                {
                    this.spares.borrow_mut().insert(id, spare);
                }
            });
        }
    }

    fn bury(self: &Rc<Self>, post: Option<WorkerId>, worker: Worker) {
        self.unburied.borrow_mut().push((post, worker.pid().is_some()));
        let this = Rc::clone(self);
        spawn_local(async move { this.reap(post, worker).await });
    }

    /// Nothing waits for this, so it can afford to outlast a wedged driver.
    async fn reap(&self, post: Option<WorkerId>, mut worker: Worker) {
        worker.kill();
        ending_of(&mut worker).await;
        let mut unburied = self.unburied.borrow_mut();
        if let Some(at) = unburied.iter().position(|entry| *entry == (post, worker.pid().is_some()))
        {
            unburied.swap_remove(at);
        }
    }
}

pub(crate) async fn death_of(worker: &mut Worker) -> Failure {
    let watched = match worker.lifeline().try_clone().and_then(UnixStream::from_std) {
        Ok(lifeline) => lifeline.readable().await,
        Err(cause) => Err(cause),
    };
    let lost = |why: String| Failure::fatal(ErrorKind::WorkerLost, Blame::Unknown, why);
    match watched {
        Ok(()) if let Some(cause) = worker.dying() => cause,
        Ok(()) => timeout(DYING_LIMIT, ending_of(worker))
            .await
            .unwrap_or_else(|_| lost("the worker closed its connection".into())),
        // With no descriptor to spare, asking now and then will do.
        Err(_) => ending_of(worker).await,
    }
}

pub(crate) async fn ending_of(worker: &mut Worker) -> Failure {
    let mut pause = Duration::from_micros(500);
    loop {
        if let Some(ending) = worker.ending() {
            return ending;
        }
        sleep(pause).await;
        pause = pause.mul_f32(1.25).min(Duration::from_secs(1));
    }
}
