//! Where a kernel may run. A plan fixes the separation once; each attempt then picks from it.

use crate::protocol::{Lane, Share, Topology};
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use smallvec::SmallVec;
use tercet_policies::{MAX_LANES, Redundancy};
use tercet_voter::Separation;

pub(crate) type LaneList = SmallVec<[Lane; 3]>;

/// The lanes that a kernel may use, whatever their health.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Plan {
    separation: Separation,
    /// The best first. One vote never mixes lanes of different pools.
    pools: Vec<Vec<Lane>>,
}

impl Plan {
    /// The plan with the widest separation that the `able` lanes offer. Those come best first. The
    /// error says what is missing, and how to change the policy.
    pub fn new(topology: &Topology, rules: &Redundancy, able: &[Lane]) -> Result<Self, String> {
        if able.is_empty() {
            return Err("no device can run it".into());
        }
        let least = rules.separation.unwrap_or(Separation::Shared);
        let plan = |least| match rules.backends.is_empty() {
            true => Self::uniform(able, rules, least),
            false => Self::mixed(topology, able, rules).filter(|plan| plan.separation >= least),
        };
        plan(least).ok_or_else(|| match plan(Separation::Shared) {
            Some(Self { separation, .. }) => format!(
                "the policy asks for {} lanes at `{least}` separation, and the devices that can \
                 run it offer only `{separation}`; add devices, or set separation = \"{separation}\"",
                rules.replicas
            ),
            None => {
                let usable: BTreeSet<_> = able.iter().map(|lane| topology.backend(lane)).collect();
                format!(
                    "the policy asks for one lane on each of {:?}, but the kernel can run only on \
                     {usable:?}; change `backends`",
                    rules.backends
                )
            }
        })
    }

    /// The same, on the best lanes that share a model and a compiler.
    pub fn among_like_lanes(
        topology: &Topology,
        rules: &Redundancy,
        able: &[Lane],
    ) -> Result<Self, String> {
        let kind = |lane: &Lane| (lane.model, lane.compiler);
        let mut seen = BTreeSet::new();
        let plan = able.iter().map(kind).filter(|kind| seen.insert(*kind)).find_map(|wanted| {
            let alike: Vec<Lane> =
                able.iter().copied().filter(|lane| kind(lane) == wanted).collect();
            Self::new(topology, rules, &alike).ok()
        });
        plan.ok_or_else(|| {
            let unlike = "with `fast` or `device` floats only lanes of one model and compiler can \
                          agree, but the policy asks for lanes that differ; make the floats \
                          strict, or change the policy";
            Self::new(topology, rules, able).err().unwrap_or_else(|| unlike.into())
        })
    }

    fn uniform(able: &[Lane], rules: &Redundancy, least: Separation) -> Option<Self> {
        let whole: Vec<Lane> = able.iter().copied().filter(|l| l.share == Share::Whole).collect();
        let across = |wanted: usize| {
            let offers =
                |level| whole.iter().map(|l| l.member(level)).collect::<BTreeSet<_>>().len();
            let mut levels = [Separation::Host, Separation::Device].into_iter();
            let separation = levels.find(|&level| level >= least && offers(level) >= wanted)?;
            Some(Self { separation, pools: [whole.clone()].into() })
        };
        across(rules.lanes_wanted())
            .or_else(|| Self::within_one_device(able, least, rules.lanes_wanted()))
            .or_else(|| across(rules.replicas))
            .or_else(|| Self::within_one_device(able, least, rules.replicas))
    }

    /// The best device sets the level. Other devices that reach it are kept in reserve.
    fn within_one_device(able: &[Lane], least: Separation, wanted: usize) -> Option<Self> {
        let mut instances = BTreeMap::<_, BTreeSet<_>>::new();
        for lane in able {
            instances.entry((lane.device, lane.backend)).or_default().insert(lane.instance);
        }
        // A device with enough instances has those as its partitions, and they are not divided.
        let has_enough = |lane: &Lane| {
            instances.get(&(lane.device, lane.backend)).is_some_and(|all| all.len() >= wanted)
        };
        let level = |lane: &Lane| match (lane.share, has_enough(lane)) {
            (Share::Whole, true) | (Share::Partition, false) => Some(Separation::Partition),
            (Share::Shared, false) => Some(Separation::Shared),
            _ => None,
        };
        let separation = able.iter().filter_map(level).find(|&level| level >= least)?;
        let mut pools: Vec<Vec<Lane>> = Vec::new();
        for lane in able.iter().filter(|lane| level(lane) >= Some(separation)) {
            match pools.iter_mut().find(|pool| pool.iter().any(|l| l.device == lane.device)) {
                Some(pool) if pool.iter().all(|l| l.backend == lane.backend) => pool.push(*lane),
                Some(_) => {}
                None => pools.push([*lane].into()),
            }
        }
        Some(Self { separation, pools })
    }

    /// One lane on each listed backend: on distinct devices if that is possible.
    fn mixed(topology: &Topology, able: &[Lane], rules: &Redundancy) -> Option<Self> {
        let on = |name: &str| -> Vec<Lane> {
            able.iter().copied().filter(|lane| topology.backend(lane) == name).collect()
        };
        let assign = |fits: &dyn Fn(&Lane, &[Lane]) -> bool| {
            // The backend with the fewest lanes chooses first, so that it is not left without.
            let mut order: Vec<_> =
                rules.backends.iter().map(|name| on(name)).enumerate().collect();
            order.sort_by_key(|(_, lanes)| lanes.len());
            let mut chosen = Vec::new();
            for (_, lanes) in &order {
                chosen.push(*lanes.iter().find(|lane| fits(lane, &chosen))?);
            }
            let mut listed: Vec<_> = order.iter().map(|(at, _)| at).zip(chosen).collect();
            listed.sort_by_key(|(at, _)| **at);
            Some([listed.into_iter().map(|(_, lane)| lane).collect()].into())
        };
        let apart = |separation| {
            let pools = assign(&|lane, chosen| {
                let alone = chosen.iter().all(|l| l.member(separation) != lane.member(separation));
                lane.share == Share::Whole && alone
            })?;
            Some(Self { separation, pools })
        };
        apart(Separation::Host).or_else(|| apart(Separation::Device)).or_else(|| {
            let pools = assign(&|lane, chosen| {
                let listed = rules.backends.iter().filter(|name| *name == topology.backend(lane));
                (lane.share == Share::Whole) == (listed.count() == 1) && !chosen.contains(lane)
            })?;
            Some(Self { separation: Separation::Shared, pools })
        })
    }

    pub fn separation(&self) -> Separation {
        self.separation
    }

    /// The first pool in which `least` distinct members are usable.
    pub fn pool(&self, least: usize, usable: impl Fn(&Lane) -> bool) -> Option<usize> {
        (0..self.pools.len()).find(|&pool| self.offers(pool, least, &usable))
    }

    /// The usable lanes of all such pools: those that some attempt could be placed on.
    pub fn candidates(&self, least: usize, usable: impl Fn(&Lane) -> bool) -> Vec<Lane> {
        let pools =
            self.pools.iter().enumerate().filter(|(at, _)| self.offers(*at, least, &usable));
        pools.flat_map(|(_, lanes)| lanes).copied().filter(&usable).collect()
    }

    fn offers(&self, pool: usize, least: usize, usable: impl Fn(&Lane) -> bool) -> bool {
        let mut lanes = LaneList::new();
        self.top_up(pool, &mut lanes, least, usable);
        lanes.len() >= least
    }

    /// Adds the pool's best usable lanes, each a new member, until there are `wanted`.
    pub fn top_up(
        &self,
        pool: usize,
        lanes: &mut LaneList,
        wanted: usize,
        usable: impl Fn(&Lane) -> bool,
    ) {
        for lane in self.pools.get(pool).into_iter().flatten() {
            if lanes.len() >= wanted {
                break;
            }
            let member = lane.member(self.separation);
            if lanes.iter().all(|l| l.member(self.separation) != member) && usable(lane) {
                lanes.push(*lane);
            }
        }
    }

    /// A bit for each backend that the first lanes use. Plans with no bit in common rarely compete.
    pub fn backends(&self) -> u32 {
        self.lanes().take(MAX_LANES).fold(0, |bits, lane| bits | 1 << (lane.backend % u32::BITS))
    }

    pub fn lanes(&self) -> impl Iterator<Item = &Lane> + Clone {
        self.pools.iter().flatten()
    }
}
