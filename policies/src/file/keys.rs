//! Every key of a policy file. Parsing, the schema and the digest all go through these lists.

use super::value::{
    Backend, Count, Derived, Flag, List, Path, Refusal, Size, Syntax, Text, Time, TimeOrOff, Toml,
    Word,
};
use crate::validate::keys::{KeyName, MAX_CORE, MAX_PRIORITY, MAX_QUEUE_DEPTH, MAX_TEMPERATURE};
use crate::{Actions, ErrorKind, MAX_LANES, Policy, Quarantine, Recovery, Rules};
use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use serde_json::Value as Json;

type Read<T> = dyn Fn(&mut T, &Toml) -> Result<(), Refusal>;

/// A key that sets part of a `T`.
pub(super) struct Key<T> {
    pub name: KeyName,
    /// Its description in the schema.
    pub help: String,
    pub schema: Json,
    /// Sets the key's field from a TOML value.
    pub read: Box<Read<T>>,
    /// Gives the key's field as JSON.
    pub show: Box<dyn Fn(&T) -> Json>,
}

/// Takes lines of `table.key: Syntax, "help";`. The names are those of the fields too.
macro_rules! keys {
    ($owner:ty; $($table:ident.$key:ident: $syntax:ty, $help:literal;)+) => {
        vec![$({
            fn schema<T>(_: fn(&$owner) -> &T) -> Json where $syntax: Syntax<T> {
                <$syntax>::schema()
            }
            Key::<$owner> {
                name: (stringify!($table), stringify!($key)),
                help: $help.into(),
                schema: schema(|owner| &owner.$table.$key),
                read: Box::new(|owner, toml| {
                    owner.$table.$key = <$syntax>::read(toml)?;
                    Ok(())
                }),
                show: Box::new(|owner| <$syntax>::show(&owner.$table.$key)),
            }
        }),+]
    };
}

type Lanes = Count<1, MAX_LANES>;

/// The keys that a kernel can override.
pub(super) fn of_rules() -> Vec<Key<Rules>> {
    let mut keys = keys! { Rules;
        redundancy.replicas: Lanes,
            "Lanes started at once. 2 is \"pair first\": a third runs only if they do not agree. \
             With `backends`, the default is their number.";
        redundancy.quorum: Derived<Lanes>,
            "Lanes that must agree. The default is a majority of `replicas`.";
        redundancy.max_replicas: Derived<Lanes>,
            "How far a split vote may widen; the quorum grows with it. The default is 5, or \
             `replicas` if that is more.";
        redundancy.separation: Word,
            "The least separation allowed between lanes, or the best that the devices offer.";
        redundancy.backends: List<Backend>,
            "If not empty, one lane on each of these backends. A name may repeat.";
        deadline.attempt: Time,
            "The time limit for one run on one lane. If unset, it shrinks to fit a short `launch` \
             or `cycle`.";
        deadline.launch: Time,
            "The time limit for a launch, a write or a read, with queueing and all recovery. If \
             unset, it grows to fit a long `attempt`.";
        deadline.cycle: TimeOrOff, "For a whole cycle of writes, launches and reads.";
        deadline.build: Time, "For loading a kernel: starting its workers and compiling it.";
        recovery.backoff: Time, "The pause before the first retry. It doubles with each one.";
        recovery.max_backoff: Time, "The longest pause before a retry.";
        quarantine.strikes: Count<1, { Quarantine::MAX_STRIKES }>,
            "Strikes within `window` that quarantine a lane or device.";
        quarantine.window: Time, "How long a strike counts.";
        quarantine.probation_after: TimeOrOff,
            "The wait before probation. It doubles after each failed probation. With \"never\", \
             only an operator ends a quarantine.";
        quarantine.shadow_runs: Count,
            "Runs without a vote that must all agree before a lane votes again.";
        quarantine.limit: Count<0, { Quarantine::MAX_STRIKES }>,
            "Quarantines allowed within `window`. One more means a common cause, and stops \
             launches until the window passes.";
        schedule.priority: Word, "Urgent launches do not wait behind other work.";
    };
    keys.extend(ErrorKind::ALL.iter().copied().map(actions_for));
    keys
}

fn actions_for(kind: ErrorKind) -> Key<Rules> {
    Key {
        name: ("recovery", kind.name()),
        help: match Recovery::is_recoverable(kind) {
            true => format!("What follows each `{kind}` error of a launch, in order."),
            false => format!("`{kind}` always fails the launch."),
        },
        schema: <List<Word> as Syntax<Actions>>::schema(),
        read: Box::new(move |rules, toml| {
            List::<Word>::read(toml).map(|actions| rules.recovery.set(kind, actions))
        }),
        show: Box::new(move |rules| rules.recovery.actions(kind).iter().map(Word::show).collect()),
    }
}

/// The keys that hold for the whole runtime.
pub(super) fn of_runtime() -> Vec<Key<Policy>> {
    keys! { Policy;
        checkpoint.enabled: Flag,
            "Keep a verified host copy and a replay log. Without them, losing every lane that \
             holds a result gives the `basic` guarantee.";
        checkpoint.replay_time: Time, "The most run time that the replay log may hold.";
        checkpoint.log_memory: Size,
            "The most bytes that the replay log, and the old inputs that only it keeps, may take.";
        scrub.buffers: TimeOrOff, "How often idle buffers are hashed again.";
        scrub.hasher: TimeOrOff, "How often each lane repeats its known-answer test.";
        queue.depth: Count<1, MAX_QUEUE_DEPTH>, "Calls that may be admitted and not yet finished.";
        queue.when_full: Word, "Whether a further call waits for room or fails with `resources`.";
        queue.overlap: Flag,
            "Calls that share no written buffer run at the same time. If false, one runs at a time.";
        workers.spare: Flag,
            "Keep a started spare for each worker process. Left out, only a GPU's worker has one, \
             and only if that takes under 2% of the card's memory.";
        workers.start: Time, "How long a worker may take to start and pass its known-answer test.";
        workers.cores: List<Count<0, MAX_CORE>>,
            "The cores that workers may use, by Linux's numbers. If empty, those of the caller.";
        workers.priority: Derived<Count<1, MAX_PRIORITY>>,
            "Workers' real-time priority under SCHED_RR. Left out, they inherit the caller's.";
        workers.lock_memory: Flag, "Lock all memory of the workers and the calling process into RAM.";
        health.interval: TimeOrOff, "How often each device's sensors are read.";
        health.timeout: Time,
            "How long a reading may be overdue before it is stale and its monitor is replaced.";
        health.max_temperature: Derived<Count<1, MAX_TEMPERATURE>>,
            "The temperature in degrees Celsius from which new launches avoid a device. The \
             default is the device's own limit.";
        health.window: Time, "How long a rise in an error counter is held against a device.";
        health.corrected_errors: Count,
            "Corrected memory errors allowed within `window`. With more, the device waits.";
        health.uncorrected_errors: Count,
            "Uncorrected memory errors allowed within `window`. Each replaces the device's \
             workers, and one more quarantines it.";
        health.pcie_replays: Count,
            "PCIe replays allowed within `window`. With more, the device waits.";
        health.xid_use: List<Count>, "Xids that are only recorded, whatever their default.";
        health.xid_restart: List<Count>, "Xids that replace the device's workers.";
        health.xid_remove: List<Count>, "Xids that quarantine the device.";
        heartbeat.path: Derived<Path>,
            "The absolute path of a file, FIFO or watchdog device that each beat is written to.";
        heartbeat.interval: Time, "The time between beats.";
        heartbeat.result_within: TimeOrOff,
            "Beats stop while no launch has succeeded for this long.";
        heartbeat.systemd: Flag, "Each beat also tells systemd that the service is ready and alive.";
        journal.path: Derived<Path>, "The absolute path of the journal's folder.";
        journal.size: Size,
            "The most bytes that the journal takes. Its oldest files are deleted to make room.";
        nats.servers: List<Text>,
            "The brokers' addresses. If there are any, lanes are on the agents that they reach.";
        nats.agents: List<Text>, "The only agents to use. If empty, all that answer.";
        nats.local: Flag, "Use this host's devices as well as the agents'.";
        nats.silence: Time, "How long an agent or a broker may take to answer.";
        nats.user: Derived<Text>, "The user's name at the broker.";
        nats.password_file: Derived<Path>, "A file that holds the user's password, or else a token.";
        nats.creds: Derived<Path>, "A .creds file, with a JWT and its key.";
        nats.ca: Derived<Path>,
            "A PEM file of the authorities that vouch for brokers, in place of the system's.";
        nats.cert: Derived<Path>, "A PEM file with the certificate to show to brokers.";
        nats.key: Derived<Path>, "A PEM file with that certificate's key.";
    }
}
