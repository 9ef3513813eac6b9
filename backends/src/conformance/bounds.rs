//! A portable kernel's checks: each mistake is a `kernel_fault` that says where it is.

use super::rig::{Rig, TestSubject, output, range, scalar};
use crate::lane::{Binding, FIRST_PADDING, Hashing, Inspection, Program};
use tercet_core::Element::I32;
use tercet_core::Failure;
use tercet_policies::ErrorKind;

/// Each line makes one mistake. Work-item 5 of 8 makes that of the line `which`.
pub(crate) const MISTAKES: &str =
    "typedef struct { int items[3], after; } Row; constant int TABLE[2] = {1, 2};
int fetch(global const int* from, long at) { return from[at]; }
kernel void k(global int* y, global const int* x, local int* sized, int which, int far) {
  local int tile[4][2]; int own[3] = {0}; Row row = {{0}}; int* into = row.items; int4 v = 0;
  if (get_global_id(0) == 5) switch (which) {
    case 6: y[8] = 1; break;
    case 7: y[0] = x[-far]; break;
    case 8: y[0] = fetch(x + 2, (long)far << 60); break;
    case 9: own[far] = 1; break;
    case 10: tile[1][far - 2] = 1; break;
    case 11: sized[far] = 1; break;
    case 12: y[0] = TABLE[far]; break;
    case 13: into[far - 1] = 1; break;
    case 14: y[0] = v[far]; break;
    case 15: vstore4(v, 1, y + 1); break;
    case 16: atomic_inc(y + 2 * far); break;
    case 17: y[0] = ((global const Row*)(global const void*)x)[far - 3].after; break;
    case 18: y[0] = 7 % (far - 4); break;
    case 19: y[0] /= x[0]; break;
    case 20: for (global const int* p = x; *p != 99; p++) y[0]++; break;
    case 21: y[x[5]] = 1; break;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  y[get_global_id(0)] += own[0] + tile[0][0] + row.after;
}";

/// The line that is run, what the fault says, and the operand that it names.
const FAULTS: [(i32, &str, Option<u32>); 16] = [
    (6, "6: index 8 is outside `y`, which has 8 items", Some(0)),
    (7, "7: index -4 is outside `x`, which has 6 items", Some(1)),
    (8, "2: index 4611686018427387906 is outside `x`, which has 6 items", Some(1)),
    (9, "9: index 4 is outside `own`, which has 3 items", None),
    (10, "10: index 2 is outside a row of `tile`, which has 2 items", None),
    (11, "11: index 4 is outside `sized`, which has 4 items", None),
    (12, "12: index 4 is outside `TABLE`, which has 2 items", None),
    (13, "13: index 3 is outside `items`, which has 3 items", None),
    (14, "14: index 4 is outside a vector, which has 4 items", None),
    (15, "15: index 8 is outside `y`, which has 8 items", Some(0)),
    (16, "16: index 8 is outside `y`, which has 8 items", Some(0)),
    (17, "17: index 1 is outside `x`, which has 1 item", Some(1)),
    (18, "18: an integer is divided by zero", None),
    (19, "19: an integer is divided by zero", None),
    (20, "20: index 6 is outside `x`, which has 6 items", Some(1)),
    (21, "21: index 1000000 is outside `y`, which has 8 items", Some(0)),
];

/// Launches and waits. A lane may report a fault from either call.
pub(crate) fn attempt(
    rig: &mut Rig,
    program: Program,
    range: &tercet_core::Range,
    args: &[Binding<'_>],
) -> Result<(), Failure> {
    let buffer = |arg: &Binding<'_>| {
        if let Binding::Buffer { memory, .. } = *arg { Some(memory) } else { None }
    };
    let mut all: Vec<_> =
        args.iter().filter_map(buffer).map(|it| Inspection::new(it, Hashing::Skip)).collect();
    let outcome = rig.lane.launch(program, range, args).and_then(|()| rig.lane.inspect(&mut all));
    rig.lane.inspect(&mut all).unwrap();
    let is_fatal = outcome.as_ref().is_err_and(|failure| failure.fatal);
    assert!(is_fatal || all.iter().all(|inspection| inspection.guard_intact));
    outcome.inspect_err(|failure| assert_eq!(failure.kind, ErrorKind::KernelFault, "{failure}"))
}

pub fn each_mistake_is_named_with_its_line_object_and_index(subject: &TestSubject) {
    let mut rig = subject.lane();
    let kernel = rig.build("k", MISTAKES);
    let (y, memory) = (rig.zeros::<i32>(8), rig.upload(&[0, 1, 2, 3, 4, 1_000_000]));
    let x = Binding::Buffer {
        memory,
        element: I32,
        writable: false,
        operand: 1,
        padding: FIRST_PADDING,
    };
    let mut run = |which: i32| {
        let args = [output(y, I32), x, Binding::Local(16), scalar(which), scalar(4)];
        attempt(&mut rig, kernel, &range(&[8], Some(&[8])), &args)
    };
    for (line, says, operand) in FAULTS {
        let failure = run(line).expect_err(says);
        assert_eq!((failure.message, failure.operand), (format!("suite/case.cl:{says}"), operand));
        assert_eq!(run(0), Ok(()), "after line {line}");
    }
}

pub fn a_launch_is_proved_anew_when_its_sizes_change(subject: &TestSubject) {
    let mut rig = subject.lane();
    let text =
        "kernel void k(global int* y, int n) { int i = get_global_id(0); if (i < n) y[i] = i; }";
    let kernel = rig.build("k", text);
    for (items, n, len) in [
        (64, 50, 50),
        (64, 51, 50),
        (64, 51, 51),
        (32, 99, 32),
        (64, 99, 32),
        (64, 0, 0),
        (64, 1, 0),
    ] {
        let y = rig.zeros::<i32>(len);
        let outcome =
            attempt(&mut rig, kernel, &range(&[items], Some(&[32])), &[output(y, I32), scalar(n)]);
        assert_eq!(outcome.is_ok(), n.min(items as i32) <= len as i32, "{items}, {n}, {len}");
    }
}

pub fn the_first_launch_that_faults_is_the_one_reported(subject: &TestSubject) {
    let mut rig = subject.lane();
    let [first, second] = ["a", "b"].map(|name| {
        rig.build("k", &format!("kernel void k(global int* {name}) {{ {name}[{name}[0]] = 0; }}"))
    });
    let (good, bad, one) = (rig.upload(&[0]), rig.upload(&[7, 0]), range(&[1], None));
    let named = |memory, operand| Binding::Buffer {
        memory,
        element: I32,
        writable: true,
        operand,
        padding: FIRST_PADDING,
    };
    let launches = [
        (first, named(good, 0)),
        (second, named(good, 0)),
        (second, named(bad, 1)),
        (first, named(bad, 2)),
    ];
    let queued =
        launches.iter().try_for_each(|(kernel, arg)| rig.lane.launch(*kernel, &one, &[*arg]));
    let failure = queued.and_then(|()| rig.lane.inspect(&mut [])).unwrap_err();
    assert!(
        failure.message.contains("index 7 is outside `b`") && failure.operand == Some(1),
        "{failure}"
    );
}
