//! How much memory the machine and its cgroups allow this process, and how much is left.
//!
//! The `sysinfo` crate does not serve here: it counts a cgroup's file cache as used, which would
//! refuse buffers that fit, and it does not report OOM kills.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

/// The files in which one version of cgroups accounts for memory.
struct Hierarchy {
    /// As `/proc/self/cgroup` names it.
    controller: &'static str,
    root: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The file that counts OOM kills.
    events: &'static str,
    /// The prefix of the keys in `memory.stat` that include child groups.
    total_prefix: &'static str,
}

const HIERARCHIES: [Hierarchy; 2] = [
    Hierarchy {
        controller: "",
        root: "sys/fs/cgroup",
        limit: "memory.max",
        usage: "memory.current",
        events: "memory.events",
        total_prefix: "",
    },
    Hierarchy {
        controller: "memory",
        root: "sys/fs/cgroup/memory",
        limit: "memory.limit_in_bytes",
        usage: "memory.usage_in_bytes",
        events: "memory.oom_control",
        total_prefix: "total_",
    },
];

/// Bytes that this process can still take without swapping or meeting a limit of its cgroups.
pub fn available_host_memory() -> u64 {
    available_under(Path::new("/"))
}

/// Bytes of the machine's memory, or the lowest limit of this process's cgroups if that is less.
pub fn total_host_memory() -> u64 {
    total_under(Path::new("/"))
}

/// How many processes in this process's cgroup the OOM killer has ended.
pub fn oom_kills() -> u64 {
    oom_kills_under(Path::new("/"))
}

fn total_under(root: &Path) -> u64 {
    let info = rustix::system::sysinfo();
    let machine = (info.totalram as u64).saturating_mul(info.mem_unit.into());
    let limits = groups(root)
        .into_iter()
        .filter_map(|(hierarchy, at)| read_number(&at.join(hierarchy.limit)));
    limits.fold(machine, u64::min)
}

fn oom_kills_under(root: &Path) -> u64 {
    let count = |(hierarchy, at): (&Hierarchy, PathBuf)| {
        field(&read(&at.join(hierarchy.events)), "oom_kill")
    };
    groups(root).into_iter().find_map(count).unwrap_or(0)
}

pub(crate) fn available_under(root: &Path) -> u64 {
    let machine = field(&read(&root.join("proc/meminfo")), "MemAvailable:");
    let mut least = machine.map_or_else(|| total_under(root), |kib| kib.saturating_mul(1024));
    for (hierarchy, group) in groups(root) {
        let Some(limit) = read_number(&group.join(hierarchy.limit)) else { continue };
        let usage = read_number(&group.join(hierarchy.usage)).unwrap_or(0);
        if limit.saturating_sub(usage) < least {
            // The kernel drops cached files before it kills.
            let stat = read(&group.join("memory.stat"));
            let cached = ["active_file", "inactive_file"]
                .map(|key| field(&stat, &format!("{}{key}", hierarchy.total_prefix)).unwrap_or(0));
            let held = cached.into_iter().fold(usage, u64::saturating_sub);
            least = least.min(limit.saturating_sub(held));
        }
    }
    least
}

/// The folders of this process's cgroup and of its ancestors, whose limits all apply. In a
/// container only the root's folder may exist.
fn groups(root: &Path) -> Vec<(&'static Hierarchy, PathBuf)> {
    let mut groups = Vec::new();
    for line in read(&root.join("proc/self/cgroup")).lines() {
        let mut fields = line.splitn(3, ':').skip(1);
        let (Some(controllers), Some(group)) = (fields.next(), fields.next()) else { continue };
        let is_listed =
            |hierarchy: &&Hierarchy| controllers.split(',').any(|c| c == hierarchy.controller);
        let Some(hierarchy) = HIERARCHIES.iter().find(is_listed) else { continue };
        let above = Path::new(group.trim_start_matches('/')).ancestors();
        groups.extend(above.map(|group| (hierarchy, root.join(hierarchy.root).join(group))));
    }
    groups
}

fn read(file: &Path) -> String {
    read_to_string(file).unwrap_or_default()
}

fn read_number(file: &Path) -> Option<u64> {
    read(file).trim().parse().ok()
}

/// The number after `key` at the start of a line.
fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|first| *first == key).and(words.next())?.parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is available, the total, and the kills.
    fn figures(files: &[(&str, &str)]) -> [u64; 3] {
        let root = tempfile::tempdir().unwrap();
        let meminfo = ("proc/meminfo", "MemTotal: 900 kB\nMemAvailable:   800 kB\n");
        for (name, text) in files.iter().chain([&meminfo]) {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        [available_under, total_under, oom_kills_under].map(|measure| measure(root.path()))
    }

    #[test]
    fn the_tightest_of_the_machine_and_the_cgroups_counts() {
        assert_eq!(figures(&[])[0], 800 * 1024);
        let second_version = [
            ("proc/self/cgroup", "0::/a/b\n"),
            ("sys/fs/cgroup/a/b/memory.max", "max\n"),
            ("sys/fs/cgroup/a/b/memory.events", "oom 9\noom_kill 2\n"),
            ("sys/fs/cgroup/a/memory.events", "oom_kill 7\n"),
            ("sys/fs/cgroup/a/memory.max", "5000\n"),
            ("sys/fs/cgroup/a/memory.current", "4000\n"),
            ("sys/fs/cgroup/a/memory.stat", "shmem 900\ninactive_file 300\nactive_file 20\n"),
        ];
        assert_eq!(figures(&second_version), [1320, 5000, 2]);
        let first_version_in_a_container = [
            ("proc/self/cgroup", "5:cpu:/x\n4:memory:/hidden\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "700\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "100\n"),
            ("sys/fs/cgroup/memory/memory.oom_control", "oom_kill_disable 0\noom_kill 3\n"),
        ];
        assert_eq!(figures(&first_version_in_a_container), [600, 700, 3]);
    }
}
