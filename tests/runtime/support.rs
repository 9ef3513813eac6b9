//! What the tests share: runtimes, kernels with their references, and views of a report.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tercet::report::{Outcome, Report};
use tercet::{
    Blame, Buffer, Builder, Error, ErrorKind, Event, Guarantee, Kernel, Policy, Receipt, Runtime,
    Source,
};

/// Makes one test of each function per backend, and one on an agent. It takes the device filter.
macro_rules! on_every_backend {
    ($($test:ident),+ $(,)?) => {
        #[cfg(feature = "nats")]
        mod needs_nats {
            $(#[test] #[ignore = "needs nats-server"] fn $test() {
                crate::hosts::on_an_agent("native", super::$test)
            })+
        }
        on_every_local_backend!($($test),+);
    };
}

/// The same, for what is done on the caller's own host.
macro_rules! on_every_local_backend {
    ($($test:ident),+ $(,)?) => {
        mod native {
            $(#[test] fn $test() { super::$test("native") })+
        }
        on_cuda_and_opencl!($($test),+);
    };
}

/// The same, without `native`.
macro_rules! on_cuda_and_opencl {
    ($($test:ident),+ $(,)?) => {
        mod needs_pocl {
            $(#[test] #[ignore = "needs PoCL"] fn $test() { super::$test(crate::support::POCL) })+
        }
        mod needs_gpu_cuda {
            $(#[test] #[ignore = "needs a GPU"] fn $test() { super::$test("cuda") })+
        }
        mod needs_gpu_opencl {
            $(#[test] #[ignore = "needs a GPU"] fn $test() { super::$test("opencl,!cpu") })+
        }
    };
}

/// OpenCL on the CPU alone, even where there is a GPU.
pub const POCL: &str = "cpu,!native,!rust";

/// Short enough to wait out a hang, and long enough for a busy machine.
pub const QUICK: &str = "[deadline]\nattempt = '2s'\nlaunch = '60s'\n";

/// `FILTER@BROKER` names the devices of the agent `far`.
pub fn builder(devices: &str, policy: &str) -> Builder {
    if let Some((devices, broker)) = devices.split_once('@') {
        let policy = format!("nats.agents = ['far']\nnats.silence = '20s'\n{policy}");
        return builder(devices, &policy).nats(broker);
    }
    Runtime::builder().policy(Policy::from_toml(policy).unwrap()).devices(devices).stateless()
}

pub fn open(devices: &str, policy: &str) -> Runtime {
    builder(devices, policy).open().unwrap()
}

/// `count` CPU workers that vote as separate devices.
pub fn virtual_devices(count: usize, policy: &str) -> Builder {
    builder("native,rust", policy).virtual_devices(count)
}

pub fn inject(rt: &Runtime, faults: &[&str]) {
    faults.iter().for_each(|fault| rt.inject(fault.parse().unwrap()).unwrap());
}

pub type Events = Arc<Mutex<Vec<Event>>>;

pub fn listening(builder: Builder) -> (Runtime, Events) {
    let events = Events::default();
    let log = Arc::clone(&events);
    (builder.listener(move |event| log.lock().unwrap().push(event.clone())).open().unwrap(), events)
}

/// Waits for something that happens in the background.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

const STIR: &str = "
    __kernel void stir(__global uint *state, __global const uint *key, uint round) {
        size_t i = get_global_id(0);
        state[i] = (state[i] ^ key[i]) * 2654435761u + round;
    }";

/// An in-place chain in which any wrong bit, lost launch or doubled launch shows at the end.
pub struct Chain {
    pub rt: Runtime,
    pub kernel: Kernel,
    pub state: Buffer<u32>,
    pub key: Buffer<u32>,
    pub expected: Vec<u32>,
    keys: Vec<u32>,
    round: u32,
}

impl Chain {
    pub fn new(rt: Runtime) -> Self {
        Self::of(rt, 3000)
    }

    pub fn of(rt: Runtime, len: u32) -> Self {
        let kernel = rt.kernel(Source::portable("stir", STIR)).unwrap();
        let expected: Vec<u32> = (0..len).map(|i| i.wrapping_mul(40503) + 1).collect();
        let keys: Vec<u32> = (0..len).map(|i| !i.rotate_left(9)).collect();
        let state = rt.upload(&expected).unwrap().named("state");
        let key = rt.upload(&keys).unwrap().named("key");
        Self { rt, kernel, state, key, expected, keys, round: 0 }
    }

    pub fn launch(&self) -> tercet::Launch<'_> {
        self.kernel
            .launch([self.keys.len()])
            .in_out(&self.state)
            .input(&self.key)
            .scalar(self.round)
    }

    /// Does to `expected` what one launch does.
    pub fn advance(&mut self) {
        for (state, key) in self.expected.iter_mut().zip(&self.keys) {
            *state = (*state ^ key).wrapping_mul(2654435761).wrapping_add(self.round);
        }
        self.round += 1;
    }

    pub fn try_step(&mut self) -> tercet::Result<Receipt> {
        self.launch().run().inspect(|_| self.advance())
    }

    #[track_caller]
    pub fn step(&mut self) -> Report {
        self.try_step().unwrap().report()
    }

    /// Launches back to back, without waiting for late ballots.
    #[track_caller]
    pub fn run(&mut self, launches: usize) -> Vec<Receipt> {
        (0..launches).map(|_| self.try_step().unwrap()).collect()
    }

    #[track_caller]
    pub fn verify(&self) {
        assert!(self.state.read().unwrap() == self.expected, "the state is wrong");
        assert!(self.key.read().unwrap() == self.keys, "the key is wrong");
    }

    /// Checks an error's kind, and its claim that every buffer is as it was.
    #[track_caller]
    pub fn verify_strong(&self, error: &Error, kind: ErrorKind) {
        assert_eq!((error.kind(), error.guarantee()), (kind, Guarantee::Strong), "{error}");
        self.verify();
    }
}

#[track_caller]
pub fn assert_blames(error: &Error, kind: ErrorKind, blame: Blame) {
    assert_eq!((error.kind(), error.blame()), (kind, blame), "{error}");
}

pub fn outcomes(report: &Report) -> Vec<Outcome> {
    report.ballots.iter().map(|ballot| ballot.outcome).collect()
}

/// Each finding as `cause/sanction`.
pub fn findings(report: &Report) -> Vec<String> {
    report.findings.iter().map(|f| format!("{}/{}", f.cause, f.sanction)).collect()
}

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
    let source = include_str!("../../backends/tests/stand_in_opencl.c");
    std::fs::write(folder.path().join("stand_in.c"), source).unwrap();
    let mut cc = std::process::Command::new("cc");
    cc.args(["-shared", "-fPIC", "-o", "libOpenCL.so.1", "stand_in.c"]).current_dir(folder.path());
    assert!(cc.status().unwrap().success());
    // Its scenarios are different devices under one name, so they cannot share a cache.
    let own = ["LD_LIBRARY_PATH", "TERCET_CACHE"].map(|name| (name, folder.path().as_os_str()));
    in_own_process(&[environment, &own].concat())
}

/// Expects an error of this kind that has each of `words`. One that is `unsupported` must not name
/// a driver's functions or codes.
#[track_caller]
pub fn refused<T>(result: tercet::Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.err().expect("it was not refused");
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.message().contains(word), "no {word:?} in: {error}");
    }
    let is_internal = |word: &str| {
        let rest = word.strip_prefix("cl").or(word.strip_prefix("cu"));
        word.starts_with("CL_") || rest.is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    assert!(
        kind != ErrorKind::Unsupported || !error.message().split(' ').any(is_internal),
        "{error}"
    );
}

/// A number from the environment, for running a test at a larger scale.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}
