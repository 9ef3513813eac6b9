//! The `[health]` table, and how it turns a device's sensor reading into advice.

use crate::{Availability, Reading, Throttling, Xids, named_enum};
use core::time::Duration;

/// How many degrees below its limit a hot device must be before it is used again.
const COOLING: i32 = 5;

const XIDS_THAT_RESTART: &[u32] = &[8, 32, 69, 94, 109];
const XIDS_THAT_REMOVE: &[u32] = &[46, 48, 62, 64, 79, 95, 119, 120, 140, 143];

named_enum! {
    /// What to do with a device, the mildest first.
    pub enum Advice {
        /// Give it work.
        Use = "use",
        /// Keep new work off it while the others make a quorum.
        Wait = "wait",
        /// Replace its workers.
        Restart = "restart",
        /// Quarantine it, until an operator releases it.
        Remove = "remove",
    }
}

/// The `[health]` table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HealthRules {
    /// How often each device is read. `None` reads nothing.
    pub interval: Option<Duration>,
    /// How long a reading may be overdue before it is stale and its monitor is replaced.
    pub timeout: Duration,
    /// Degrees Celsius from which a device waits. `None` is the device's own limit.
    pub max_temperature: Option<u16>,
    /// How long a rise of an error counter counts.
    pub window: Duration,
    /// Corrected memory errors allowed in a window. With more, the device waits.
    pub corrected_errors: u32,
    /// Uncorrected memory errors allowed in a window. With more, the device is removed.
    pub uncorrected_errors: u32,
    /// PCIe replays allowed in a window. With more, the device waits.
    pub pcie_replays: u32,
    /// Xids that are only recorded.
    pub xid_use: Xids,
    /// Xids that replace the device's workers.
    pub xid_restart: Xids,
    /// Xids that quarantine the device.
    pub xid_remove: Xids,
}

impl Default for HealthRules {
    fn default() -> Self {
        Self {
            interval: Some(Duration::from_secs(1)),
            timeout: Duration::from_secs(5),
            max_temperature: None,
            window: Duration::from_secs(600),
            corrected_errors: 1000,
            uncorrected_errors: 1,
            pcie_replays: 1000,
            xid_use: Xids::new(),
            xid_restart: Xids::new(),
            xid_remove: Xids::new(),
        }
    }
}

/// Why a device is not simply used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant has its message")]
pub enum Concern {
    #[error("it no longer answers on its bus")]
    Lost,
    #[error("its driver says that it needs a reset")]
    NeedsReset,
    #[error("its driver wants no new work on it")]
    Draining,
    #[error("it reported Xid {0}")]
    Xid(u32),
    #[error("it failed to replace a bad row of memory")]
    RemapFailed,
    #[error("its uncorrected memory errors rose by {0}")]
    Uncorrected(u64),
    #[error("its corrected memory errors rose by {0}")]
    Corrected(u64),
    #[error("its PCIe replays rose by {0}")]
    Replays(u64),
    #[error("it is at {0} °C")]
    Hot(i32),
    #[error("its clocks are held down ({0})")]
    Throttled(Throttling),
}

/// What the scheduler needs to know of a reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Assessment {
    /// What to do.
    pub advice: Advice,
    /// Why, unless the advice is to use it.
    pub concern: Option<Concern>,
    /// Whether the reading has any value that could have shown a fault.
    pub telling: bool,
}

impl Assessment {
    /// Of a device that cannot be read.
    pub const UNKNOWN: Self = Self { advice: Advice::Use, concern: None, telling: false };
}

/// An error counter. Only its rise counts, since its first value may be from long ago.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Counter {
    last: Option<u64>,
    risen: u64,
    risen_until: Duration,
}

impl Counter {
    /// Takes the counter's new value, and gives its rise since the last. `risen` adds up the rises
    /// within a window, which opens at the first rise after the previous window has ended.
    fn follow(&mut self, value: Option<u64>, window: Duration, now: Duration) -> u64 {
        let step = value.zip(self.last).map_or(0, |(value, last)| value.saturating_sub(last));
        self.last = value.or(self.last);
        if self.risen == 0 || now >= self.risen_until {
            (self.risen, self.risen_until) = (0, now.saturating_add(window));
        }
        self.risen = self.risen.saturating_add(step);
        step
    }
}

/// What is remembered of a device's earlier readings, to judge the next one against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Baseline {
    corrected: Counter,
    uncorrected: Counter,
    replays: Counter,
    hot: bool,
}

impl HealthRules {
    /// What an Xid calls for. One that no list names is only recorded.
    pub fn xid(&self, xid: u32) -> Advice {
        let lists = [
            (self.xid_remove.as_slice(), Advice::Remove),
            (&self.xid_restart, Advice::Restart),
            (&self.xid_use, Advice::Use),
            (XIDS_THAT_REMOVE, Advice::Remove),
            (XIDS_THAT_RESTART, Advice::Restart),
        ];
        lists.iter().find(|(list, _)| list.contains(&xid)).map_or(Advice::Use, |found| found.1)
    }

    /// Judges a reading taken at `now`, and gives the baseline for the next.
    pub fn assess(
        &self,
        reading: &Reading,
        mut baseline: Baseline,
        now: Duration,
    ) -> (Assessment, Baseline) {
        use Advice::{Remove, Restart, Use, Wait};
        let (mut advice, mut concern) = (Use, None);
        let mut raise = |applies: bool, to: Advice, why: Concern| {
            if applies && to > advice {
                (advice, concern) = (to, Some(why));
            }
        };
        let is = |availability| reading.availability == Some(availability);
        raise(is(Availability::Lost), Remove, Concern::Lost);
        reading.xids.iter().flatten().for_each(|&x| raise(true, self.xid(x), Concern::Xid(x)));
        raise(is(Availability::NeedsReset), Remove, Concern::NeedsReset);
        raise(is(Availability::Draining), Wait, Concern::Draining);
        raise(reading.remapped_rows.is_some_and(|rows| rows.failed), Remove, Concern::RemapFailed);

        let Baseline { corrected, uncorrected, replays, hot } = &mut baseline;
        let step = uncorrected.follow(reading.ecc_uncorrected, self.window, now);
        let too_many = uncorrected.risen > self.uncorrected_errors.into();
        // Only a new error acts, so that an operator's release is not undone by the old ones.
        let action = if too_many { Remove } else { Restart };
        raise(step > 0, action, Concern::Uncorrected(uncorrected.risen));
        corrected.follow(reading.ecc_corrected, self.window, now);
        let risen = corrected.risen;
        raise(risen > self.corrected_errors.into(), Wait, Concern::Corrected(risen));
        replays.follow(reading.pcie_replays, self.window, now);
        raise(replays.risen > self.pcie_replays.into(), Wait, Concern::Replays(replays.risen));

        let limit = self.max_temperature.map(i32::from).or(reading.temperature_limit_c);
        if let Some((degrees, limit)) = reading.temperature_c.zip(limit) {
            *hot = degrees >= limit || (*hot && degrees > limit.saturating_sub(COOLING));
            raise(*hot, Wait, Concern::Hot(degrees));
        }
        if let Some(throttling) = reading.throttling {
            raise(throttling > Throttling::PowerCap, Wait, Concern::Throttled(throttling));
        }
        (Assessment { advice, concern, telling: reading.is_telling() }, baseline)
    }
}

#[cfg(test)]
mod tests {
    use super::Advice::{Remove, Restart, Use, Wait};
    use super::*;

    /// The advice for readings that come a second apart.
    fn follow<const N: usize>(rules: &HealthRules, readings: [Reading; N]) -> [Advice; N] {
        let (mut baseline, mut now) = (Baseline::default(), Duration::ZERO);
        readings.map(|reading| {
            let assessment;
            now += Duration::from_secs(1);
            (assessment, baseline) = rules.assess(&reading, baseline, now);
            assessment.advice
        })
    }

    #[test]
    fn only_the_rise_of_a_counter_counts_and_a_reset_or_a_gap_is_none() {
        let counts = [Some(7), None, Some(7), Some(0), Some(1), Some(1), Some(2), Some(2)];
        let readings = counts.map(|n| Reading { ecc_uncorrected: n, ..Reading::default() });
        let expected = [Use, Use, Use, Use, Restart, Use, Remove, Use];
        assert_eq!(follow(&HealthRules::default(), readings), expected);
    }

    #[test]
    fn a_storm_of_corrected_errors_or_replays_waits_until_its_window_ends() {
        let rules = HealthRules { window: Duration::from_secs(3), ..HealthRules::default() };
        let counts = [5000, 5600, 6200, 6200, 6200].map(Some);
        let errors = counts.map(|n| Reading { ecc_corrected: n, ..Reading::default() });
        let replays = counts.map(|n| Reading { pcie_replays: n, ..Reading::default() });
        for readings in [errors, replays] {
            assert_eq!(follow(&rules, readings), [Use, Use, Wait, Wait, Use]);
        }
    }

    #[test]
    fn a_hot_device_waits_until_it_has_cooled_well_below_its_limit() {
        let readings = [89, 90, 86, 85, 89].map(|degrees| Reading {
            temperature_c: Some(degrees),
            temperature_limit_c: Some(90),
            ..Reading::default()
        });
        assert_eq!(follow(&HealthRules::default(), readings.clone()), [Use, Wait, Wait, Use, Use]);
        let lenient = HealthRules { max_temperature: Some(95), ..HealthRules::default() };
        assert_eq!(follow(&lenient, readings), [Use; 5]);
    }

    #[test]
    fn full_load_at_the_power_cap_is_normal_and_tells_nothing() {
        let (load_percent, throttling) = (Some(100), Some(Throttling::PowerCap));
        let busy = Reading { load_percent, throttling, ..Reading::default() };
        let (found, _) = HealthRules::default().assess(&busy, Baseline::default(), Duration::ZERO);
        assert_eq!(found, Assessment::UNKNOWN);
    }

    #[test]
    fn the_policy_overrides_the_xid_table() {
        let (xid_use, xid_remove) = (Xids::from_array([79]), Xids::from_array([13]));
        let rules = HealthRules { xid_use, xid_remove, ..HealthRules::default() };
        let xids = [13, 79, 94, 48, 12345];
        assert_eq!(
            xids.map(|x| HealthRules::default().xid(x)),
            [Use, Remove, Restart, Remove, Use]
        );
        assert_eq!(xids.map(|x| rules.xid(x)), [Remove, Use, Restart, Remove, Use]);
    }
}
