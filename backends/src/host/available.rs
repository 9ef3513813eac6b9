//! How much memory the machine can still give.

use std::fs::read_to_string;
use std::path::Path;

/// Where one version of cgroups keeps its figures.
struct Hierarchy {
    /// As `/proc/self/cgroup` names it.
    controller: &'static str,
    root: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The prefix of the keys in `memory.stat` that count the groups below too.
    total: &'static str,
}

const HIERARCHIES: [Hierarchy; 2] = [
    Hierarchy {
        controller: "",
        root: "sys/fs/cgroup",
        limit: "memory.max",
        usage: "memory.current",
        total: "",
    },
    Hierarchy {
        controller: "memory",
        root: "sys/fs/cgroup/memory",
        limit: "memory.limit_in_bytes",
        usage: "memory.usage_in_bytes",
        total: "total_",
    },
];

/// Bytes that this process can still take without swapping or meeting a limit of its cgroups.
pub fn available_host_memory() -> u64 {
    available_under(Path::new("/"))
}

pub(super) fn total_host_memory() -> u64 {
    let info = rustix::system::sysinfo();
    (info.totalram as u64).saturating_mul(info.mem_unit.into())
}

pub(crate) fn available_under(root: &Path) -> u64 {
    let read = |path: &Path| read_to_string(path).unwrap_or_default();
    let machine = figure(&read(&root.join("proc/meminfo")), "MemAvailable:");
    let mut least = machine.map_or_else(total_host_memory, |kib| kib.saturating_mul(1024));
    for line in read(&root.join("proc/self/cgroup")).lines() {
        let mut fields = line.splitn(3, ':').skip(1);
        let (Some(controllers), Some(group)) = (fields.next(), fields.next()) else { continue };
        let is_listed = |kind: &&Hierarchy| controllers.split(',').any(|c| c == kind.controller);
        let Some(kind) = HIERARCHIES.iter().find(is_listed) else { continue };
        // Every group above limits this one. In a container only the top one may be visible.
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let file = |name| read(&root.join(kind.root).join(group).join(name));
            let Ok(limit) = file(kind.limit).trim().parse::<u64>() else { continue };
            let usage: u64 = file(kind.usage).trim().parse().unwrap_or(0);
            if limit.saturating_sub(usage) < least {
                // The kernel drops cached files before it kills.
                let stat = file("memory.stat");
                let cached = ["active_file", "inactive_file"]
                    .map(|key| figure(&stat, &format!("{}{key}", kind.total)).unwrap_or(0));
                let held = cached.into_iter().fold(usage, u64::saturating_sub);
                least = least.min(limit.saturating_sub(held));
            }
        }
    }
    least
}

/// The number after `key` at the start of a line.
fn figure(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|first| *first == key).and(words.next())?.parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn available(files: &[(&str, &str)]) -> u64 {
        let root = tempfile::tempdir().unwrap();
        let meminfo = ("proc/meminfo", "MemTotal: 900 kB\nMemAvailable:   800 kB\n");
        for (name, text) in files.iter().chain([&meminfo]) {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        available_under(root.path())
    }

    #[test]
    fn the_tightest_of_the_machine_and_the_cgroups_counts() {
        assert_eq!(available(&[]), 800 * 1024);
        let second_version = [
            ("proc/self/cgroup", "0::/a/b\n"),
            ("sys/fs/cgroup/a/b/memory.max", "max\n"),
            ("sys/fs/cgroup/a/memory.max", "5000\n"),
            ("sys/fs/cgroup/a/memory.current", "4000\n"),
            ("sys/fs/cgroup/a/memory.stat", "shmem 900\ninactive_file 300\nactive_file 20\n"),
        ];
        assert_eq!(available(&second_version), 1320);
        let first_version_in_a_container = [
            ("proc/self/cgroup", "5:cpu:/x\n4:memory:/hidden\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "700\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "100\n"),
        ];
        assert_eq!(available(&first_version_in_a_container), 600);
    }
}
