//! What Linux itself tells of the host and of cards: EDAC, thermal zones, load and amdgpu's files.

use super::spec::{MonitorSpec, Sensors};
use crate::NativeIds;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use tercet_policies::{Availability, Reading};

const NVIDIA: &str = "0x10de";
/// Words in the names of the thermal zones and chips that measure the processor.
const PROCESSOR_SENSORS: [&str; 6] = ["cpu", "pkg", "soc", "acpitz", "coretemp", "k10temp"];

/// Degrees Celsius, and the limit.
type Temperature = (i32, Option<i32>);

pub(super) struct Source<'a> {
    spec: &'a MonitorSpec,
    card: Option<PathBuf>,
    /// The card's folder was there once, so its absence means something.
    card_seen: bool,
}

impl<'a> Source<'a> {
    pub fn new(spec: &'a MonitorSpec) -> Self {
        let card = match &spec.sensors {
            Sensors::Card(NativeIds { pci: Some(address), .. }) => {
                Some(spec.root.join("sys/bus/pci/devices").join(address))
            }
            _ => None,
        };
        Self { spec, card, card_seen: false }
    }

    pub fn may_be_nvidia(&self) -> bool {
        let vendor = self.card.as_ref().and_then(|card| value::<String>(card, "vendor"));
        self.spec.sensors != Sensors::Host && vendor.is_none_or(|vendor| vendor == NVIDIA)
    }

    pub fn read(&mut self) -> Reading {
        match &self.card {
            _ if self.spec.sensors == Sensors::Host => host(&self.spec.root),
            Some(card) if card.try_exists().is_ok_and(|exists| !exists) => {
                let availability = self.card_seen.then_some(Availability::Lost);
                Reading { availability, ..Reading::default() }
            }
            Some(card) => {
                self.card_seen |= card.exists();
                amdgpu(card)
            }
            None => Reading::default(),
        }
    }
}

fn value<T: FromStr>(folder: &Path, file: &str) -> Option<T> {
    std::fs::read_to_string(folder.join(file)).ok()?.trim().parse().ok()
}

/// The first number on the line that starts with `label`.
fn labelled(text: &str, label: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
}

fn folders(parent: &Path, prefix: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(parent).into_iter().flatten().flatten();
    entries.filter(move |e| e.file_name().to_string_lossy().starts_with(prefix)).map(|e| e.path())
}

fn degrees(folder: &Path, file: &str) -> Option<i32> {
    value::<i32>(folder, file).map(|thousandths| thousandths / 1000)
}

fn chip_temperature(chip: &Path) -> Option<Temperature> {
    Some((degrees(chip, "temp1_input")?, degrees(chip, "temp1_crit").filter(|&limit| limit > 0)))
}

fn zone_temperature(zone: &Path) -> Option<Temperature> {
    let trips = (0..32).map_while(|at| {
        let kind: String = value(zone, &format!("trip_point_{at}_type"))?;
        let is_limit = kind == "hot" || kind == "critical";
        Some(is_limit.then(|| degrees(zone, &format!("trip_point_{at}_temp"))).flatten())
    });
    Some((degrees(zone, "temp")?, trips.flatten().filter(|&limit| limit > 0).min()))
}

fn host(root: &Path) -> Reading {
    let of_processor = |folder: &PathBuf, file| {
        let name = value::<String>(folder, file).unwrap_or_default().to_lowercase();
        PROCESSOR_SENSORS.iter().any(|word| name.contains(word))
    };
    let zones = folders(&root.join("sys/class/thermal"), "thermal_zone");
    let zones = zones.filter(|zone| of_processor(zone, "type"));
    let chips = folders(&root.join("sys/class/hwmon"), "hwmon");
    let chips = chips.filter(|chip| of_processor(chip, "name"));
    let temperatures =
        zones.map(|z| zone_temperature(&z)).chain(chips.map(|c| chip_temperature(&c)));
    // A sensor that has passed its own limit, or else the hottest.
    let temperature = temperatures
        .flatten()
        .max_by_key(|&(degrees, limit)| (limit.is_some_and(|limit| degrees >= limit), degrees));

    // A sum with a term missing would read as a rise when that term came back.
    let errors = |file| {
        let controllers = folders(&root.join("sys/devices/system/edac/mc"), "mc");
        controllers.map(|mc| value::<u64>(&mc, file)).reduce(|a, b| a?.checked_add(b?))?
    };
    let memory = value::<String>(root, "proc/meminfo").unwrap_or_default();
    let [total, available] =
        ["MemTotal:", "MemAvailable:"].map(|label| labelled(&memory, label)?.checked_mul(1024));
    Reading {
        load_percent: load(root),
        memory_used: total.zip(available).map(|(total, free)| total.saturating_sub(free)),
        memory_total: total,
        temperature_c: temperature.map(|(degrees, _)| degrees),
        temperature_limit_c: temperature.and_then(|(_, limit)| limit),
        ecc_corrected: errors("ce_count"),
        ecc_uncorrected: errors("ue_count"),
        ..Reading::default()
    }
}

/// The last minute's load, as a share of the cores.
fn load(root: &Path) -> Option<u32> {
    let running: f64 = value::<String>(root, "proc/loadavg")?.split(' ').next()?.parse().ok()?;
    let span = |span: &str| {
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        Some(last.parse::<f64>().ok()? - first.parse::<f64>().ok()? + 1.0)
    };
    let online: String = value(root, "sys/devices/system/cpu/online")?;
    let cores: f64 = online.split(',').map(span).sum::<Option<_>>()?;
    Some((100.0 * running / cores).round().min(100.0) as u32)
}

fn amdgpu(card: &Path) -> Reading {
    let chip = folders(&card.join("hwmon"), "hwmon").next();
    let temperature = chip.as_deref().and_then(chip_temperature);
    let milliwatts = |file| Some(value::<u64>(chip.as_deref()?, file)? / 1000);
    let errors = value::<String>(card, "ras/umc_err_count").unwrap_or_default();
    Reading {
        load_percent: value(card, "gpu_busy_percent"),
        memory_used: value(card, "mem_info_vram_used"),
        memory_total: value(card, "mem_info_vram_total"),
        temperature_c: temperature.map(|(degrees, _)| degrees),
        temperature_limit_c: temperature.and_then(|(_, limit)| limit),
        power_mw: milliwatts("power1_average").or_else(|| milliwatts("power1_input")),
        power_limit_mw: milliwatts("power1_cap"),
        ecc_corrected: labelled(&errors, "ce:"),
        ecc_uncorrected: labelled(&errors, "ue:"),
        pcie_replays: value(card, "pcie_replay_count"),
        ..Reading::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(sensors: Sensors, under: &str, files: &[(&str, &str)]) -> (impl Drop, MonitorSpec) {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(under).join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
        let interval = std::time::Duration::ZERO;
        let spec = MonitorSpec { sensors, interval, nvml: None, root: root.path().into() };
        (root, spec)
    }

    #[test]
    fn the_host_is_read_from_edac_its_processors_zones_and_its_load() {
        let files = [
            ("proc/loadavg", "1.50 0.10 0.10 1/100 42"),
            ("proc/meminfo", "MemTotal:  4000 kB\nMemFree: 1 kB\nMemAvailable:  1000 kB"),
            ("sys/devices/system/cpu/online", "0-4,7"),
            ("sys/devices/system/edac/mc/mc0/ce_count", "2"),
            ("sys/devices/system/edac/mc/mc1/ce_count", "3"),
            ("sys/devices/system/edac/mc/mc0/ue_count", "0"),
            ("sys/devices/system/edac/mc/mc1/ue_count", "garbage"),
            ("sys/class/thermal/thermal_zone0/type", "CPU-therm"),
            ("sys/class/thermal/thermal_zone0/temp", "61500"),
            ("sys/class/thermal/thermal_zone0/trip_point_0_type", "active"),
            ("sys/class/thermal/thermal_zone0/trip_point_0_temp", "40000"),
            ("sys/class/thermal/thermal_zone0/trip_point_1_type", "critical"),
            ("sys/class/thermal/thermal_zone0/trip_point_1_temp", "104000"),
            ("sys/class/hwmon/hwmon0/name", "nvme"),
            ("sys/class/hwmon/hwmon0/temp1_input", "80000"),
        ];
        let (_root, spec) = machine(Sensors::Host, "", &files);
        let expected = Reading {
            load_percent: Some(25),
            memory_used: Some(3000 << 10),
            memory_total: Some(4000 << 10),
            temperature_c: Some(61),
            temperature_limit_c: Some(104),
            ecc_corrected: Some(5),
            ..Reading::default()
        };
        assert_eq!(Source::new(&spec).read(), expected);
        assert!(!Source::new(&spec).may_be_nvidia());

        let (_root, bare) = machine(Sensors::Host, "", &[]);
        assert_eq!(Source::new(&bare).read(), Reading::default());
    }

    #[test]
    fn an_amd_card_is_read_and_is_lost_only_if_it_was_there() {
        let files = [
            ("vendor", "0x1002"),
            ("gpu_busy_percent", "12"),
            ("ras/umc_err_count", "ue: 1\nce: 9"),
            ("hwmon/hwmon3/temp1_input", "47000"),
            ("hwmon/hwmon3/power1_input", "95000000"),
        ];
        let ids = NativeIds { pci: Some("0000:3b:00.0".into()), ..NativeIds::default() };
        let (root, spec) = machine(Sensors::Card(ids), "sys/bus/pci/devices/0000:3b:00.0", &files);
        let mut source = Source::new(&spec);
        let expected = Reading {
            load_percent: Some(12),
            temperature_c: Some(47),
            power_mw: Some(95_000),
            ecc_corrected: Some(9),
            ecc_uncorrected: Some(1),
            ..Reading::default()
        };
        assert_eq!((source.read(), source.may_be_nvidia()), (expected, false));
        drop(root);
        assert_eq!(source.read().availability, Some(Availability::Lost));
        assert_eq!(Source::new(&spec).read(), Reading::default());
    }
}
