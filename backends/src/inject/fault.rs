//! What to break, where and when: `KIND[:key=value,...]`.

use std::str::FromStr;
use std::time::Duration;
use tercet_policies::named_enum;

named_enum! {
    /// What a fault does.
    pub enum FaultKind {
        /// One bit of an output flips.
        BitFlip = "bitflip",
        /// The worker dies.
        Crash = "crash",
        /// The lane never answers.
        Hang = "hang",
        /// The lane answers late, by `ms`.
        Slow = "slow",
        /// The kernel does not run.
        Skip = "skip",
        /// One bit of a resident input flips, and stays so.
        Input = "input",
        /// One bit flips on the way to the lane.
        Upload = "upload",
        /// One bit flips on the way back to the host.
        Readback = "readback",
        /// The device goes away, for `ms` or for good.
        Lost = "lost",
        /// The lane is out of memory.
        OutOfMemory = "oom",
        /// The lane's hasher gives wrong digests.
        Hasher = "hasher",
        /// The voter gives a wrong verdict.
        Voter = "voter",
    }
}

/// The lanes that a fault strikes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// The lane at this position in the first placement.
    Lane(usize),
    /// Every lane.
    All,
    /// Every lane of the device with this id.
    Device(String),
}

/// A fault to inject.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// What it does.
    pub kind: FaultKind,
    /// Where. `None` is the first lane that it can strike, and that lane alone.
    pub target: Option<Target>,
    /// In which launch, from 0. `None` is the next one, or with a rate every one.
    pub launch: Option<u64>,
    /// The chance of striking each execution, reruns too. `None` strikes each lane once.
    pub rate: Option<f64>,
    /// Chooses the executions and the bits.
    pub seed: u64,
    /// All lanes get the same damage, at the same time.
    pub common: bool,
    /// How long `slow` and `lost` last.
    pub duration: Option<Duration>,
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
            rate: None,
            seed: 0,
            common: false,
            duration: None,
        }
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        fn parse<T: FromStr>(key: &str, value: &str, wanted: &str) -> Result<T, String> {
            value.parse().map_err(|_| format!("`{key}` takes {wanted}, not `{value}`"))
        }
        match key {
            "lane" | "device" if self.target.is_some() => {
                return Err("give `lane` or `device`, not both".into());
            }
            "lane" if value == "all" => self.target = Some(Target::All),
            "lane" => {
                self.target = Some(Target::Lane(parse(key, value, "a position from 0, or `all`")?))
            }
            "device" => self.target = Some(Target::Device(value.into())),
            "launch" => self.launch = Some(parse(key, value, "a number from 0")?),
            "seed" => self.seed = parse(key, value, "a whole number")?,
            "common" => self.common = parse(key, value, "`true` or `false`")?,
            "rate" => {
                let rate = value.parse().ok().filter(|rate| (0.0..=1.0).contains(rate));
                self.rate =
                    Some(rate.ok_or_else(|| {
                        format!("`rate` takes a chance from 0 to 1, not `{value}`")
                    })?);
            }
            "ms" if matches!(self.kind, FaultKind::Slow | FaultKind::Lost) => {
                self.duration =
                    Some(Duration::from_millis(parse::<u32>(key, value, "milliseconds")?.into()));
            }
            _ => {
                return Err(format!(
                    "`{key}` is no key of `{}`; the keys are lane, device, launch, rate, seed and \
                     common, and ms for slow and lost",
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
            FaultSyntax(format!("`{kind}` is no kind of fault; the kinds are {}", kinds.join(", ")))
        })?;
        let mut seen = Vec::new();
        for pair in keys.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            let (key, value) = pair
                .split_once('=')
                .ok_or_else(|| FaultSyntax(format!("`{pair}` is not key=value")))?;
            if seen.contains(&key.trim()) {
                return Err(FaultSyntax(format!("`{key}` is given twice")));
            }
            seen.push(key.trim());
            fault.set(key.trim(), value.trim()).map_err(FaultSyntax)?;
        }
        Ok(fault)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_id_may_hold_a_colon() {
        let fault: Fault = "bitflip:device=virtual:2, rate=0.3,seed=7".parse().unwrap();
        let target = Some(Target::Device("virtual:2".into()));
        assert_eq!(
            fault,
            Fault { target, rate: Some(0.3), seed: 7, ..Fault::new(FaultKind::BitFlip) }
        );
    }

    #[test]
    fn mistakes_are_named() {
        for (text, named) in [
            ("bitflop", "bitflip, crash"),
            ("hang:lane=x", "`lane` takes"),
            ("hang:lane", "not key=value"),
            ("hang:lanes=1", "`lanes` is no key"),
            ("hang:ms=1", "`ms` is no key"),
            ("hang:rate=NaN", "from 0 to 1"),
            ("hang:lane=1,device=cpu", "not both"),
            ("hang:seed=1,seed=2", "twice"),
        ] {
            let refusal = text.parse::<Fault>().unwrap_err().to_string();
            assert!(refusal.contains(named), "{text}: {refusal}");
        }
    }
}
