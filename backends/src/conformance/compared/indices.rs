//! Tests the proofs of bounds: no check that they leave out could have failed.
//!
//! A random kernel computes indices. A dry run records the least and the greatest. A real run must
//! then fault exactly if its buffer is too short for those, or if a divisor is zero.

use super::differential::{saved, seeds};
use super::expression::{Maker, Scope};
use crate::Code;
use crate::conformance::TestSubject;
use crate::conformance::bounds::attempt;
use crate::conformance::rig::{output, portable, range, scalar};
use crate::kernel::checks::KernelChecks;
use tercet_core::Element::{I32, U8};

/// `seen` gets the least index, the greatest, and whether a divisor was zero.
const PRELUDE: &str = "
int note(global int* seen, int at) { atomic_min(seen, at); return atomic_max(seen + 1, at); }
#define TOUCH(at) (is_dry ? note(seen, at) : x[at])
#define DIVIDE(by) (is_dry ? atomic_or(seen + 2, (by) == 0) : 100 / (by))
int mirrored(int at, int size) { if (at < 0) return -at; return at >= size ? 2 * size - at : at; }
kernel void k(global uchar* x, global int* seen, int is_dry, int n, int m) {
int i = get_global_id(0), j = get_global_id(1), l = get_local_id(0);
";

struct Writer {
    make: Maker,
    variables: Vec<String>,
}

impl Writer {
    fn leaf(&mut self) -> String {
        match self.make.below(4) {
            0 => self
                .make
                .word("0 1 2 7 16 (-1) (int)get_global_size(0) (int)get_group_id(0)")
                .into(),
            _ => self.make.pick(&self.variables.clone()),
        }
    }

    /// Only small constants multiply, so that nothing overflows.
    fn number(&mut self, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf() };
        let (a, b) = (self.number(depth), self.number(depth));
        match self.make.below(16) {
            0..4 => format!("({a} {} {b})", self.make.word("+ + -")),
            4 => format!("({a} * {})", self.make.word("2 3 -1")),
            5 => format!("({a} {} {})", self.make.word("/ % >> &"), self.make.word("2 3 7")),
            6 => format!("({a} {} {b})", self.make.word("& | ^")),
            7 => format!("{}({a}, {b})", self.make.word("min max mirrored")),
            8 => format!("clamp({a}, 0, {b})"),
            9 => format!("(int)({})({a} * 5)", self.make.word("char uchar ushort bool")),
            10 => format!("({} ? {a} : {b})", self.test(depth)),
            11 => format!("(int)abs({a})"),
            12 => format!("(int)((uint){a} % 11u)"),
            _ => a,
        }
    }

    fn test(&mut self, depth: u32) -> String {
        let (a, b) = (self.number(depth), self.leaf());
        match (self.make.below(6), depth.checked_sub(1)) {
            (0, Some(depth)) => {
                format!("({} {} {})", self.test(depth), self.make.word("&& ||"), self.test(depth))
            }
            (1, Some(depth)) => format!("!{}", self.test(depth)),
            (2, _) => format!("(({}){a} < {b})", self.make.word("uint size_t char")),
            _ => format!("({a} {} {b})", self.make.word("< < <= > >= == !=")),
        }
    }

    fn block(&mut self, depth: u32, jumps: &'static str) -> String {
        let known = self.variables.len();
        let statements: Vec<_> =
            (0..2 + self.make.below(2)).map(|_| self.statement(depth, jumps)).collect();
        self.variables.truncate(known);
        format!("{{\n{}\n}}", statements.join("\n"))
    }

    fn statement(&mut self, depth: u32, jumps: &'static str) -> String {
        let new = format!("v{}", self.variables.len());
        match (self.make.below(12), depth.checked_sub(1)) {
            (0 | 1, Some(depth)) => {
                format!(
                    "if ({}) {} else {}",
                    self.test(1),
                    self.block(depth, jumps),
                    self.block(0, jumps)
                )
            }
            (2 | 3, Some(depth)) => {
                let (first, last) = (self.leaf(), self.number(1));
                let (test, step) =
                    self.make.pick(&[("<", "++"), ("<=", " += 3"), (">", "--"), (">=", " -= 2")]);
                self.variables.push(new.clone());
                let body = self.block(depth, "return break continue");
                self.variables.pop();
                format!(
                    "for (int {new} = {first}, turns = 0; {new} {test} {last} && turns++ < 9; {new}{step}) {body}"
                )
            }
            (4 | 5, _) => format!("if ({}) {};", self.test(1), self.make.word(jumps)),
            (6 | 7, _) => {
                let value = self.number(2);
                self.variables.push(new.clone());
                format!("int {new} = {value};")
            }
            (8, _) => {
                let (variable, value) = (self.make.pick(&self.variables.clone()), self.leaf());
                format!(
                    "if ({}) {variable}{};",
                    self.test(0),
                    self.make.pick(&["++", " -= 2", &format!(" = {value}")])
                )
            }
            (9, _) if self.make.below(3) == 0 => format!("DIVIDE({});", self.number(1)),
            _ => format!("TOUCH({});", self.number(1)),
        }
    }
}

fn kernel(seed: u32) -> Code {
    let dice = blake3::Hasher::new().update(b"indices").update(&seed.to_le_bytes()).finalize_xof();
    let make = Maker {
        dice,
        is_plain: false,
        has_floats: false,
        scope: Scope::default(),
        helpers: Vec::new(),
    };
    let mut writer = Writer { make, variables: ["i", "j", "l", "n", "m"].map(Into::into).into() };
    let text = format!("{PRELUDE}{}\n}}", writer.block(2, "return"));
    Code { origin: format!("tercet-indices-{seed}.cl"), ..portable("k", &text) }
}

/// Each seed of the differential test stands for this many of these smaller kernels.
pub(super) fn compare(subject: &TestSubject, kernels_per_seed: u32) {
    let (mut rig, mut proved, mut faults) = (subject.lane(), 0, 0);
    for code in (seeds().start * kernels_per_seed..seeds().end * kernels_per_seed).map(kernel) {
        let image = rig.compile(&code);
        let (program, mut checks) =
            (rig.lane.programs().load(&image).unwrap().0, KernelChecks::of(&image));
        for (width, n, m) in
            [(8, 8, 3), (16, 5, 20), (4, 0, 1), (12, 40, -2), (4, 1, 0), (32, 17, 16)]
        {
            let (range, seen) = (range(&[width, 3], Some(&[4, 1])), rig.upload(&[0, -1, 0]));
            let args = |x, is_dry: i32| {
                [output(x, U8), output(seen, I32), scalar(is_dry), scalar(n), scalar(m)]
            };
            let unused = rig.zeros::<u8>(0);
            assert_eq!(
                attempt(&mut rig, program, &range, &args(unused, 1)),
                Ok(()),
                "{}",
                saved(&code)
            );
            let [least, greatest, divides_by_zero] = rig.download::<[i32; 3]>(seen, 1)[0];
            for len in [greatest.max(0), greatest + 1, greatest + 1000] {
                let x = rig.zeros::<u8>(len as usize);
                let is_wrong = least < 0 || greatest >= len || divides_by_zero == 1;
                let len_of = |memory| Ok(if memory == x { len as u64 } else { 12 });
                let plan = checks.as_mut().map(|it| it.plan(&range, &args(x, 0), len_of).unwrap());
                proved += u32::from(plan.is_some_and(|plan| plan.is_proved));
                faults += u32::from(is_wrong);
                let outcome = attempt(&mut rig, program, &range, &args(x, 0));
                assert_eq!(
                    outcome.is_err(),
                    is_wrong,
                    "{width}, {n}, {m}, {len}; {}",
                    saved(&code)
                );
                rig.lane.free(x);
            }
            [seen, unused].into_iter().for_each(|memory| rig.lane.free(memory));
        }
        rig.lane.programs().unload(program);
    }
    println!("{proved} launches were proved, and {faults} faulted");
    assert!(proved > 0 && faults > 0);
}
