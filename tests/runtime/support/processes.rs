//! Signalling workers, and running a test in a process of its own.

use super::checks::eventually;
use tercet::Runtime;

pub fn signal(pid: u32, signal: rustix::process::Signal) {
    // The worker may have ended meanwhile.
    let _ =
        rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal);
}

/// This runtime's workers, or in a test of an agent's lanes, that agent's processes.
pub fn worker_pids(rt: &Runtime) -> Vec<u32> {
    if !rt.policy().nats.agents.iter().any(|name| name == "far") {
        return rt.worker_pids();
    }
    let threads = std::fs::read_dir("/proc/self/task").unwrap().map(|it| it.unwrap().path());
    let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap_or_default();
    let agents = threads.filter(|thread| read(thread.join("comm")).trim() == "tercet-nats");
    let children: String = agents.map(|thread| read(thread.join("children"))).collect();
    children.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

/// This process's living children.
pub fn children() -> Vec<u32> {
    let lists = std::fs::read_dir("/proc").unwrap().filter_map(|entry| {
        let pid: u32 = entry.ok()?.file_name().to_str()?.parse().ok()?;
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        (status.contains(&format!("PPid:\t{}\n", std::process::id())) && !status.contains("zombie"))
            .then_some(pid)
    });
    lists.collect()
}

/// Kills this runtime's workers, and waits until that has been noticed.
pub fn kill_workers(rt: &Runtime) {
    let victims = worker_pids(rt);
    victims.iter().for_each(|&pid| signal(pid, rustix::process::Signal::KILL));
    eventually("the workers' end", || worker_pids(rt).iter().all(|pid| !victims.contains(pid)));
}

/// Runs the calling test again in a process of its own, and says whether this is that process.
pub fn in_own_process(environment: &[(&str, &std::ffi::OsStr)]) -> bool {
    in_own_process_under(&[], environment)
}

/// [`in_own_process`], started through the command `wrapper`.
pub fn in_own_process_under(wrapper: &[&str], environment: &[(&str, &std::ffi::OsStr)]) -> bool {
    if std::env::var_os("TERCET_TEST_ALONE").is_some() {
        return true;
    }
    let thread = std::thread::current();
    let program = std::env::current_exe().unwrap();
    let command = [wrapper, &[program.to_str().unwrap()]].concat();
    let output = std::process::Command::new(command[0])
        .args(&command[1..])
        .args([thread.name().unwrap(), "--exact", "--include-ignored", "--nocapture"])
        .env("TERCET_TEST_ALONE", "1")
        .envs(environment.iter().copied())
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
    false
}

/// [`in_own_process`], where the only OpenCL driver is the stand-in.
#[cfg(feature = "opencl")]
pub fn with_stand_in_opencl(environment: &[(&str, &std::ffi::OsStr)]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let source = include_str!("../../../backends/tests/stand_in_opencl.c");
    std::fs::write(folder.path().join("stand_in.c"), source).unwrap();
    let mut cc = std::process::Command::new("cc");
    cc.args(["-shared", "-fPIC", "-o", "libOpenCL.so.1", "stand_in.c"]).current_dir(folder.path());
    assert!(cc.status().unwrap().success());
    // Its scenarios are different devices under one name, so they cannot share a cache.
    let own = ["LD_LIBRARY_PATH", "TERCET_CACHE"].map(|name| (name, folder.path().as_os_str()));
    in_own_process(&[environment, &own].concat())
}

pub fn descriptors() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

pub fn resident_kib(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}
