//! This host's devices, as an agent offers them. A client can only name a lane or a device by its
//! id.

use crate::background::SensorPaths;
use crate::devices::{LaneLayout, Survey};
use crate::ledger::Ledger;
use crate::transport::RemoteProcess;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use tercet_core::{Failure, Lane, Unit, WorkerId};
use tercet_policies::{Blame, ErrorKind, MAX_LANES};
use tercet_worker::{Link, Wakeups, Worker};

/// Sensors are not read more often than this, whatever a client asks.
const LEAST_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) struct LocalDevices {
    pub survey: Survey,
    pub sources: SensorPaths,
    pub ledger: Option<Ledger>,
}

impl LocalDevices {
    /// `None` if no policy divides a device into that many lanes.
    pub(super) fn layout(&self, lanes_per_device: usize) -> Option<LaneLayout> {
        (1..=MAX_LANES).contains(&lanes_per_device).then(|| self.survey.layout(lanes_per_device))
    }

    pub(super) fn start(
        &self,
        layout: &LaneLayout,
        kind: &RemoteProcess,
        wakeups: &Arc<Wakeups>,
    ) -> Result<(Worker, Vec<Link>), Failure> {
        let absent = |id: &str| {
            let message = format!("the agent has no {id:?}");
            Failure::fatal(ErrorKind::WorkerLost, Blame::Host, message)
        };
        match kind {
            RemoteProcess::Monitor(id, interval) => {
                let spec = self.sources.monitor(layout, id, (*interval).max(LEAST_INTERVAL));
                Worker::monitor(&spec.ok_or_else(|| absent(id))?, wakeups)
            }
            RemoteProcess::Worker(id) => {
                let Some(Unit::Lane(lane)) = layout.topology.unit(id) else {
                    return Err(absent(id));
                };
                let lane = layout.topology.lane(lane).ok_or_else(|| absent(id))?;
                let quarantined_cores = self.check_ledger(layout, lane.worker)?;
                let spec = layout.spec_without(lane.worker, &quarantined_cores);
                Worker::start(&spec.ok_or_else(|| absent(id))?, wakeups)
            }
        }
    }

    /// Refuses a worker that this host's own ledger has quarantined. Gives the quarantined cores.
    fn check_ledger(
        &self,
        layout: &LaneLayout,
        worker: WorkerId,
    ) -> Result<BTreeSet<usize>, Failure> {
        let Some(ledger) = &self.ledger else { return Ok(BTreeSet::new()) };
        let refusal = |blame, why| Failure::fatal(ErrorKind::WorkerLost, blame, why);
        let contents = ledger.read().map_err(|error| refusal(Blame::Host, error.to_string()))?;
        let cores = contents.quarantined_cores();
        let lanes = layout.topology.lanes.iter().filter(|lane| lane.worker == worker);
        for place in lanes.flat_map(Lane::units).map(|unit| layout.ledger_name_within(unit, &cores))
        {
            if let Some(entry) = contents.against(&place).next() {
                let why = format!("{} is quarantined on its own host: {}", entry.id, entry.reason);
                return Err(refusal(Blame::Hardware, why));
            }
        }
        Ok(cores)
    }
}
