//! The devices and lanes that the scheduler may use. It knows no more of them than is here.

use super::ids::{DeviceId, LaneId, QueueId, WorkerId};
use alloc::string::String;
use alloc::vec::Vec;
use tercet_voter::Separation;

/// How much of its device a lane has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Share {
    /// The whole device or instance. Such lanes vote against other devices or instances.
    Whole,
    /// Compute units that its sibling lanes do not have.
    Partition,
    /// The same compute units as its sibling lanes.
    Shared,
}

/// One lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    /// Its place in [`Topology::lanes`].
    pub id: LaneId,
    /// The worker that holds it.
    pub worker: WorkerId,
    /// Its device.
    pub device: DeviceId,
    /// The part of that device that its driver lists, such as a MIG instance; or the device again.
    pub instance: DeviceId,
    /// Its host.
    pub host: u32,
    /// Its backend's place in [`Topology::backends`].
    pub backend: u32,
    /// How much of the device it has.
    pub share: Share,
    /// Equal for lanes that use the same compiler.
    pub compiler: u32,
    /// Equal for lanes on the same model of device.
    pub model: u32,
    /// How many task queues it has: 1, or [`QueueId::PER_LANE`].
    pub queues: u8,
}

impl Lane {
    /// Its queue with this index, or its first if it has no such queue.
    pub fn queue(&self, index: u8) -> QueueId {
        QueueId { lane: self.id, index: if index < self.queues { index } else { 0 } }
    }

    /// All its queues.
    pub fn all_queues(&self) -> impl Iterator<Item = QueueId> + Clone + use<> {
        let lane = self.id;
        (0..self.queues).map(move |index| QueueId { lane, index })
    }

    /// Whether the two have one kind of hardware and one compiler, and so should give the same
    /// bits. Instances of one card have the same hardware, though their sizes are in their names.
    pub fn is_like(&self, other: &Self) -> bool {
        self.compiler == other.compiler
            && (self.model == other.model || self.device == other.device)
    }

    /// The units that the lane is part of.
    pub fn units(&self) -> [Unit; 3] {
        [Unit::Device(self.device), Unit::Device(self.instance), Unit::Lane(self.id)]
    }

    /// What the lane counts as in a vote at `separation`.
    pub fn member(&self, separation: Separation) -> u32 {
        match separation {
            Separation::Host => self.host,
            Separation::Device => self.device.0,
            Separation::Partition | Separation::Shared => self.id.0,
        }
    }
}

/// The lanes that can reach memory which the caller has on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SharedDevice {
    /// As [`Lane::instance`].
    pub instance: DeviceId,
    /// As [`Lane::backend`].
    pub backend: u32,
}

impl SharedDevice {
    /// Whether `lane` is one of them.
    pub fn has(self, lane: &Lane) -> bool {
        (lane.instance, lane.backend) == (self.instance, self.backend)
    }
}

/// One physical device, or an instance of one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    /// Its stable id.
    pub name: String,
    /// Bytes of memory.
    pub memory: u64,
}

/// What can be quarantined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    /// A device or an instance, with all its lanes.
    Device(DeviceId),
    /// One lane.
    Lane(LaneId),
}

impl Unit {
    /// Whether `lane` is part of it.
    pub fn covers(self, lane: &Lane) -> bool {
        lane.units().contains(&self)
    }
}

/// Every lane that passed the user's filter. A worker starts only when one of its lanes is needed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Topology {
    /// The devices.
    pub devices: Vec<Device>,
    /// The backends' names.
    pub backends: Vec<String>,
    /// The lanes. Each kernel ranks them for itself.
    pub lanes: Vec<Lane>,
    /// Each lane's stable id.
    pub lane_names: Vec<String>,
    /// Partitions that can each take half of their device when the two vote alone. The halves are
    /// disjoint, but overlap the device's other partitions.
    pub halves: Vec<[LaneId; 2]>,
    /// Which filter was applied and which backends are absent, for errors that find no device.
    pub exclusions: String,
}

impl Topology {
    /// The lane with that number.
    pub fn lane(&self, id: LaneId) -> Option<&Lane> {
        self.lanes.get(id.0 as usize)
    }

    /// The worker of each of the device's lanes.
    pub(crate) fn workers_of(&self, device: DeviceId) -> impl Iterator<Item = WorkerId> {
        self.lanes.iter().filter(move |lane| lane.device == device).map(|lane| lane.worker)
    }

    /// A lane's or a device's stable id.
    pub fn name(&self, unit: Unit) -> &str {
        let name = match unit {
            Unit::Device(id) => self.devices.get(id.0 as usize).map(|device| &device.name),
            Unit::Lane(id) => self.lane_names.get(id.0 as usize),
        };
        name.map_or("?", String::as_str)
    }

    /// The lane or device with that stable id.
    pub fn unit(&self, name: &str) -> Option<Unit> {
        let devices = (0..self.devices.len() as u32).map(|id| Unit::Device(DeviceId(id)));
        let lanes = self.lanes.iter().map(|lane| Unit::Lane(lane.id));
        devices.chain(lanes).find(|&unit| self.name(unit) == name)
    }

    /// A message that says `why` the lane's device and backend cannot run a kernel.
    pub fn refusal(&self, lane: &Lane, why: &str) -> String {
        let (device, backend) = (self.name(Unit::Device(lane.device)), self.backend(lane));
        alloc::format!("{device} through `{backend}`: {why}")
    }

    /// The name of a lane's backend.
    pub fn backend(&self, lane: &Lane) -> &str {
        self.backends.get(lane.backend as usize).map_or("?", String::as_str)
    }
}
