//! One device's monitor: taking its readings, judging them, and replacing it when it is stuck.

use super::process::{MonitorProcess, Target};
use crate::devices::inventory::Health;
use crate::driver::supervisor::MOST_UNREAPED;
use crate::driver::{SensorReport, SharedDriver};
use crate::telemetry::Event;
use std::sync::Arc;
use std::time::Duration;
use tercet_backends::Sensed;
use tercet_core::{DeviceId, Unit};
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

pub(super) struct Monitor {
    pub device: DeviceId,
    pub latest: Latest,
    target: Target,
    interval: Duration,
    process: Option<MonitorProcess>,
    /// Processes that were killed, and have not ended.
    unreaped: Vec<Worker>,
    baseline: Baseline,
    /// When the process is given up on, or the next is started.
    due: Duration,
}

impl Monitor {
    pub fn new(device: DeviceId, target: Target, interval: Duration) -> Self {
        let (latest, baseline, due) = (Latest::NOTHING, Baseline::default(), Duration::ZERO);
        Self {
            device,
            latest,
            target,
            interval,
            process: None,
            unreaped: Vec::new(),
            baseline,
            due,
        }
    }

    /// Does what is due, and gives the time until it must be called again.
    pub fn poll(&mut self, shared: &SharedDriver, wakeups: &Arc<Wakeups>) -> Duration {
        let timeout = shared.policy().health.timeout;
        for taken in 1..=MOST_AT_ONCE {
            match self.process.as_mut().map_or(Ok(None), MonitorProcess::receive) {
                Ok(Some(sensed)) => self.take(shared, sensed),
                Ok(None) => break,
                Err(why) => self.give_up(shared, why, timeout),
            }
            if taken == MOST_AT_ONCE {
                return Duration::ZERO;
            }
        }
        let unreaped = self.reap();
        let now = shared.now();
        if now < self.due {
            return self.due - now;
        }
        if self.process.is_some() {
            let why = format!("its sensors did not answer within {timeout:?}");
            self.give_up(shared, why, Duration::ZERO);
        } else if unreaped >= MOST_UNREAPED {
            let why = "its earlier monitor processes were killed, but have not exited";
            self.give_up(shared, why.into(), timeout);
        } else {
            self.due = now + timeout;
            match MonitorProcess::start(&self.target, self.interval, shared, wakeups) {
                Ok(process) => self.process = Some(process),
                Err(why) => self.give_up(shared, why, timeout),
            }
        }
        Duration::ZERO
    }

    pub fn stop(&mut self) {
        self.unreaped.extend(self.process.take().and_then(MonitorProcess::kill));
    }

    /// How many of the killed monitors live on.
    pub fn reap(&mut self) -> usize {
        self.unreaped.retain_mut(|process| process.ending().is_none());
        self.unreaped.len()
    }

    fn id(&self, shared: &SharedDriver) -> String {
        shared.layout().topology.name(Unit::Device(self.device)).into()
    }

    fn take(&mut self, shared: &SharedDriver, mut sensed: Sensed) {
        let (rules, now) = (&shared.policy().health, shared.now());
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
        self.report(shared, assessment, events);
    }

    fn give_up(&mut self, shared: &SharedDriver, why: String, pause: Duration) {
        self.stop();
        self.due = shared.now() + pause;
        if self.latest.trouble.replace(why.clone()).is_none() {
            let event = Event::Stale { id: self.id(shared), reason: why };
            self.report(shared, Assessment::UNKNOWN, vec![event]);
        }
    }

    fn report(&mut self, shared: &SharedDriver, assessment: Assessment, events: Vec<Event>) {
        self.latest.assessment = assessment;
        let report = SensorReport { device: self.device, assessment, events };
        shared.with(|driver, now| driver.report_sensors(report, now));
    }
}
