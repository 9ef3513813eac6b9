//! The conformance suite on `native` lanes, and what only they have: mappings, a C compiler and
//! the loop over work-items.

use super::{Compiler, Native, SharedObject};
use crate::conformance::bounds::attempt;
use crate::conformance::rig::{Rig, TestSubject, input, noise, output, portable, range, scalar};
use crate::conformance::{self, suite};
use crate::lane::{Binding, Hashing};
use crate::{DeviceKind, Language};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tercet_core::Element::{I32, U32, U64};
use tercet_policies::ErrorKind;

suite! {
    backend: &super::Native,
    device: Cpu,
}

const POKE: &str = "__kernel void poke(__global uint* x, long at) { x[at] = 1; }";

/// What a test that was started by [`rerun_as`] is to do.
fn role() -> Option<String> {
    std::env::var("TERCET_TEST_ROLE").ok()
}

/// Runs the current test in a process of its own.
fn rerun_as(role: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]);
    command.env("TERCET_TEST_ROLE", role).stdout(Stdio::null());
    command
}

fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn writes_to_an_input_or_far_outside_a_buffer_fault() {
    let page = rustix::param::page_size() as i64 / 4;
    let Some(role) = role() else {
        for (role, signal) in
            [("fair", None), ("input", Some(11)), ("before", Some(11)), ("after", Some(11))]
        {
            // The second size is mapped in huge pages, where there are any.
            for pages in [0, 1024] {
                let status = rerun_as(&format!("{role} {pages}")).status().unwrap();
                let found = (status.signal(), status.success());
                assert_eq!(found, (signal, signal.is_none()), "{role} {pages}");
            }
        }
        return;
    };
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable).unwrap();
    let mut rig = subject().lane();
    let (role, pages) = role.split_once(' ').unwrap();
    let whole = page * pages.parse::<i64>().unwrap();
    let (poke, x) = (rig.build_unchecked("poke", POKE), rig.zeros::<u32>(whole as usize + 4));
    let args = match role {
        "input" => [input(x, U32), scalar(0_i64)],
        "before" => [output(x, U32), scalar(-1_i64)],
        "after" => [output(x, U32), scalar(whole + page)],
        _ => [output(x, U32), scalar(whole + page - 1)],
    };
    rig.launch(poke, 1, &args);
    assert!(!rig.inspect(x, Hashing::Skip).guard_intact, "the guard reaches the end of its page");
}

#[test]
fn the_compiler_and_its_files_go_with_the_worker() {
    if role().is_some() {
        subject().lane().build("poke", POKE);
        return;
    }
    let (tools, scratch) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (compiler, pid_file) = (tools.path().join("slow cc"), tools.path().join("pid"));
    // Like gcc, it leaves the work to a child.
    let script =
        "#!/bin/sh\n[ \"$1\" = --version ] && exit\nsleep 100 &\necho $! > \"${0%/*}/pid\"\nwait\n";
    std::fs::write(&compiler, script).unwrap();
    std::fs::set_permissions(&compiler, std::fs::Permissions::from_mode(0o755)).unwrap();
    let files = || std::fs::read_dir(scratch.path()).unwrap().count();

    assert!(rerun_as("build").env("TMPDIR", scratch.path()).status().unwrap().success());
    assert_eq!(files(), 0);

    let mut worker = rerun_as("build")
        .env("TMPDIR", scratch.path())
        .env("TERCET_CC", &compiler)
        .spawn()
        .unwrap();
    let read = |path: &Path| std::fs::read_to_string(path).unwrap_or_default();
    eventually("the compiler runs", || read(&pid_file).ends_with('\n'));
    let stat = Path::new("/proc").join(read(&pid_file).trim()).join("stat");
    let is_alive =
        || read(&stat).rsplit_once(") ").is_some_and(|(_, state)| !state.starts_with('Z'));
    assert!(is_alive() && files() == 1);
    worker.kill().unwrap();
    worker.wait().unwrap();
    eventually("nothing is left", || !is_alive() && files() == 0);
}

#[test]
fn a_missing_compiler_is_explained() {
    let compiler = Compiler("no-such-compiler".into());
    let offer = crate::cpu::processor::offer(Language::Portable, compiler.version());
    let reason = offer.compiler.unwrap_err();
    assert!(offer.id == "cpu");
    assert!(reason.contains("no-such-compiler") && reason.contains("TERCET_CC"), "{reason}");
    let failure =
        SharedObject::compile_with(&portable("poke", POKE), |text| compiler.build(text, false))
            .unwrap_err();
    assert_eq!(failure.kind, ErrorKind::Resources, "{failure}");
}

#[test]
fn buffers_keep_no_descriptor() {
    let mut rig = subject().lane();
    let buffers: Vec<_> = (0..200).map(|_| rig.zeros::<u8>(1)).collect();
    let links = std::fs::read_dir("/proc/self/fd").unwrap().flat_map(|fd| fd?.path().read_link());
    // Other tests hold one each while they allocate.
    let open = links.filter(|link| link.to_string_lossy().contains("tercet-buffer")).count();
    assert!(open < buffers.len() / 2, "{open}");
}

#[test]
fn more_than_the_machine_has_free_is_refused() {
    let failure = subject().lane().lane.allocate(subject().offer.memory).unwrap_err();
    assert!(
        failure.kind == ErrorKind::Resources && failure.message.contains("available"),
        "{failure}"
    );
}

#[test]
fn ids_go_past_32_bits() {
    let text =
        "__kernel void last(__global ulong* out) { out[get_global_id(0) & 3] = get_global_id(0); }";
    let image = subject().lane().compile(&portable("last", text));
    let kernel = SharedObject::open(&image).unwrap();
    for first in [(1 << 31) - 3, (1 << 32) - 2] {
        let mut out = [0_u64; 4];
        let (pointer, sizes) = (out.as_mut_ptr(), [[1 << 40, 1, 1], [1; 3], [1 << 40, 1, 1]]);
        let further = [size_of_val(&out), 0, 0];
        let further = further.iter().map(|it| std::ptr::from_ref(it).expose_provenance());
        let args = Vec::from_iter(
            [std::ptr::from_ref(&pointer).expose_provenance()].into_iter().chain(further),
        );
        // SAFETY: the kernel takes one pointer, and writes four `ulong`s there. It has no fault to
        // record.
        unsafe { (kernel.entry)(args.as_ptr(), &sizes, first, first + 4) };
        out.sort_unstable();
        assert_eq!(out, [0, 1, 2, 3].map(|step| first + step));
    }
}

pub(super) fn on_several_cores() -> TestSubject {
    let mut subject = TestSubject::new(&Native, DeviceKind::Cpu);
    subject.cores = vec![0, 1, 2];
    subject
}

#[test]
fn several_cores_give_the_same_results() {
    let subject = on_several_cores();
    conformance::kernels::work_item_functions_in_one_to_three_dimensions(&subject);
    conformance::language::atomics_lose_no_update(&subject);
    conformance::groups::a_function_that_waits_can_be_called_within_an_expression(&subject);
    let mut rig = subject.lane();
    let text = "__kernel void number(__global ulong* out) {
        size_t at = (get_global_id(2) * 101 + get_global_id(1)) * 77 + get_global_id(0);
        out[at] += at + get_local_id(0) + get_group_id(0);
    }";
    let (number, count) = (rig.build("number", text), 77 * 101 * 23);
    let out = rig.upload(&noise::<u64>(1, count));
    rig.lane.reset(out, None).unwrap();
    rig.lane.launch(number, &range(&[77, 101, 23], Some(&[7, 1, 1])), &[output(out, U64)]).unwrap();
    let expected: Vec<_> = (0..count as u64).map(|at| at + at % 7 + at % 77 / 7).collect();
    rig.expect(out, Hashing::AsIs, &expected);

    for count in [1 << 18, (1 << 18) + 1, (3 << 18) + 257] {
        let bits = noise::<u32>(2, count);
        let (original, copy) = (rig.upload(&bits), rig.zeros::<u32>(count));
        rig.lane.reset(copy, Some(original)).unwrap();
        rig.expect(copy, Hashing::AsIs, &bits);
    }
}

/// Border tests, each of which the interior of a row decides, or must leave alone.
const BORDERS: &[&str] = &[
    "r = clamp(x - 2, 0, w - 1) + 1000 * clamp(x + 3, 1, w);",
    "r = min(x + 1, w - 1) + 1000 * max(0, x - 1) + (w > x + 5) + 2 * (x == 0) + 4 * (3 >= x);",
    "if (x < 1 || x >= w - 1) return; r = x != 40 ? 1 : 2;",
    "for (int d = -3; d <= 3; d++) r = r * 3 + (x + d < 0) + 2 * (x - d >= w);",
    "for (int d = -1; d < 2; ++d) { r = r * 3 + (x + d < w); d += d == 0 ? 9 : 0; r += x + d < w; }",
    "r = inside(x - 7, w) + 2 * inside(x + 9, w);",
    "r = inside(x, w) + 2 * inside(x, w - 11) + 4 * inside(w, x);",
    "uint u = x; r = (u - 5 < w) + 2 * ((long)(u - 5) + 5 < w) + 4 * (u > -1) + 8 * (u < w - 3u);",
    "uint far = -4; r = (x + (long)far < w) + 2 * ((char)x < w) + 4 * ((char)(x + 100) > 0);",
    "int m = x; m -= 20; r = (m > 0) + 2 * (x + 2 < get_global_size(0));",
    "int m = x, *p = &m; *p += 50; r = m < w;",
    "w -= 30; r = x < w;",
    "uchar narrow = w + 250; r = (x < narrow) + 2 * (x < (ulong)w) + 4 * (x + 2147483000L < w);",
];

#[test]
fn the_interior_of_a_row_decides_border_tests_rightly() {
    let mut rig = subject().lane();
    for body in BORDERS {
        // The product is the same id, but one whose borders cannot be found.
        let programs = ["get_global_id(0)", "get_global_id(0) * 1"].map(|id| {
            let text = format!(
                "int inside(int at, int size) {{ return at >= 0 && at < size; }}
                __kernel void row(__global int* out, int w) {{
                    int x = {id}, r = 0; {body} out[x] = r + 1;
                }}"
            );
            rig.build("row", &text)
        });
        for width in [i32::MIN + 99, -1, 0, 1, 2, 9, 64, 290, 300, 400, i32::MAX] {
            let run = |rig: &mut Rig, program| {
                let out = rig.zeros::<i32>(300);
                rig.launch(program, 300, &[output(out, I32), scalar(width)]);
                rig.download::<i32>(out, 300)
            };
            let [split, whole] = programs.map(|program| run(&mut rig, program));
            assert_eq!(split, whole, "w = {width}: {body}");
        }
    }
}

#[test]
fn work_items_may_return_before_a_barrier_but_not_wait_at_different_ones() {
    let text = "kernel void k(global int* x, int n, int split) {
        local int tile[8]; int me = get_local_id(0);
        if (me >= n) return;
        tile[me] = me + 1;
        if (me < split) barrier(0); else barrier(0);
        x[me] = tile[7 - me];
    }";
    let mut rig = subject().lane();
    let (kernel, x) = (rig.build("k", text), rig.upload(&[9; 8]));
    let mut run = |split: i32| {
        attempt(
            &mut rig,
            kernel,
            &range(&[8], Some(&[8])),
            &[output(x, I32), scalar(5), scalar(split)],
        )
    };
    assert!(run(2).unwrap_err().message.ends_with("do not all wait at the same `barrier`"));
    run(0).unwrap();
    rig.expect(x, Hashing::AsIs, &[0, 0, 0, 5, 4, 9, 9, 9]);
}

#[test]
fn a_groups_memory_is_limited_to_what_a_threads_stack_holds() {
    let text = "kernel void k(global uint* x, local uint* sized) {
        local uint fixed[1 << 16]; uint own[4096]; size_t i = get_global_id(0);
        own[i % 4096] = fixed[i] = sized[i] = i; barrier(0);
        x[i] = own[i % 4096] + fixed[i ^ 1] + sized[i ^ 2];
    }";
    let mut rig = on_several_cores().lane();
    let image = rig.compile(&portable("k", text));
    let (kernel, limits) = rig.lane.programs().load(&image).unwrap();
    assert_eq!((limits.group_size, limits.local_memory), (64, 256 << 10));
    let (x, count) = (rig.zeros::<u32>(1 << 14), 1 << 14);
    let args = [output(x, U32), Binding::Local(256 << 10)];
    rig.lane.launch(kernel, &range(&[count.into()], Some(&[64])), &args).unwrap();
    rig.expect(x, Hashing::AsIs, &Vec::from_iter((0..count).map(|i: u32| i + (i ^ 1) + (i ^ 2))));
}
