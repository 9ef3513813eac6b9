//! NVIDIA's cards, through NVML.

use super::spec::{MonitorSpec, Sensors};
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enum_wrappers::device::{
    EccCounter, MemoryError, TemperatureSensor, TemperatureThreshold,
};
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::sys_exports::field_id::*;
use nvml_wrapper::{Device, EventSet, Nvml};
use std::time::{Duration, Instant};
use tercet_policies::{Availability, Reading, RemappedRows, Throttling, Xids};

/// An Xid, NVIDIA's code for a driver or hardware event, is reported this soon, together with
/// those that follow it.
const XID_DELAY: Duration = Duration::from_millis(10);

/// Reports the card's readings for as long as NVML has any, and then says why it has none.
pub(super) fn watch<E>(
    spec: &MonitorSpec,
    mut report: impl FnMut(Reading) -> Result<(), E>,
) -> Result<String, E> {
    let library = spec.nvml.as_deref().unwrap_or("libnvidia-ml.so.1".as_ref());
    let nvml = match Nvml::builder().lib_path(library.as_os_str()).init() {
        Ok(nvml) => nvml,
        Err(error) => return Ok(format!("NVML does not start: {error}")),
    };
    let device = loop {
        match find(&nvml, &spec.sensors) {
            Ok(device) => break device,
            Err(error) if availability_in(&error).is_some() => {
                report(Reading { availability: availability_in(&error), ..Reading::default() })?;
                std::thread::sleep(spec.interval);
            }
            Err(error) => return Ok(format!("NVML does not find it: {error}")),
        }
    };
    let set = nvml.create_event_set().ok();
    let events =
        set.and_then(|set| device.register_events(EventTypes::CRITICAL_XID_ERROR, set).ok());
    let mut pause = Duration::ZERO;
    loop {
        let until = Instant::now() + pause;
        let xids = events.as_ref().and_then(|events| xids(events, until));
        if xids.is_none() {
            std::thread::sleep(until.saturating_duration_since(Instant::now()));
        }
        // Xids go first and alone, since the card that raised them may hang on the next query.
        if xids.as_ref().is_some_and(|xids| !xids.is_empty()) {
            report(Reading { xids: xids.clone(), ..Reading::default() })?;
        }
        report(Reading { xids: xids.map(|_| Xids::new()), ..read(&device) })?;
        pause = spec.interval;
    }
}

fn find<'a>(nvml: &'a Nvml, sensors: &Sensors) -> Result<Device<'a>, NvmlError> {
    let ids = match sensors {
        Sensors::Host => return Err(NvmlError::NotFound),
        Sensors::NvmlIndex(index) => return nvml.device_by_index(*index),
        Sensors::Card(ids) => ids,
    };
    let by_uuid = ids.uuid.as_ref().map(|uuid| nvml.device_by_uuid(format!("GPU-{uuid}")));
    match (by_uuid, &ids.pci) {
        (Some(Ok(device)), _) => Ok(device),
        (_, Some(address)) => nvml.device_by_pci_bus_id(address.as_str()),
        // A search by UUID gives this if any card is lost, so it says nothing of this one.
        (Some(Err(NvmlError::GpuLost)) | None, None) => Err(NvmlError::NotFound),
        (Some(Err(error)), None) => Err(error),
    }
}

/// What an error says about the card itself. Most errors are only failures to read it.
fn availability_in(error: &NvmlError) -> Option<Availability> {
    match error {
        NvmlError::GpuLost => Some(Availability::Lost),
        NvmlError::ResetRequired => Some(Availability::NeedsReset),
        _ => None,
    }
}

/// Waits for Xids until `until`. `None` if they cannot be watched.
fn xids(events: &EventSet<'_>, mut until: Instant) -> Option<Xids> {
    let mut xids = Xids::new();
    loop {
        let left = until.saturating_duration_since(Instant::now());
        match events.wait(left.as_micros().div_ceil(1000).try_into().unwrap_or(u32::MAX)) {
            Ok(event) => {
                let xid = match event.event_data {
                    Some(XidError::Value(xid)) => u32::try_from(xid).ok(),
                    _ => None,
                };
                xids.extend(xid.filter(|xid| !xids.contains(xid)));
                until = until.min(Instant::now() + XID_DELAY);
            }
            Err(NvmlError::Timeout) => {}
            Err(_) => return Some(xids).filter(|xids| !xids.is_empty()),
        }
        if xids.is_full() || Instant::now() >= until {
            return Some(xids);
        }
    }
}

/// The worst availability that any query's error has shown.
#[derive(Default)]
struct Queries(Option<Availability>);

impl Queries {
    fn of<T>(&mut self, answer: Result<T, NvmlError>) -> Option<T> {
        answer.map_err(|error| self.0 = self.0.max(availability_in(&error))).ok()
    }

    fn fields<const N: usize>(&mut self, device: &Device<'_>, ids: [u32; N]) -> [Option<u64>; N] {
        let mut samples = self.of(device.field_values_for(&ids.map(FieldId))).into_iter().flatten();
        ids.map(|_| match self.of(samples.next()?.and_then(|sample| sample.value))? {
            SampleValue::U32(value) => Some(value.into()),
            SampleValue::U64(value) => Some(value),
            SampleValue::I64(value) => value.try_into().ok(),
            _ => None,
        })
    }
}

fn read(device: &Device<'_>) -> Reading {
    let mut queries = Queries::default();
    let [corrected, uncorrected, pending, failed, recovery] = queries.fields(
        device,
        [
            NVML_FI_DEV_REMAPPED_COR,
            NVML_FI_DEV_REMAPPED_UNC,
            NVML_FI_DEV_REMAPPED_PENDING,
            NVML_FI_DEV_REMAPPED_FAILURE,
            NVML_FI_DEV_GET_GPU_RECOVERY_ACTION,
        ],
    );
    let rows = || {
        let (pending, failed) = (pending? != 0, failed? != 0);
        Some(RemappedRows { corrected: corrected?, uncorrected: uncorrected?, pending, failed })
    };
    let advised = recovery.map(|action| match action {
        0 => Availability::Available,
        // Reset the card (1) or its bus (6); restart the node (2) or the system (7).
        1 | 2 | 6 | 7 => Availability::NeedsReset,
        // Drain it (3, 4), or recover its IMEX domain (5). An action that a later driver adds
        // means trouble too, but is no proof against the card.
        _ => Availability::Draining,
    });
    let memory = queries.of(device.memory_info());
    let ecc = |kind| device.total_ecc_errors(kind, EccCounter::Volatile);
    let limit = device.temperature_threshold(TemperatureThreshold::Slowdown);
    let degrees = |degrees: u32| i32::try_from(degrees).ok();
    Reading {
        load_percent: queries.of(device.utilization_rates()).map(|load| load.gpu),
        memory_used: memory.as_ref().map(|memory| memory.used),
        memory_total: memory.map(|memory| memory.total),
        temperature_c: queries.of(device.temperature(TemperatureSensor::Gpu)).and_then(degrees),
        temperature_limit_c: queries.of(limit).and_then(degrees).filter(|&limit| limit > 0),
        power_mw: queries.of(device.power_usage()).map(u64::from),
        power_limit_mw: queries.of(device.enforced_power_limit()).map(u64::from),
        throttling: queries.of(device.current_throttle_reasons()).map(throttling),
        ecc_corrected: queries.of(ecc(MemoryError::Corrected)),
        ecc_uncorrected: queries.of(ecc(MemoryError::Uncorrected)),
        pcie_replays: queries.of(device.pcie_replay_counter()).map(u64::from),
        remapped_rows: rows(),
        xids: None,
        // Last, since any query above may have shown trouble.
        availability: queries.0.max(advised),
    }
}

fn throttling(reasons: ThrottleReasons) -> Throttling {
    use ThrottleReasons as Why;
    let worst_first = [
        (Why::HW_SLOWDOWN | Why::HW_POWER_BRAKE_SLOWDOWN, Throttling::Hardware),
        (Why::HW_THERMAL_SLOWDOWN | Why::SW_THERMAL_SLOWDOWN, Throttling::Thermal),
        (Why::SW_POWER_CAP, Throttling::PowerCap),
    ];
    let found = worst_first.into_iter().find(|(why, _)| reasons.intersects(*why));
    found.map_or(Throttling::None, |(_, throttling)| throttling)
}
