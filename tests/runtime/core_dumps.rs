//! What a crashing worker leaves to the system's core handler.

use crate::support::*;

on_every_backend!(no_worker_has_memory_that_a_core_dump_would_hold);

/// The kinds of memory that Linux would dump, as a mask.
fn filter_of(process: &str) -> Option<u32> {
    let mask = std::fs::read_to_string(format!("/proc/{process}/coredump_filter")).ok()?;
    u32::from_str_radix(mask.trim(), 16).ok()
}

fn is_worker(pid: &str) -> bool {
    std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.starts_with(b"tercet-worker"))
}

fn no_worker_has_memory_that_a_core_dump_would_hold(devices: &'static str) {
    if !in_own_process(&[]) {
        return;
    }
    // Workers inherit the mask, so it must not be empty to begin with.
    std::fs::write("/proc/self/coredump_filter", "0x3f").unwrap();
    let mut chain = Chain::new(open(devices, ""));
    for _generation in 0..2 {
        chain.step();
        // Monitors count as workers. One that is starting holds no data yet.
        eventually("an empty mask in every worker", || {
            let threads = std::fs::read_dir("/proc/self/task").unwrap();
            let lists = threads.flat_map(|it| std::fs::read_to_string(it?.path().join("children")));
            let children: String = lists.collect();
            let workers = children.split_whitespace().filter(|pid| is_worker(pid));
            let masks: Vec<_> = workers.filter_map(filter_of).collect();
            masks.len() > 1 && masks.iter().all(|&mask| mask == 0)
        });
        kill_workers(&chain.rt);
    }
    assert_eq!(filter_of("self"), Some(0x3f), "the caller's own dumps are its own affair");
    chain.verify();
}
