//! Describes the host's processor.

use crate::host::total_host_memory;
use crate::{Capabilities, DeviceKind, Division, Feature, Identity, Language, NativeIds, Offer};
use crate::{Progress, ProgressGuarantee};
use std::io::{BufRead, BufReader};

/// The latest named architecture whose instructions this processor has.
#[cfg(target_arch = "x86_64")]
pub(crate) fn architecture() -> &'static str {
    macro_rules! has {
        ($($feature:tt)+) => { $(is_x86_feature_detected!($feature))&&+ };
    }
    // The levels of the x86-64 psABI.
    let levels = [
        ("x86-64-v2", has!("cmpxchg16b" "popcnt" "sse3" "sse4.1" "sse4.2" "ssse3")),
        ("x86-64-v3", has!("avx" "avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe" "xsave")),
        ("x86-64-v4", has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl")),
    ];
    levels.into_iter().take_while(|level| level.1).last().map_or("x86-64", |level| level.0)
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn architecture() -> &'static str {
    std::env::consts::ARCH
}

/// The lines of `/proc/cpuinfo` that say which processor this is, and what instructions it has.
pub(crate) fn cpuinfo() -> Vec<String> {
    const KEYS: [&str; 6] = ["vendor_id", "cpu family", "model", "flags", "Features", "CPU "];
    let file = std::fs::File::open("/proc/cpuinfo").into_iter();
    let lines = file.flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let first_core = lines.take_while(|line| !line.is_empty());
    first_core.filter(|line| KEYS.iter().any(|key| line.starts_with(key))).collect()
}

/// The processor as a device, for a backend that builds `language` with `compiler`.
pub(super) fn offer(language: Language, compiler: Result<String, String>) -> Offer {
    let system = rustix::system::uname();
    let [machine, release] =
        [system.machine(), system.release()].map(|text| text.to_string_lossy());
    let about = cpuinfo();
    let model = about.iter().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    Offer {
        id: "cpu".into(),
        native: NativeIds::default(),
        identity: Identity::default(),
        name: model.map_or(&*machine, |(_, name)| name.trim()).into(),
        kind: DeviceKind::Cpu,
        memory: total_host_memory(),
        host_memory: true,
        division: Division::Workers,
        languages: vec![language],
        capabilities: Capabilities {
            features: [Feature::Fp64, Feature::Denormals, Feature::Atomics].into(),
            // Work-items are the iterations of a loop.
            progress: Progress::table([ProgressGuarantee::WeaklyParallel; 3]),
            ..Capabilities::default()
        },
        driver: format!("Linux {release}"),
        compiler,
        locator: String::new(),
    }
}
