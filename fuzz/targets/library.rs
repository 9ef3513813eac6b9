//! What the library reads from users, from its own files, from Linux and from workers.

use crate::scratch;
use tercet::policy::{Policy, PolicyFile};
use tercet::{Digest, Format, Image, Ledger, Need, Version};
use tercet_backends::fuzzing;
use tercet_firmware::{Auditor, Heartbeat};

// The filter's parser is private, so it is included by path. `host` has what it imports.
#[path = "../../src/devices/filter.rs"]
mod filter;
mod host {
    pub use tercet::split_id;
}

pub fn policy(data: &[u8]) {
    match PolicyFile::parse(&String::from_utf8_lossy(data), Some(tercet::BACKENDS)) {
        Ok(PolicyFile { policy, .. }) => {
            assert!(policy.validate().is_ok());
            policy.digest();
        }
        Err(error) => drop(error.to_string()),
    }
}

/// The grammars of one line.
pub fn words(data: &[u8]) {
    let text = &*String::from_utf8_lossy(data);
    let _ = text.parse::<tercet::inject::Fault>();
    let _ = filter::Filter::parse(text).map(|filter| filter.may_admit("cuda"));
    let _ = Image::foreign(Format::OpenClBinary, b"code", &[text]);
    let _ = text.parse::<Digest>();
    if let Ok(id) = crate::device_id::parse_id(text) {
        assert_eq!(crate::device_id::parse_id(&id).as_ref(), Ok(&id));
    }
    if let Ok(need) = text.parse::<Need>() {
        assert_eq!(need.to_string().parse(), Ok(need));
    }
    for prefix in ["", "OpenCL ", "OpenCL C ", "SPIR-V_"] {
        if let Some(version) = Version::after(prefix, text) {
            assert_eq!(Version::parse(&version.to_string()), Some(version));
        }
    }
}

pub fn ledger(data: &[u8]) {
    scratch::write("ledger.json", data);
    let _ = Ledger::at(scratch::path("")).read().map_err(|error| error.to_string());
}

/// The input is an entry, and then an entry's body under a right checksum.
pub fn cache(data: &[u8]) {
    let folder = scratch::path("cache");
    fuzzing::cached(&folder);
    let entry = folder.read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(&entry, data).unwrap();
    assert_eq!(fuzzing::cached(&folder), Some(Default::default()));

    let key = blake3::Hash::from_hex(entry.file_stem().unwrap().as_encoded_bytes()).unwrap();
    let checksum = blake3::keyed_hash(key.as_bytes(), data);
    std::fs::write(&entry, [checksum.as_bytes(), data].concat()).unwrap();
    assert!(fuzzing::cached(&folder).is_some());
}

/// The input is a stream in small pieces, and then one message.
pub fn frames(data: &[u8]) {
    tercet_worker::fuzz_frames(data, 1 + data.len() % 7);
    tercet_worker::fuzz_frames(&[&(data.len() as u32).to_le_bytes(), data].concat(), usize::MAX);
}

/// Each file that holds figures gets the input.
pub fn sysfs(data: &[u8]) {
    const CARD: &str = "sys/bus/pci/devices/card";
    const ZONE: &str = "sys/class/thermal/thermal_zone0";
    let figures = [
        ("proc", "meminfo loadavg"),
        ("sys/fs/cgroup", "memory.max memory.current memory.stat"),
        ("sys/devices/system", "cpu/online edac/mc/mc0/ce_count edac/mc/mc1/ce_count"),
        (ZONE, "temp trip_point_0_temp"),
        (CARD, "vendor gpu_busy_percent ras/umc_err_count"),
        (CARD, "hwmon/hwmon0/temp1_input hwmon/hwmon0/power1_cap"),
    ];
    for (folder, names) in figures {
        names.split(' ').for_each(|name| _ = scratch::write(&format!("{folder}/{name}"), data));
    }
    scratch::write(&format!("{ZONE}/type"), "cpu");
    scratch::write(&format!("{ZONE}/trip_point_0_type"), "hot");
    scratch::write("proc/self/cgroup", [b"0::/\n", &*scratch::without(b".", data)].concat());
    fuzzing::sensors(&scratch::path(""), "card");
}

/// The input is heard as it is, and then as records with their magic and a right seal.
pub fn firmware(data: &[u8]) {
    let sealed = data.chunks(214).flat_map(|fields| {
        let mut body = [b"TCT1", fields].concat();
        body.resize(218, 0);
        [&body[..], &Digest::of(&body).0].concat()
    });
    for bytes in [data.to_vec(), sealed.collect()] {
        let (mut auditor, mut heartbeat) = (Auditor::default(), Heartbeat::default());
        for byte in bytes {
            heartbeat.hear(byte);
            let _ = auditor.hear(byte);
        }
    }
}
