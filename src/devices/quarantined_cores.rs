//! Which cores each CPU lane runs on, and how it keeps off those that are quarantined.

use super::layout::LaneLayout;
use crate::ledger::LedgerName;
use std::collections::BTreeSet;
use tercet_backends::{DeviceKind, WorkerSpec};
use tercet_core::{Share, Unit, WorkerId};

impl LaneLayout {
    /// The worker and the cores of a lane on this host's processor.
    fn processor_lane(&self, unit: Unit) -> Option<(&WorkerSpec, &[usize], Share)> {
        let Unit::Lane(id) = unit else { return None };
        let lane = self.topology.lane(id).filter(|lane| lane.host == 0)?;
        let spec = self
            .workers
            .get(lane.worker.0 as usize)
            .filter(|it| it.offer.kind == DeviceKind::Cpu)?;
        Some((spec, if spec.cores.is_empty() { &self.cores } else { &spec.cores }, lane.share))
    }

    /// The unit's id, with the cores that the other lanes of its votes do not have. A virtual
    /// device has none.
    pub fn ledger_name(&self, unit: Unit) -> LedgerName {
        let own = self
            .processor_lane(unit)
            .filter(|(spec, _, share)| *share != Share::Whole && spec.offer.id == "cpu");
        let cores = own.map(|(spec, ..)| spec.cores.clone()).unwrap_or_default();
        LedgerName {
            id: self.topology.name(unit).into(),
            fallback_id: self.fallback_name(unit),
            cores,
        }
    }

    /// The unit's id, with the cores that it runs on if all of them are `quarantined`.
    pub fn ledger_name_within(&self, unit: Unit, quarantined: &BTreeSet<usize>) -> LedgerName {
        let cores = self.processor_lane(unit).map(|(_, cores, _)| cores);
        let cores = cores.filter(|cores| cores.iter().all(|core| quarantined.contains(core)));
        LedgerName { cores: cores.unwrap_or_default().into(), ..self.ledger_name(unit) }
    }

    /// The unit, and for the processor also a lane on each share of its cores. Its whole lanes
    /// leave some of those out.
    pub fn with_other_cores(&self, unit: Unit) -> Vec<Unit> {
        let parts = self.topology.lanes.iter().filter(|lane| unit == Unit::Device(lane.device));
        let mut seen = BTreeSet::from([Vec::new()]);
        let parts = parts
            .map(|lane| Unit::Lane(lane.id))
            .filter(|&it| seen.insert(self.ledger_name(it).cores));
        [unit].into_iter().chain(parts).collect()
    }

    /// What a worker opens. One that has only `quarantined` cores keeps them, to test them.
    pub fn spec_without(&self, id: WorkerId, quarantined: &BTreeSet<usize>) -> Option<WorkerSpec> {
        let mut spec = self.workers.get(id.0 as usize)?.clone();
        let lane = self.topology.lanes.iter().find(|lane| lane.worker == id)?;
        if let Some((_, all, _)) = self.processor_lane(Unit::Lane(lane.id)) {
            let sound: Vec<_> =
                all.iter().copied().filter(|it| !quarantined.contains(it)).collect();
            if (1..all.len()).contains(&sound.len()) {
                spec.cores = sound;
            }
        }
        Some(spec)
    }
}
