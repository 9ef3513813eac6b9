//! What to break, where and when: `KIND[:key=value,...]`.

use super::FaultKind;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// A card has fallen off its bus.
const USUAL_XID: u32 = 79;

/// The lanes that a fault strikes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// The lanes at these positions in the first placement.
    Lanes(Vec<usize>),
    /// Every lane.
    All,
    /// Every lane of the device with this id.
    Device(String),
}

/// How often a fault comes back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recurrence {
    /// Once on each lane.
    Transient,
    /// With this chance in each execution, reruns and known-answer tests too, and with other damage
    /// each time.
    Intermittent(f64),
    /// Always, with the same damage, and in known-answer tests too.
    Persistent,
    /// On this share of all possible inputs, always, and with the same damage for the same inputs.
    DataDependent(f64),
}

/// A fault to inject. It prints as text that parses to the same fault.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// What it does.
    pub kind: FaultKind,
    /// Where. `None` is the first lane that it can strike, and that lane alone.
    pub target: Option<Target>,
    /// In which launch, from 0. `None` is the next one, or every one if the fault recurs.
    pub launch: Option<u64>,
    /// In which step of a sequence, from 0 and counting its repeats. A number past the last wraps
    /// around. With `None`, an output is damaged after the last step.
    pub step: Option<u64>,
    /// How often.
    pub recurrence: Recurrence,
    /// How many chances to strike it first lets pass on each lane.
    pub after: u64,
    /// Chooses the executions and the bits.
    pub seed: u64,
    /// All lanes get the same damage, at the same time.
    pub common: bool,
    /// How long `slow`, `late_ballot` and `lost` last.
    pub duration: Option<Duration>,
    /// The number that `xid` reports.
    pub code: u32,
}

/// Why a fault's text was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FaultSyntax(String);

impl Fault {
    /// The fault with every key at its default.
    pub fn new(kind: FaultKind) -> Self {
        Self {
            kind,
            target: None,
            launch: None,
            step: None,
            recurrence: Recurrence::Transient,
            after: 0,
            seed: 0,
            common: false,
            duration: None,
            code: USUAL_XID,
        }
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        fn parse<T: FromStr>(key: &str, value: &str, wanted: &str) -> Result<T, String> {
            value.parse().map_err(|_| format!("`{key}` takes {wanted}, not `{value}`"))
        }
        let flag = || parse::<bool>(key, value, "`true` or `false`");
        let share = || {
            let share = value.parse().ok().filter(|share| (0.0..=1.0).contains(share));
            share.ok_or_else(|| format!("`{key}` takes a number from 0 to 1, not `{value}`"))
        };
        let lasts = matches!(self.kind, FaultKind::Slow | FaultKind::LateBallot | FaultKind::Lost);
        match key {
            _ if self.kind.strikes_a_process() && key != "seed" => {
                return Err(format!("`{}` takes only the key `seed`", self.kind));
            }
            "lane" | "device" if self.target.is_some() => {
                return Err("give `lane` or `device`, not both".into());
            }
            "lane" if value == "all" => self.target = Some(Target::All),
            "lane" => {
                let position =
                    |one| parse(key, one, "a position from 0, several as `0+1`, or `all`");
                let positions = value.split('+').map(str::trim).map(position);
                self.target = Some(Target::Lanes(positions.collect::<Result<_, _>>()?));
            }
            "device" => self.target = Some(Target::Device(value.into())),
            "launch" => self.launch = Some(parse(key, value, "a number from 0")?),
            "step" => self.step = Some(parse(key, value, "a number from 0")?),
            "after" => self.after = parse(key, value, "a number from 0")?,
            "seed" => self.seed = parse(key, value, "a whole number")?,
            "common" => self.common = flag()?,
            "persistent" if !flag()? => {}
            "rate" | "data" | "persistent" if self.recurrence != Recurrence::Transient => {
                return Err("give only one of `rate`, `data` and `persistent`".into());
            }
            "rate" => self.recurrence = Recurrence::Intermittent(share()?),
            "data" => self.recurrence = Recurrence::DataDependent(share()?),
            "persistent" => self.recurrence = Recurrence::Persistent,
            "ms" if lasts => {
                self.duration =
                    Some(Duration::from_millis(parse::<u32>(key, value, "milliseconds")?.into()));
            }
            "code" if self.kind == FaultKind::Xid => self.code = parse(key, value, "an Xid")?,
            _ => {
                return Err(format!(
                    "`{key}` is not a key of `{}`; the keys are lane, device, launch, step, after, \
                     rate, data, persistent, seed and common, ms for slow, late_ballot and lost, \
                     and code for xid",
                    self.kind
                ));
            }
        }
        Ok(())
    }
}

impl FromStr for Fault {
    type Err = FaultSyntax;

    fn from_str(text: &str) -> Result<Self, FaultSyntax> {
        let (kind, keys) = text.split_once(':').unwrap_or((text, ""));
        let mut fault = FaultKind::from_name(kind.trim()).map(Self::new).ok_or_else(|| {
            let kinds: Vec<_> = FaultKind::ALL.iter().map(|kind| kind.name()).collect();
            FaultSyntax(format!(
                "`{kind}` is not a kind of fault; the kinds are {}",
                kinds.join(", ")
            ))
        })?;
        let mut seen = Vec::new();
        for pair in keys.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').ok_or_else(|| {
                let readings = tercet_policies::ambiguous_comma(text);
                FaultSyntax(readings.unwrap_or(format!("`{pair}` is not key=value")))
            })?;
            if seen.contains(&key.trim()) {
                return Err(FaultSyntax(format!("`{key}` is given twice")));
            }
            seen.push(key.trim());
            fault.set(key.trim(), value.trim()).map_err(FaultSyntax)?;
        }
        Ok(fault)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = self.target.as_ref().map(|target| match target {
            Target::Lanes(positions) => {
                let positions: Vec<_> = positions.iter().map(usize::to_string).collect();
                format!("lane={}", positions.join("+"))
            }
            Target::All => "lane=all".into(),
            Target::Device(id) => format!("device={id}"),
        });
        let recurrence = match self.recurrence {
            Recurrence::Transient => None,
            Recurrence::Intermittent(rate) => Some(format!("rate={rate}")),
            Recurrence::Persistent => Some("persistent=true".into()),
            Recurrence::DataDependent(share) => Some(format!("data={share}")),
        };
        let keys = [
            (self.code != USUAL_XID).then(|| format!("code={}", self.code)),
            self.duration.map(|duration| format!("ms={}", duration.as_millis())),
            recurrence,
            target,
            self.common.then(|| "common=true".into()),
            self.launch.map(|launch| format!("launch={launch}")),
            self.step.map(|step| format!("step={step}")),
            (self.after > 0).then(|| format!("after={}", self.after)),
            (self.seed > 0).then(|| format!("seed={}", self.seed)),
        ];
        let keys = keys.into_iter().flatten().collect::<Vec<_>>().join(",");
        write!(f, "{}{}{keys}", self.kind, if keys.is_empty() { "" } else { ":" })
    }
}

impl Serialize for Fault {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Fault {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_id_may_hold_a_colon() {
        let fault: Fault = "bitflip:device=virtual:2, rate=0.3,seed=7".parse().unwrap();
        let (target, recurrence) =
            (Some(Target::Device("virtual:2".into())), Recurrence::Intermittent(0.3));
        assert_eq!(fault, Fault { target, recurrence, seed: 7, ..Fault::new(FaultKind::BitFlip) });
    }

    #[test]
    fn a_fault_prints_as_it_was_written() {
        let texts = [
            "xid:code=13,device=gpu:1",
            "lost:ms=5,rate=0.25,lane=all",
            "stuck:persistent=true,lane=0+2,common=true,launch=3,seed=9",
            "upload:data=0.5,lane=1,after=2",
        ];
        for text in texts.into_iter().chain(FaultKind::ALL.iter().map(|kind| kind.name())) {
            assert_eq!(text.parse::<Fault>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (text, named) in [
            ("bitflop", "bitflip, bits"),
            ("hang:lane=x", "`lane` takes"),
            ("hang:lane=0+", "`lane` takes"),
            ("hang:lane", "not key=value"),
            ("slow:ms=1,500,lane=0", "`slow:ms=1500,lane=0` or `slow:ms=1.5,lane=0`"),
            ("hang:lanes=1", "`lanes` is not a key"),
            ("hang:ms=1", "`ms` is not a key"),
            ("hang:rate=NaN", "from 0 to 1"),
            ("hang:rate=1,persistent=true", "only one of"),
            ("hang:lane=1,device=cpu", "not both"),
            ("hang:seed=1,seed=2", "twice"),
        ] {
            let refusal = text.parse::<Fault>().unwrap_err().to_string();
            assert!(refusal.contains(named), "{text}: {refusal}");
        }
    }
}
