//! The conditions that each table must meet.

use super::keys::{
    ATTEMPT, BACKENDS, BACKOFF, CYCLE, KeyName, LAUNCH, MAX_BACKOFF, MAX_CORE, MAX_DURATION,
    MAX_PRIORITY, MAX_QUEUE_DEPTH, MAX_REPLICAS, MAX_TEMPERATURE, QUORUM, REPLICAS,
};
use crate::nats::{LEAST_SILENCE, MOST_SILENCE};
use crate::{Action, ErrorKind, MAX_LANES, Policy, Quarantine, Recovery, Redundancy, Rules};
use crate::{HealthRules, Heartbeat, Journal, Nats, Workers};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    Error,
    /// An error if the user wrote the key, and only a warning for a default or inherited value.
    ErrorIfWritten,
    Warning,
}

/// A condition that is not met. It becomes a `Problem` once its place in the file is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Violation {
    pub severity: Severity,
    /// The key most likely at fault.
    pub key: KeyName,
    /// The keys that it conflicts with.
    pub others: Vec<KeyName>,
    pub message: String,
    pub fix: String,
}

/// Checks the tables that a kernel can override.
pub(super) fn check_rules(rules: &Rules, backends: Option<&[&str]>) -> Vec<Violation> {
    let mut found = Violations::default();
    found.redundancy(&rules.redundancy);
    if let Some(known) = backends {
        found.backend_names(&rules.redundancy, known);
    }
    found.times(rules);
    found.actions(&rules.recovery);
    found.quarantine(&rules.quarantine);
    found.0
}

/// Checks the tables that no kernel can override.
pub(super) fn check_shared(policy: &Policy) -> Vec<Violation> {
    let mut found = Violations::default();
    found.period(("checkpoint", "replay_time"), Some(policy.checkpoint.replay_time));
    if policy.checkpoint.log_memory == 0 {
        let fix = "give a size such as \"64MiB\", or set `enabled = false`";
        found.error(("checkpoint", "log_memory"), &[], "the log would hold nothing", fix);
    }
    found.period(("scrub", "buffers"), policy.scrub.buffers);
    found.period(("scrub", "hasher"), policy.scrub.hasher);
    found.count(("queue", "depth"), policy.queue.depth, MAX_QUEUE_DEPTH);
    found.workers(&policy.workers);
    found.health(&policy.health);
    found.heartbeat(&policy.heartbeat);
    found.journal(&policy.journal);
    found.nats(&policy.nats);
    found.0
}

#[derive(Default)]
struct Violations(Vec<Violation>);

impl Violations {
    fn add(
        &mut self,
        severity: Severity,
        key: KeyName,
        others: &[KeyName],
        message: impl ToString,
        fix: impl ToString,
    ) {
        let (message, fix) = (message.to_string(), fix.to_string());
        self.0.push(Violation { severity, key, others: others.to_vec(), message, fix });
    }

    fn error(&mut self, key: KeyName, others: &[KeyName], what: impl ToString, fix: impl ToString) {
        self.add(Severity::Error, key, others, what, fix);
    }

    /// Checks that `count` is from 1 to `most`, and says whether it is.
    fn count(&mut self, key: KeyName, count: usize, most: usize) -> bool {
        self.in_range(key, count, 1, most)
    }

    /// Checks that `value` is from `least` to `most`, and says whether it is.
    fn in_range(&mut self, key: KeyName, value: usize, least: usize, most: usize) -> bool {
        let fits = (least..=most).contains(&value);
        if !fits {
            let fix = format!("use {least} to {most}");
            self.error(key, &[], format!("{value} is out of range"), fix);
        }
        fits
    }

    /// Checks a time that may be zero.
    fn pause(&mut self, key: KeyName, time: Duration) {
        if time > MAX_DURATION {
            self.error(key, &[], "the time is too long", "use less than 365 days");
        }
    }

    /// Checks a time that may be off, but not zero.
    fn period(&mut self, key: KeyName, time: Option<Duration>) {
        match time {
            Some(Duration::ZERO) => self.error(key, &[], "the time is zero", "use a longer one"),
            Some(time) => self.pause(key, time),
            None => {}
        }
    }

    fn redundancy(&mut self, redundancy: &Redundancy) {
        let (replicas, quorum) = (redundancy.replicas, redundancy.quorum());
        if !self.count(REPLICAS, replicas, MAX_LANES) {
            return;
        }
        let majority = replicas / 2 + 1;
        if quorum < majority {
            let what = format!(
                "a quorum of {quorum} is not a majority of {replicas} replicas, so two different \
                 answers could both win"
            );
            self.error(QUORUM, &[REPLICAS, BACKENDS], what, format!("set `quorum = {majority}`"));
        } else if quorum > replicas {
            let what = format!("a quorum of {quorum} is more than the {replicas} replicas");
            let fix = format!("set `quorum = {majority}`, or raise `replicas`");
            self.error(QUORUM, &[REPLICAS, BACKENDS], what, fix);
        } else if replicas == 1 {
            let what = "one replica has nothing to be compared with, so a wrong answer passes";
            let fix = "use 2 to detect faults, or 3 to mask them";
            self.add(Severity::Warning, REPLICAS, &[BACKENDS], what, fix);
        }
        if let Some(most) = redundancy.max_replicas
            && self.count(MAX_REPLICAS, most, MAX_LANES)
            && most < replicas
        {
            let what = format!("at most {most} lanes are allowed, but {replicas} start at once");
            let fix = format!("set `max_replicas` to {replicas} or more");
            self.error(MAX_REPLICAS, &[REPLICAS, BACKENDS], what, fix);
        }
        let listed = redundancy.backends.len();
        if listed != 0 && listed != replicas {
            let what = format!("{replicas} replicas, but `backends` places {listed} lanes");
            let fix = "leave `replicas` out, or list one backend for each (a name may repeat)";
            self.error(REPLICAS, &[BACKENDS], what, fix);
        }
    }

    fn backend_names(&mut self, redundancy: &Redundancy, known: &[&str]) {
        for name in redundancy.backends.iter().filter(|name| !known.contains(&name.as_str())) {
            let fix = crate::suggest(name, known.iter().copied());
            self.error(BACKENDS, &[], format!("there is no backend {name:?}"), fix);
        }
    }

    fn times(&mut self, rules: &Rules) {
        let (deadline, recovery) = (&rules.deadline, &rules.recovery);
        let before = self.0.len();
        self.period(ATTEMPT, Some(deadline.attempt));
        self.period(LAUNCH, Some(deadline.launch));
        self.period(CYCLE, deadline.cycle);
        self.period(("deadline", "build"), Some(deadline.build));
        self.pause(BACKOFF, recovery.backoff);
        self.pause(MAX_BACKOFF, recovery.max_backoff);
        if self.0.len() == before {
            self.fit(rules);
        }
    }

    /// Checks that the attempts and the pauses between them fit the deadline.
    fn fit(&mut self, rules: &Rules) {
        let (attempt, limit) = (rules.deadline.attempt, rules.deadline.limit());
        let limit_key = if limit < rules.deadline.launch { CYCLE } else { LAUNCH };
        let within = format!("the {} deadline of {limit:?}", limit_key.1);
        let Recovery { backoff, max_backoff, .. } = rules.recovery;
        if backoff > max_backoff {
            let what =
                format!("the first pause, {backoff:?}, exceeds the longest, {max_backoff:?}");
            self.error(BACKOFF, &[MAX_BACKOFF], what, "lower `backoff` or raise `max_backoff`");
        } else if backoff >= limit {
            let what = format!("no retry can follow a pause of {backoff:?} within {within}");
            self.add(Severity::ErrorIfWritten, BACKOFF, &[limit_key], what, "lower `backoff`");
        }
        if attempt > limit {
            let what = format!("an attempt of {attempt:?} cannot fit {within}");
            let fix = format!("lower `attempt` or raise `{}`", limit_key.1);
            return self.error(ATTEMPT, &[limit_key], what, fix);
        }
        let retries = rules.recovery.retries(ErrorKind::Timeout).len();
        let needed = rules.recovery.time_to_fail(ErrorKind::Timeout, attempt);
        if needed > limit {
            let (severity, fate) = match rules.starts(ErrorKind::Timeout).count() > retries {
                true => (Severity::Warning, "is cut short"),
                false => (Severity::ErrorIfWritten, "can never start"),
            };
            let what = format!(
                "the timeout retries cannot all fit {within}: {} attempts of {attempt:?} take \
                 {needed:?} with their pauses, so the last {fate}",
                retries + 1
            );
            let fix = format!(
                "raise `{}` to {needed:?} or more, lower `attempt`, \
                 or list fewer actions in `recovery.timeout`",
                limit_key.1
            );
            self.add(severity, ("recovery", "timeout"), &[limit_key, ATTEMPT], what, fix);
        }
    }

    fn actions(&mut self, recovery: &Recovery) {
        for &kind in ErrorKind::ALL {
            let (key, actions) = (("recovery", kind.name()), recovery.actions(kind));
            if !Recovery::is_recoverable(kind) && actions.iter().any(|&a| a != Action::Fail) {
                let what = format!("trying again cannot cure `{kind}`, so it always fails");
                self.error(key, &[], what, "remove this key");
            } else if let Some(next) = actions.iter().skip_while(|&&a| a != Action::Fail).nth(1) {
                let what = format!("\"{next}\" comes after \"fail\" and is never reached");
                self.error(key, &[], what, "put \"fail\" last");
            }
        }
    }

    /// Checks the period of something that wakes a thread each time.
    fn interval(&mut self, key: KeyName, time: Option<Duration>) {
        match time {
            Some(time) if time < Duration::from_millis(1) => {
                self.error(key, &[], "the time is too short", "use \"1ms\" or more");
            }
            _ => self.period(key, time),
        }
    }

    fn workers(&mut self, workers: &Workers) {
        self.period(("workers", "start"), Some(workers.start));
        if let Some(priority) = workers.priority {
            self.count(("workers", "priority"), priority.into(), MAX_PRIORITY);
        }
        for (at, &core) in workers.cores.iter().enumerate() {
            let key = ("workers", "cores");
            if self.in_range(key, core.into(), 0, MAX_CORE)
                && workers.cores.iter().take(at).any(|&earlier| earlier == core)
            {
                self.error(key, &[], format!("core {core} is listed twice"), "list it once");
            }
        }
    }

    fn health(&mut self, health: &HealthRules) {
        self.interval(("health", "interval"), health.interval);
        self.interval(("health", "timeout"), Some(health.timeout));
        self.period(("health", "window"), Some(health.window));
        if let Some(degrees) = health.max_temperature {
            self.count(("health", "max_temperature"), degrees.into(), MAX_TEMPERATURE);
        }
        let lists = [
            ("xid_use", &health.xid_use),
            ("xid_restart", &health.xid_restart),
            ("xid_remove", &health.xid_remove),
        ];
        for (at, (key, list)) in lists.iter().enumerate() {
            for (other, earlier) in lists.iter().take(at) {
                if let Some(xid) = list.iter().find(|xid| earlier.contains(xid)) {
                    let what = format!("Xid {xid} is in `{other}` too");
                    self.error(("health", key), &[("health", other)], what, "list it once");
                }
            }
        }
    }

    fn heartbeat(&mut self, heartbeat: &Heartbeat) {
        self.interval(("heartbeat", "interval"), Some(heartbeat.interval));
        self.path(("heartbeat", "path"), &heartbeat.path, "/run/tercet/heartbeat");
        self.interval(("heartbeat", "result_within"), heartbeat.result_within);
    }

    fn journal(&mut self, journal: &Journal) {
        self.path(("journal", "path"), &journal.path, "/var/lib/robot/tercet");
        if journal.size < 1 << 20 {
            self.error(("journal", "size"), &[], "the size is too small", "use \"1MiB\" or more");
        }
    }

    fn path(&mut self, key: KeyName, path: &Option<String>, example: &str) {
        if let Some(path) = path.as_ref().filter(|path| !path.starts_with('/')) {
            let mut fix = format!("give the whole path, such as {example:?}");
            fix.extend(crate::backslash_advice(path).into_iter().flat_map(|advice| ["; ", advice]));
            self.error(key, &[], "the path is not absolute", fix);
        }
    }

    fn nats(&mut self, nats: &Nats) {
        if nats.servers.iter().any(|server| server.contains('@')) {
            let what = "an address holds a secret, which could leak because errors and receipts \
                        quote the policy";
            self.error(("nats", "servers"), &[], what, "use `user` and `password_file`");
        }
        for why in nats.agents.iter().filter_map(|name| crate::check_agent_name(name).err()) {
            self.error(("nats", "agents"), &[], why, "give what the agent has as its `--name`");
        }
        if !(LEAST_SILENCE..=MOST_SILENCE).contains(&nats.silence) {
            let fix = format!("use {LEAST_SILENCE:?} to {MOST_SILENCE:?}");
            self.error(("nats", "silence"), &[], "the time is out of range", fix);
        }
        let Nats { password_file, creds, ca, cert, key, .. } = nats;
        for (name, path) in [
            ("password_file", password_file),
            ("creds", creds),
            ("ca", ca),
            ("cert", cert),
            ("key", key),
        ] {
            self.path(("nats", name), path, &format!("/etc/tercet/{name}"));
        }
        if cert.is_some() != key.is_some() {
            let at = ("nats", if cert.is_some() { "cert" } else { "key" });
            self.error(at, &[], "`cert` and `key` go together", "give both, or neither");
        }
    }

    fn quarantine(&mut self, quarantine: &Quarantine) {
        self.count(("quarantine", "strikes"), quarantine.strikes, Quarantine::MAX_STRIKES);
        self.in_range(("quarantine", "limit"), quarantine.limit, 0, Quarantine::MAX_STRIKES);
        self.period(("quarantine", "window"), Some(quarantine.window));
        self.period(("quarantine", "probation_after"), quarantine.probation_after);
    }
}
