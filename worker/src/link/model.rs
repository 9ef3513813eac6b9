//! Checks the production code of `stream` and `ring` with `loom`, which tries the interleavings of
//! the two sides, and the stale values that the memory model lets each load return.
//!
//! No sleep here has a time limit, so a lost wake-up is a deadlock, which `loom` reports. It also
//! reports any access to a ring's byte that races with the other side's.

use super::ring::{Direction, Header, Shared, impl_atomic};
use super::stream::{LaneStream, ParentStream};
use super::wakeups::Wakeup;
use loom::cell::Cell;
use loom::sync::atomic::{AtomicU32, AtomicU64};
use loom::sync::{Condvar, Mutex};
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::atomic::Ordering;

const RING_LEN: usize = 2;
/// Each one more takes about five times as long. `LOOM_MAX_PREEMPTIONS` overrides it.
const PREEMPTIONS: usize = 2;

/// Stands for the shared memory, and for Linux's queue of threads that wait on the futex.
#[derive(Default)]
struct Memory {
    header: Header<AtomicU32, AtomicU64>,
    rings: [[Cell<u8>; RING_LEN]; 2],
    futex_lock: Mutex<()>,
    futex_queue: Condvar,
}

impl Memory {
    fn ring_from(&self, direction: Direction, position: u64) -> impl Iterator<Item = &Cell<u8>> {
        self.rings[direction as usize].iter().cycle().skip(position as usize)
    }
}

/// Stands for the two eventfds.
#[derive(Default)]
struct EventFds {
    pending: Mutex<Vec<Wakeup>>,
    changed: Condvar,
}

impl EventFds {
    fn wait(&self, wakeup: Wakeup) {
        let mut pending = self.pending.lock().unwrap();
        while !pending.contains(&wakeup) {
            pending = self.changed.wait(pending).unwrap();
        }
        pending.retain(|&other| other != wakeup);
    }
}

impl_atomic!(AtomicU32: u32, AtomicU64: u64);

/// `loom` runs all its threads on one, so they may share an `Rc`.
#[derive(Clone, Default)]
struct Model(Rc<Memory>, Rc<EventFds>);

impl Shared for Model {
    type U32 = AtomicU32;
    type U64 = AtomicU64;
    type Wakeups = Self;
    const RING_LEN: usize = RING_LEN;
    const WELL_FILLED: usize = RING_LEN;

    fn header(&self) -> &Header<AtomicU32, AtomicU64> {
        &self.0.header
    }

    fn copy_in(&self, direction: Direction, position: u64, bytes: &[u8]) {
        self.0.ring_from(direction, position).zip(bytes).for_each(|(to, &byte)| to.set(byte));
    }

    fn copy_out(&self, direction: Direction, position: u64, bytes: &mut [u8]) {
        self.0.ring_from(direction, position).zip(bytes).for_each(|(from, to)| *to = from.get());
    }

    fn fence(order: Ordering) {
        loom::sync::atomic::fence(order);
    }

    fn spin(_: bool) -> impl Fn() -> bool {
        || false
    }

    fn futex_wait(&self, word: &AtomicU32, expected: u32) {
        let lock = self.0.futex_lock.lock().unwrap();
        if word.load(Ordering::Relaxed) == expected {
            drop(self.0.futex_queue.wait(lock));
        }
    }

    fn futex_wake(&self, _: &AtomicU32) {
        let _lock = self.0.futex_lock.lock().unwrap();
        self.0.futex_queue.notify_one();
    }

    fn notify(model: &Self, wakeup: Wakeup) {
        model.1.pending.lock().unwrap().push(wakeup);
        model.1.changed.notify_all();
    }
}

/// Sends `unsent` and receives `len` bytes, in the loop that the driver runs.
fn exchange(
    parent: &mut ParentStream<Model>,
    me: Wakeup,
    mut unsent: &[u8],
    len: usize,
) -> Vec<u8> {
    let (mut received, mut filled) = (vec![0; len], 0);
    loop {
        if !unsent.is_empty() {
            unsent = &unsent[parent.write(unsent).unwrap()..];
        }
        if filled < len {
            filled += parent.read(&mut received[filled..]).unwrap();
        }
        parent.flush();
        if unsent.is_empty() && filled == len {
            return received;
        }
        parent.arm(me, !unsent.is_empty());
        if !parent.has_work(!unsent.is_empty()) {
            parent.shared().1.wait(me);
        }
    }
}

/// Runs the two sides against each other. The parent hangs up early only if `parent` does,
/// since that would wake a lane that had missed its wake-up.
fn check(parent: fn(&mut Option<ParentStream<Model>>), lane: fn(&mut LaneStream<Model>)) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(PREEMPTIONS);
    checker.check(move || {
        let model = Model::default();
        let mut lane_stream = LaneStream::new(model.clone(), model.clone());
        // Not dropped in a panic, when `loom`'s atomics can no longer be used.
        let mut parent_stream = ManuallyDrop::new(Some(ParentStream::new(model)));
        let lane = loom::thread::spawn(move || lane(&mut lane_stream));
        parent(&mut parent_stream);
        lane.join().unwrap();
        drop(parent_stream.take());
    });
}

fn expect(lane: &mut LaneStream<Model>, expected: &[u8]) {
    let mut found = vec![0; expected.len()];
    lane.read_exact(&mut found).unwrap();
    assert_eq!(found, expected);
}

#[test]
fn a_request_wakes_the_lane_and_its_reply_wakes_the_parent() {
    check(
        |parent| assert_eq!(exchange(parent.as_mut().unwrap(), Wakeup::Caller, &[1], 1), [2]),
        |lane| {
            expect(lane, &[1]);
            lane.write_all(&[2]).unwrap();
        },
    );
}

#[test]
fn a_lane_that_sleeps_again_is_woken_again() {
    check(
        |parent| {
            for request in [1, 2] {
                exchange(parent.as_mut().unwrap(), Wakeup::Caller, &[request], 0);
            }
        },
        |lane| expect(lane, &[1, 2]),
    );
}

#[test]
fn a_parent_that_waits_for_room_is_woken() {
    check(
        |parent| drop(exchange(parent.as_mut().unwrap(), Wakeup::Caller, &[1, 2, 3], 0)),
        |lane| expect(lane, &[1, 2, 3]),
    );
}

#[test]
fn a_lane_that_waits_for_room_is_woken() {
    check(
        |parent| assert_eq!(exchange(parent.as_mut().unwrap(), Wakeup::Caller, &[], 3), [1, 2, 3]),
        |lane| [&[1][..], &[2, 3]].into_iter().for_each(|bytes| lane.write_all(bytes).unwrap()),
    );
}

#[test]
fn the_thread_that_armed_the_link_last_is_woken() {
    check(
        |parent| {
            let parent = parent.as_mut().unwrap();
            parent.arm(Wakeup::Caller, false);
            assert_eq!(exchange(parent, Wakeup::Supervisor, &[], 1), [1]);
        },
        |lane| lane.write_all(&[1]).unwrap(),
    );
}

#[test]
fn hanging_up_ends_any_wait_of_the_lane() {
    check(|parent| *parent = None, |lane| assert!(lane.read_exact(&mut [0]).is_err()));
    check(|parent| *parent = None, |lane| assert!(lane.write_all(&[1, 2, 3]).is_err()));
    check(|parent| *parent = None, |lane| lane.wait_for_hang_up());
}
