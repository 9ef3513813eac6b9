//! The supervisor thread. It starts, watches and reaps workers, runs the scheduler when no caller
//! does, and takes slow work off the lock.

use super::order::Order;
use super::shared::SharedDriver;
use super::thread_pool::ThreadPool;
use crate::memory;
use crate::transport::boxed;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use tercet_backends::{CallerSlab, Offer, WorkerSpec};
use tercet_core::{Failure, Version, WorkerId};
use tercet_policies::{Blame, ErrorKind, Workers};
use tercet_voter::Digest;
use tercet_worker::{ExportedMemory, Link, Wakeup, Worker};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{sleep, timeout};

/// How many killed processes of one worker may live on before it is no longer started again.
pub(crate) const MOST_UNREAPED: usize = 4;
/// How long a worker that has closed its connection may take to give its exit status.
const DYING_LIMIT: Duration = Duration::from_secs(1);
/// How long shutting down waits for killed processes to end.
const REAPING_LIMIT: Duration = Duration::from_secs(2);
/// A spare is started this long after its worker, so as not to compete with it.
const SPARE_DELAY: Duration = Duration::from_millis(50);
/// The same for a spare that the policy did not ask for, which a short program thus never starts.
const CHEAP_SPARE_DELAY: Duration = Duration::from_secs(1);
/// About how much of a GPU's memory a spare takes.
const SPARE_MEMORY: u64 = 700 << 20;
/// A card's spares are cheap while they take at most its memory divided by this.
const CHEAP_SPARE_DIVISOR: u64 = 50;
/// How long a spare gets to take over before a device's old worker is killed, since that worker's
/// end keeps the device's driver busy.
const HEAD_START: Duration = Duration::from_millis(40);

/// The pause after a copy from a slab that failed, as for lack of memory.
const DOWNLOAD_PAUSE: Duration = Duration::from_millis(100);

/// How often the policy and the open calls are checked for damage.
const CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// A worker that has yet to be given work.
struct IdleWorker {
    worker: Worker,
    links: Vec<Link>,
    /// What it was started with.
    spec: WorkerSpec,
}

struct Supervisor {
    shared: Arc<SharedDriver>,
    pool: ThreadPool,
    /// Dropping a sender kills its worker.
    running: RefCell<BTreeMap<WorkerId, oneshot::Sender<()>>>,
    spares: RefCell<BTreeMap<WorkerId, IdleWorker>>,
    /// What each worker's latest process leaves on its device.
    exported: RefCell<BTreeMap<WorkerId, ExportedMemory>>,
    /// All that was started and is not yet reaped: its worker, unless it is a probe, and whether it
    /// is a process.
    unreaped: RefCell<Vec<(Option<WorkerId>, bool)>>,
}

/// Starts the thread. Worker processes die with it, and it drops `alive` as it ends.
pub(crate) fn start(
    shared: Arc<SharedDriver>,
    orders: mpsc::UnboundedReceiver<Order>,
    probes: Vec<Worker>,
    alive: crossbeam::channel::Sender<()>,
) -> io::Result<()> {
    let pool = ThreadPool::start()?;
    let (started, outcome) = crossbeam::channel::bounded(1);
    std::thread::Builder::new().name("tercet-super".into()).spawn(move || {
        let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime,
            Err(cause) => return drop(started.send(Err(cause))),
        };

        let supervisor = Rc::new(Supervisor {
            shared,
            pool,
            running: RefCell::default(),
            spares: RefCell::default(),
            exported: RefCell::default(),
            unreaped: RefCell::default(),
        });
        LocalSet::new().block_on(&runtime, async {
            probes.into_iter().for_each(|probe| supervisor.retire(None, probe));
            // An eventfd reads like a pipe.
            let wakeup = supervisor.shared.wakeups().fd(Wakeup::Supervisor).try_clone_to_owned();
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
        let mut checked = self.shared.now();
        loop {
            if self.shared.now() >= checked + CHECK_INTERVAL {
                self.shared.check_memory();
                if let Some(unused) = self.shared.take_unused_copies() {
                    self.carry_out(Order::Discard(unused));
                }
                checked = self.shared.now();
            }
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
        self.spares.take().into_iter().for_each(|(id, spare)| self.retire(Some(id), spare.worker));
        let all_gone = async {
            // A thread that is stuck in a closure cannot be made to end, so none is waited for.
            while self.unreaped.borrow().iter().any(|&(_, is_process)| is_process) {
                sleep(Duration::from_millis(1)).await;
            }
            let exported = self.exported.take();
            let (done, cleared) = oneshot::channel();
            self.pool.run(|| {
                exported.into_values().for_each(ExportedMemory::clear);
                let _ = done.send(());
            });
            let _ = cleared.await;
        };
        let _ = timeout(REAPING_LIMIT, all_gone).await;
        self.carry_out(Order::Discard(Box::new(self.exported.take())));
    }

    fn carry_out(self: &Rc<Self>, order: Order) {
        let shared = Arc::clone(&self.shared);
        match order {
            Order::Start(id, generation) => {
                let started = match shared.layout().start_remote(id, shared.wakeups()) {
                    Some(transports) => transports.map(|transports| {
                        shared.with(|driver, now| {
                            driver.attach(id, generation, None, transports, now)
                        });
                    }),
                    None => self.idle_worker(id).map(|idle| self.put_to_work(id, generation, idle)),
                };
                if let Err(failure) = started {
                    shared.with(|driver, now| driver.worker_ended(id, generation, failure, now))
                }
            }
            Order::Kill { worker, has_faulted, connections } => {
                self.kill(worker, has_faulted, connections)
            }
            Order::Transfer(transfer) => self.pool.run(|| transfer.run()),
            Order::AwaitCopy(version, from, pending) => drop(spawn_local(async move {
                let copy = pending.await;
                shared.with(|driver, now| driver.copy_hashed(version, Some(from), copy, now));
            })),
            Order::Hash(version, bytes) => self.pool.run(move || {
                let copy = memory::hashed(bytes);
                shared
                    .with(|driver, now| driver.copy_hashed(version, None, Some(copy.clone()), now));
            }),
            Order::Download(version, slab, len) => self.download(version, slab, len),
            Order::Review(ticket, check, outputs) => self.pool.run(move || {
                let verdict = catch_unwind(AssertUnwindSafe(|| check(outputs)));
                let verdict = verdict.unwrap_or_else(|_| Err("it panicked".into()));
                shared.with(|driver, now| driver.reviewed(ticket, verdict, now));
            }),
            Order::ReportSoundness(answer) => {
                let is_sound = shared.with(|driver, now| driver.is_sound(now));
                let _ = answer.send(is_sound && !shared.is_leader_stuck());
            }
            Order::CheckFiles(files) => self.pool.run(move || {
                if files.iter().any(|file| Digest::of(&file.bytes) != file.digest) {
                    shared.with(|driver, _| driver.latch_damaged("a function's file has changed"));
                }
            }),
            Order::Discard(remains) => self.pool.run(move || drop(remains)),
            Order::Shutdown => {}
        }
    }

    /// Brings the host's copy from its slab. It may be the only copy, so this is tried again for as
    /// long as the value is wanted, unless the device has failed.
    fn download(self: &Rc<Self>, version: Version, slab: Arc<CallerSlab>, len: u64) {
        let (shared, (done, outcome)) = (Arc::clone(&self.shared), oneshot::channel());
        self.pool.run(move || {
            let copy = shared.new_copy(len).and_then(|mut copy| {
                let room = Arc::get_mut(&mut copy).ok_or_else(memory::changed_on_arrival)?;
                let digest = slab.download(room.as_mut()).map(|()| room.hash_filled())?;
                Ok((copy, digest))
            });
            let _ = done.send(copy);
        });
        let shared = Arc::clone(&self.shared);
        spawn_local(async move {
            match outcome.await {
                Ok(Err(failure)) if !failure.fatal => {
                    sleep(DOWNLOAD_PAUSE).await;
                    shared.with(|driver, _| driver.download(version));
                }
                copy => {
                    let copy = copy.ok().and_then(Result::ok);
                    shared.with(|driver, now| driver.copy_hashed(version, None, copy.clone(), now));
                }
            }
        });
    }

    /// Kills a worker and hangs up on it, at once unless a fault has already stopped its device.
    fn kill(self: &Rc<Self>, id: WorkerId, has_faulted: bool, connections: Box<dyn Send>) {
        let (kill, layout) = (self.running.borrow_mut().remove(&id), self.shared.layout());
        let can_wait = has_faulted
            && self.spares.borrow().contains_key(&id)
            && layout.workers.get(id.0 as usize).is_some_and(|spec| !spec.offer.host_memory);
        let this = Rc::clone(self);
        let end = move || {
            drop(kill);
            this.pool.run(|| drop(connections));
        };
        match can_wait {
            true => drop(spawn_local(async {
                sleep(HEAD_START).await;
                end();
            })),
            false => end(),
        }
    }

    /// The spare if there is a live one that is still what is wanted, else a new worker.
    fn idle_worker(self: &Rc<Self>, id: WorkerId) -> Result<IdleWorker, Failure> {
        let refusal = |why: &str| Failure::fatal(ErrorKind::WorkerLost, Blame::Driver, why);
        let quarantined = self.shared.with(|driver, _| driver.ledger().quarantined_cores().clone());
        let spec = self.shared.layout().spec_without(id, &quarantined);
        let mut spec = spec.ok_or_else(|| refusal("there is no such worker"))?;
        spec.interpreter = self.shared.interpreter_for(&spec).into();
        let spare = self.spares.borrow_mut().remove(&id);
        if let Some(mut spare) = spare {
            if spare.worker.ending().is_none() && spare.spec == spec {
                return Ok(spare);
            }
            self.retire(Some(id), spare.worker);
        }
        if self.unreaped.borrow().iter().filter(|(of, _)| *of == Some(id)).count() > MOST_UNREAPED {
            return Err(refusal("its earlier workers were killed, but have not exited"));
        }
        Worker::start(&spec, self.shared.wakeups()).map(|(worker, links)| IdleWorker {
            worker,
            links,
            spec,
        })
    }

    /// Connects a worker to the driver, watches for its end, and starts its spare.
    fn put_to_work(self: &Rc<Self>, id: WorkerId, generation: u32, idle: IdleWorker) {
        let IdleWorker { mut worker, links, spec } = idle;
        let left = worker
            .take_exported_memory()
            .and_then(|own| self.exported.borrow_mut().insert(id, own));
        if let Some(left) = left {
            worker.inherit(&left);
            self.carry_out(Order::Discard(Box::new(left)));
        }
        let (kill, killed) = oneshot::channel();
        let pid = worker.pid();
        if self.shared.with(|driver, now| driver.attach(id, generation, pid, boxed(links), now)) {
            self.running.borrow_mut().insert(id, kill);
        }
        let this = Rc::clone(self);
        self.unreaped.borrow_mut().push((Some(id), pid.is_some()));
        spawn_local(async move {
            tokio::select! {
                _ = killed => {}
                failure = death_of(&mut worker) => {
                    this.shared.with(|driver, now| driver.worker_ended(id, generation, failure, now));
                }
            }
            this.reap(Some(id), worker).await;
        });
        if pid.is_some() {
            spawn_local(Rc::clone(self).start_spare(id, spec.offer));
        }
    }

    /// Starts a spare for a worker that has just been put to work, if the policy wants one.
    async fn start_spare(self: Rc<Self>, id: WorkerId, offer: Offer) {
        let Workers { spare, spare_if_cheap, .. } = self.shared.policy().workers;
        sleep(if spare { SPARE_DELAY } else { CHEAP_SPARE_DELAY }).await;
        let on_card =
            self.spares.borrow().values().filter(|it| it.spec.offer.id == offer.id).count();
        let is_cheap = !offer.host_memory
            && (on_card as u64 + 1) * SPARE_MEMORY <= offer.memory / CHEAP_SPARE_DIVISOR;
        if (spare || (spare_if_cheap && is_cheap))
            && self.running.borrow().contains_key(&id)
            && let Ok(spare) = self.idle_worker(id)
        {
            self.spares.borrow_mut().insert(id, spare);
        }
    }

    /// Kills and reaps a process that has no work.
    fn retire(self: &Rc<Self>, of: Option<WorkerId>, worker: Worker) {
        self.unreaped.borrow_mut().push((of, worker.pid().is_some()));
        let this = Rc::clone(self);
        spawn_local(async move { this.reap(of, worker).await });
    }

    /// Nothing waits for this, so it can afford to outlast a wedged driver.
    async fn reap(&self, of: Option<WorkerId>, mut worker: Worker) {
        worker.kill();
        ending_of(&mut worker).await;
        let mut unreaped = self.unreaped.borrow_mut();
        if let Some(at) = unreaped.iter().position(|entry| *entry == (of, worker.pid().is_some())) {
            unreaped.swap_remove(at);
        }
    }
}

/// Waits until the worker ends by itself, and says why it did.
pub(crate) async fn death_of(worker: &mut Worker) -> Failure {
    let watched = match worker.control_socket().try_clone().and_then(UnixStream::from_std) {
        Ok(socket) => socket.readable().await,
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

/// Waits until the worker has fully ended. One that has no pidfd is asked at growing intervals.
pub(crate) async fn ending_of(worker: &mut Worker) -> Failure {
    // A pidfd becomes readable like a pipe, and tokio wraps those with no `unsafe`.
    if let Some(Ok(pidfd)) = worker.pidfd().map(pipe::Receiver::from_owned_fd_unchecked) {
        let _ = pidfd.readable().await;
    }
    let mut pause = Duration::from_micros(500);
    loop {
        if let Some(ending) = worker.ending() {
            return ending;
        }
        sleep(pause).await;
        pause = pause.mul_f32(1.25).min(Duration::from_secs(1));
    }
}
