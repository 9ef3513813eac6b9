//! One device's monitor: taking its readings, judging them, and replacing it when it is stuck.

use super::monitor::{Monitor, Subject};
use crate::Event;
use crate::driver::{MOST_UNDEAD, Shared};
use crate::inventory::Health;
use std::sync::Arc;
use std::time::Duration;
use tercet_backends::Sensed;
use tercet_core::{self as core, DeviceId, Unit};
use tercet_policies::{Advice, Assessment, Baseline, Reading};
use tercet_worker::{Wakeups, Worker};

/// The most readings taken from one monitor before the others have their turn.
const MOST_AT_ONCE: usize = 16;
const MOST_RECENT_XIDS: usize = 32;

/// What is known of one device.
#[derive(Clone, Debug)]
pub(super) struct Latest {
    /// The last reading, and when it came.
    sensed: Option<(Sensed, Duration)>,
    /// Why no newer one is coming.
    trouble: Option<String>,
    assessment: Assessment,
    xids: Vec<u32>,
}

impl Latest {
    pub const NOTHING: Self =
        Self { sensed: None, trouble: None, assessment: Assessment::UNKNOWN, xids: Vec::new() };

    /// Whether the first monitor has yet to answer or be given up on.
    pub fn is_awaited(&self) -> bool {
        self.sensed.is_none() && self.trouble.is_none()
    }

    fn reason(&self) -> Option<String> {
        let Assessment { concern, telling, .. } = self.assessment;
        let obstacle = || self.sensed.as_ref()?.0.obstacle.clone();
        let unread =
            || obstacle().unwrap_or("no sensor that would show a fault can be read".into());
        let reason = self.trouble.clone().or(concern.map(|concern| concern.to_string()));
        reason.or_else(|| (!telling).then(unread))
    }

    pub fn describe(&self, health: &mut Health, now: Duration) {
        (health.advice, health.reason) = (self.assessment.advice, self.reason());
        health.stale = self.trouble.is_some();
        health.recent_xids.clone_from(&self.xids);
        if let Some((sensed, at)) = &self.sensed {
            health.source = Some(sensed.source.clone());
            health.reading = Some(sensed.reading.clone());
            health.age_ms = now.saturating_sub(*at).as_millis().try_into().ok();
        }
    }
}

pub(super) struct Post {
    pub device: DeviceId,
    pub latest: Latest,
    subject: Subject,
    interval: Duration,
    monitor: Option<Monitor>,
    /// Monitors that were killed, and have not ended.
    undead: Vec<Worker>,
    baseline: Baseline,
    /// When the monitor is given up on, or the next is started.
    due: Duration,
}

impl Post {
    pub fn new(device: DeviceId, subject: Subject, interval: Duration) -> Self {
        let (latest, baseline, due) = (Latest::NOTHING, Baseline::default(), Duration::ZERO);
        Self { device, latest, subject, interval, monitor: None, undead: Vec::new(), baseline, due }
    }

    /// Does what is due, and gives the time until it must be called again.
    pub fn tend(&mut self, shared: &Shared, wakeups: &Arc<Wakeups>) -> Duration {
        let timeout = shared.policy.health.timeout;
        for taken in 1..=MOST_AT_ONCE {
            match self.monitor.as_mut().map_or(Ok(None), Monitor::receive) {
                Ok(Some(sensed)) => self.take(shared, sensed),
                Ok(None) => break,
                Err(why) => self.give_up(shared, why, timeout),
            }
            if taken == MOST_AT_ONCE {
                return Duration::ZERO;
            }
        }
        let undead = self.reap();
        let now = shared.now();
        if now < self.due {
            return self.due - now;
        }
        if self.monitor.is_some() {
            let why = format!("its sensors did not answer within {timeout:?}");
            self.give_up(shared, why, Duration::ZERO);
        } else if undead >= MOST_UNDEAD {
            let why = "its earlier monitors do not end, though they were killed";
            self.give_up(shared, why.into(), timeout);
        } else {
            self.due = now + timeout;
            match Monitor::start(&self.subject, self.interval, shared, wakeups) {
                Ok(monitor) => self.monitor = Some(monitor),
                Err(why) => self.give_up(shared, why, timeout),
            }
        }
        Duration::ZERO
    }

    pub fn dismiss(&mut self) {
        self.undead.extend(self.monitor.take().and_then(Monitor::kill));
    }

    /// How many of the killed monitors live on.
    pub fn reap(&mut self) -> usize {
        self.undead.retain_mut(|process| process.ending().is_none());
        self.undead.len()
    }

    fn id(&self, shared: &Shared) -> String {
        shared.layout().topology.name(Unit::Device(self.device)).into()
    }

    fn take(&mut self, shared: &Shared, mut sensed: Sensed) {
        let (rules, now) = (&shared.policy.health, shared.now());
        self.due = now + self.interval + rules.timeout;
        let xids = sensed.reading.xids.clone().unwrap_or_default();
        // Xids come at once and alone. For the rest, the reading before still stands.
        if let Some((last, _)) = self.latest.sensed.as_ref().filter(|_| !xids.is_empty()) {
            sensed.reading = Reading { xids: sensed.reading.xids, ..last.reading.clone() };
        }
        let assessment;
        (assessment, self.baseline) = rules.assess(&sensed.reading, self.baseline, now);
        let mut events: Vec<_> =
            xids.iter().map(|&xid| Event::Xid { id: self.id(shared), xid }).collect();
        if assessment.advice != self.latest.assessment.advice
            || assessment.advice == Advice::Restart
        {
            let reason = assessment.concern.map(|concern| concern.to_string());
            events.push(Event::Advised { id: self.id(shared), advice: assessment.advice, reason });
        }
        self.latest.xids.extend(xids);
        self.latest.xids.drain(..self.latest.xids.len().saturating_sub(MOST_RECENT_XIDS));
        (self.latest.sensed, self.latest.trouble) = (Some((sensed, now)), None);
        self.tell(shared, assessment, events);
    }

    fn give_up(&mut self, shared: &Shared, why: String, pause: Duration) {
        self.dismiss();
        self.due = shared.now() + pause;
        if self.latest.trouble.replace(why.clone()).is_none() {
            let event = Event::Stale { id: self.id(shared), reason: why };
            self.tell(shared, Assessment::UNKNOWN, vec![event]);
        }
    }

    fn tell(&mut self, shared: &Shared, assessment: Assessment, events: Vec<Event>) {
        self.latest.assessment = assessment;
        shared.with(|driver, now| {
            events.into_iter().for_each(|event| driver.announce(event));
            driver.handle(core::Event::Assessed { device: self.device, assessment }, now);
        });
    }
}
