//! Real flips in the calling process, and in what its workers share.

use crate::support::*;
use std::os::unix::fs::FileExt;
use std::path::Path;
use tercet::campaign::{Campaign, Mix, Run, Workload, serve};
use tercet::{ErrorKind, Kernel, Runtime, Source};

/// The tests keep it only inverted, so that they hold no copy for a flip to hit.
const INVERTED_MARK: u32 = !0x5eed_1235;

fn mark() -> u32 {
    !std::hint::black_box(INVERTED_MARK)
}

fn flip_all(inverted: &[u8]) -> usize {
    flip_all_in(std::process::id(), inverted)
}

/// Flips the second bit of each copy of some bytes in a process's heaps, given their inverse.
fn flip_all_in(pid: u32, inverted: &[u8]) -> usize {
    let path = format!("/proc/{pid}/mem");
    let memory = std::fs::File::options().read(true).write(true).open(path).unwrap();
    let is_match = |bytes: &[u8]| bytes.iter().zip(inverted).all(|(found, it)| *found == !it);
    let (own_stack, mut flipped) = ((&raw const memory).addr() as u64, 0);
    for heap in tercet_backends::Mapping::all_of(pid) {
        let (start, mut bytes) = (heap.addresses.start, Vec::new());
        let len = heap.addresses.end - start;
        let is_heap = heap.is_writable && ["", "[heap]"].contains(&&*heap.name);
        // Larger ones are threads' stacks.
        if is_heap && len < 2 << 20 && !heap.addresses.contains(&own_stack) {
            bytes.resize(len as usize, 0);
            let _ = memory.read_exact_at(&mut bytes, start);
        }
        for (at, found) in (start..).zip(bytes.windows(inverted.len())) {
            if found[0] == !inverted[0] && is_match(found) {
                flipped += usize::from(memory.write_all_at(&[found[0] ^ 2], at).is_ok());
            }
        }
        bytes.fill(0);
    }
    flipped
}

fn assert_latches(rt: &Runtime, result: tercet::Result<impl std::fmt::Debug>, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == ErrorKind::Internal && error.message().contains(words), "{error}");
    assert_eq!((rt.quarantined_now().len(), rt.settle().unwrap_err().kind()), (0, error.kind()));
}

fn adder(rt: &Runtime) -> Kernel {
    let source = "kernel void k(uint a, global uint *y) { *y += a; }";
    rt.kernel(Source::portable("k", source)).unwrap()
}

#[test]
fn a_flip_in_a_sequence_that_has_yet_to_run_is_an_error() {
    if in_own_process(&[]) {
        let rt = open("native", "");
        let (kernel, y) = (adder(&rt), rt.zeros::<u32>(1).unwrap());
        let step = |a: u32| kernel.launch([1]).scalar(a).in_out(&y);
        let sequence = rt.sequence().then(step(1)).then(step(mark()));
        assert!(flip_all(&INVERTED_MARK.to_le_bytes()) > 0);
        assert_latches(&rt, sequence.run(), "not the one that was called for");
    }
}

#[test]
fn a_flip_in_the_replay_log_is_an_error_and_no_lanes_fault() {
    if in_own_process(&[]) {
        let rt = open("native", "");
        let (kernel, y) = (adder(&rt), rt.zeros::<u32>(1).unwrap());
        kernel.launch([1]).scalar(mark()).in_out(&y).run().unwrap().wait();
        assert!(flip_all(&INVERTED_MARK.to_le_bytes()) > 0);
        kill_workers(&rt);
        assert_latches(&rt, y.read(), "a launch has changed");
    }
}

#[test]
fn a_flip_in_a_workers_table_of_buffers_costs_that_worker_and_not_the_lane() {
    const LEN: u64 = 0x3_a7e4;
    let rt = open("native", "");
    let (kernel, y) = (adder(&rt), rt.zeros::<u32>(LEN as usize / 4).unwrap());
    let run = || kernel.launch([1]).scalar(1u32).in_out(&y).run().unwrap().report().verdict;
    (0..3).for_each(|_| _ = run());
    assert!(flip_all_in(rt.worker_pids()[1], &(!LEN).to_le_bytes()) > 0);
    (0..3).for_each(|_| _ = (run(), rt.settle().unwrap()));
    assert_eq!((run(), y.read().unwrap()[0]), (tercet::report::Verdict::Unanimous, 7));
    assert!(rt.quarantined_now().is_empty());
}

#[test]
fn a_flip_in_the_policy_is_an_error() {
    if in_own_process(&[]) {
        let rt = open("native", &format!("quarantine.shadow_runs = {}", mark()));
        let (kernel, y) = (adder(&rt), rt.zeros::<u32>(1).unwrap());
        assert!(flip_all(&INVERTED_MARK.to_le_bytes()) > 0);
        assert_latches(&rt, kernel.launch([1]).scalar(1u32).in_out(&y).run(), "changed");
    }
}

#[test]
fn a_flip_in_kept_source_is_an_error_and_one_in_kept_machine_code_is_mended() {
    if in_own_process(&[]) {
        let rt = open("native", "");
        let source = format!("kernel void k(global uint *y) {{ *y = {}u; }}", mark());
        let kernel = rt.kernel(Source::portable("k", source)).unwrap();
        let y = rt.zeros::<u32>(1).unwrap();
        let run_in_fresh_workers = || {
            kill_workers(&rt);
            rt.settle()?;
            kernel.launch([1]).output(&y).run().map(|receipt| receipt.is_routine())
        };
        // Other processors have no instruction that holds all of the number.
        assert!(flip_all(&INVERTED_MARK.to_le_bytes()) >= 3 || !cfg!(target_arch = "x86_64"));
        assert!(run_in_fresh_workers().unwrap() && y.read().unwrap() == [mark()]);
        assert!(flip_all(&mark().to_string().bytes().map(|it| !it).collect::<Vec<_>>()) > 0);
        assert_latches(&rt, run_in_fresh_workers(), "a kernel's code has changed");
    }
}

#[test]
fn a_flip_in_a_result_that_the_caller_holds_is_found() {
    if in_own_process(&[]) {
        let rt = open("native", "");
        let bytes = rt.upload(&[mark()]).unwrap().read_bytes().unwrap();
        bytes.check().unwrap();
        assert!(flip_all(&INVERTED_MARK.to_le_bytes()) > 0);
        for result in [bytes.check(), bytes.copy_to(&mut [0; 4])] {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::Internal);
        }
    }
}

/// Builds `libgain.so`, and `libk.so`, whose kernel and function give the sum of a constant and a
/// variable of the first.
fn build_libraries(folder: &Path) {
    let gain = "static const volatile unsigned fixed = 0x5eed1235, spare[9999] = {1};
                unsigned variable[9999] = {[5000] = 0x0badcafe};
                unsigned gain(void) { return fixed + variable[5000] + spare[1]; }";
    cc(&folder.join("libgain.so"), gain, &[]);
    let users = "unsigned gain(void);
                 void k(void *const *args) { **(unsigned **)args[0] = gain(); }
                 int f(unsigned *y) { *y = gain(); return 0; }";
    let path = format!("-Wl,-rpath,{}", folder.display());
    cc(&folder.join("libk.so"), users, &["-L.", "-lgain", &path]);
}

/// Writing to the file changes the pages that every process maps, as an upset would.
fn flip_in_file(path: &Path, number: u32) {
    let bytes = std::fs::read(path).unwrap();
    let at = bytes.windows(4).position(|it| it == number.to_le_bytes()).unwrap();
    let file = std::fs::File::options().write(true).open(path).unwrap();
    file.write_all_at(&(number ^ 2).to_le_bytes(), at as u64).unwrap();
}

#[test]
fn each_lane_has_its_own_copy_of_a_linked_library_and_a_fresh_one_takes_no_damaged_copy() {
    for is_function in [false, true] {
        let (folder, rt) = (tempfile::tempdir().unwrap(), open("native", ""));
        let (gain, users) = (folder.path().join("libgain.so"), folder.path().join("libk.so"));
        build_libraries(folder.path());
        let source = match is_function {
            true => Source::library("f", users, &["u32* y"]).unwrap(),
            false => Source::named("k").image(
                tercet::Image::load_foreign(tercet::Format::Native, users, &["u32* y"]).unwrap(),
            ),
        };
        let (kernel, y) = (rt.kernel(source).unwrap(), rt.zeros::<u32>(1).unwrap());
        let listed = kernel.libraries().into_iter().find(|it| it.file.ends_with("libgain.so"));
        let digest = tercet::Digest::of(&std::fs::read(&gain).unwrap());
        assert_eq!(listed.map(|it| (it.blake3, it.private)), Some((Some(digest), true)));

        flip_in_file(&gain, 0x5eed_1235);
        flip_in_file(&gain, 0x0bad_cafe);
        let launch = || if is_function { kernel.call() } else { kernel.launch([1]) };
        assert!(launch().output(&y).run().unwrap().is_routine());
        assert_eq!(y.read().unwrap(), [0x5eed_1235 + 0x0bad_cafe]);

        kill_workers(&rt);
        let error = launch().output(&y).run().unwrap_err();
        assert!(error.message().contains("libgain.so has changed"), "{error}");
        assert!(rt.quarantined_now().is_empty());
    }
}

#[test]
fn a_flip_in_code_that_all_workers_share_latches_the_runtime() {
    let folder = tempfile::tempdir().unwrap();
    build_libraries(folder.path());
    if in_own_process(&[("LD_PRELOAD", folder.path().join("libgain.so").as_os_str())]) {
        let (rt, shared) = (open("native", "scrub.buffers = '20ms'"), std::env::var("LD_PRELOAD"));
        let (_kernel, mut number) = (adder(&rt), 0x5eed_1235);
        // The first flips may come before the scrubber has seen the file.
        eventually("the latch", || {
            flip_in_file(shared.as_ref().unwrap().as_ref(), number);
            number ^= 2;
            std::thread::sleep(std::time::Duration::from_millis(130));
            rt.settle().is_err()
        });
        assert_latches(&rt, rt.settle(), "libgain.so, which all lanes run, has changed");
    }
}

/// Launches in flight, an acceptance check and a transaction, none of which a job has.
struct Cycles;

impl Workload for Cycles {
    type Error = tercet::Error;

    fn builder(&self) -> tercet::Builder {
        builder("native", "")
    }

    fn prepare<'a>(&'a self, rt: &'a Runtime) -> tercet::Result<Run<'a, tercet::Error>> {
        let source = "kernel void k(global const uint *x, global uint *y, uint a, global uint *s) {
            y[get_global_id(0)] = 3 * y[get_global_id(0)] + x[get_global_id(0)] + a;
            *s = a == 7;
        }";
        let kernel = rt.kernel(Source::portable("k", source))?;
        let [x, y, z] = [rt.zeros::<u32>(4)?, rt.zeros(4)?, rt.zeros(4)?];
        Ok(Box::new(move || {
            let step =
                |from, to, a: u32| kernel.launch([4]).input(from).in_out(to).scalar(a).status();
            [&x, &y, &z].into_iter().try_for_each(|it| it.write(&[1, 2, 3, 4]))?;
            let steps = [step(&x, &y, 1), step(&y, &z, 2), step(&z, &y, 3), step(&y, &x, 4)];
            for pending in steps.map(tercet::Launch::submit) {
                pending?.wait()?;
            }
            let both = rt.sequence().then(step(&x, &y, 5)).then(step(&y, &z, 6)).iterations(0..2);
            let mut last = [0; 4];
            let cycle = rt.cycle().transaction(both.accept(|_| Ok(())));
            cycle.write(&y, &[5, 6, 7, 8]).read_into(&z, &mut last).run()?;
            Ok(bytemuck::cast_slice(&last).to_vec())
        }))
    }

    fn child(&self) -> Option<std::process::Command> {
        let mut command = std::process::Command::new(std::env::current_exe().ok()?);
        command.args(["--exact", "upsets::a_rust_workload_survives_flips_in_its_heap"]);
        command.env("TERCET_TEST_SERVES", "1");
        Some(command)
    }
}

#[test]
fn a_rust_workload_survives_flips_in_its_heap() {
    if std::env::var_os("TERCET_TEST_SERVES").is_some() {
        return serve(&Cycles).unwrap();
    }
    let kinds = ["coordinator_heap", "coordinator_integer"].map(|it| (it.parse().unwrap(), 1));
    let (mix, trials) = (Mix::new(kinds).unwrap(), setting("TERCET_TEST_UPSETS", 60));
    let summary = Campaign { mix, control: Some(0), ..Campaign::new(trials) }.run(&Cycles).unwrap();
    let counts = summary.protected.counts;
    assert_eq!((counts.trials, counts.silent), (trials, 0), "{:?}", summary.flawed);
    println!("{counts:?} {:?}", summary.flaws);
}
