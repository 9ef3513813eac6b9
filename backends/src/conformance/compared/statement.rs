//! Makes random kernels that have no undefined behaviour.

use super::expression::{INTEGERS, Maker, NUMBERS, Scope, Value, is_float, name};
use super::vector::Vector;
use crate::Code;
use crate::conformance::rig::portable;
use tercet_core::Element::{self, *};

/// The sizes of the range and of a work-group. Rows are long enough to have an interior.
pub(super) const GLOBAL: [u64; 3] = [96, 4, 2];
pub(super) const LOCAL: [u64; 3] = [16, 2, 1];
pub(super) const ITEMS: usize = (GLOBAL[0] * GLOBAL[1] * GLOBAL[2]) as usize;
pub(super) const GROUP: usize = (LOCAL[0] * LOCAL[1] * LOCAL[2]) as usize;

/// Each counter is changed by one of these alone, so the order of work-items does not matter.
const ATOMICS: [&str; 7] = ["add", "sub", "min", "max", "or", "xor", "and"];
pub(super) const COUNTERS: usize = ATOMICS.len();

const PRELUDE: &str = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define RECORD(number, bits) records[number * ITEMS + item] = records[number * ITEMS + item] * 31 + (bits)
__constant short SHORTS[4] = {-32768, 3, 'z', 1 << 9};
__constant float FLOATS[] = {0.1f, -0.0f, 1.0f / 3, 7};
float tidy_float(float x) { return x != x ? 1.5f : x; }
double tidy_double(double x) { return x != x ? 1.5 : x; }
void nudge(int* position) { *position -= 2; }
";

pub(super) struct Generated {
    pub code: Code,
    /// How many values each work-item records.
    pub records: usize,
    pub uses_groups: bool,
    pub is_plain: bool,
}

struct Writer {
    make: Maker,
    text: String,
    names: usize,
    records: usize,
    fields: Vec<Element>,
    /// The helper's result type, or `None` in the kernel.
    result: Option<Element>,
    may_return: bool,
    in_loop: bool,
}

fn bits(value: &Value) -> String {
    match value.number {
        F32 => format!("as_uint({})", value.tidy().text),
        F64 => format!("as_ulong({})", value.tidy().text),
        _ => format!("(ulong)({})", value.text),
    }
}

impl Writer {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend([line.as_ref(), "\n"]);
    }

    fn fresh(&mut self, number: Element) -> Value {
        self.names += 1;
        Value::new(format!("v{}", self.names), number)
    }

    fn declare(&mut self, number: Element, value: &str) -> Value {
        let variable = self.fresh(number);
        self.line(format!("{} {} = {value};", name(number), variable.text));
        variable
    }

    /// Makes `value` show in the outputs.
    fn record(&mut self, value: &Value) {
        if self.result.is_some() {
            return self.line(format!("trace = trace * 31 + {};", bits(value)));
        }
        self.line(format!("RECORD({}, {});", self.records, bits(value)));
        self.records += 1;
    }

    fn values(&mut self, numbers: &[Element]) -> String {
        let values = numbers.iter().map(|&number| self.make.of(number, 1).text);
        values.collect::<Vec<_>>().join(", ")
    }

    fn declaration(&mut self) {
        let number = self.make.number(&NUMBERS);
        match self.make.below(6) {
            0 => {
                let (array, values) = (self.fresh(number), self.values(&[number; 3]));
                self.line(format!("{} {}[4] = {{{values}}};", name(number), array.text));
                self.make.scope.arrays.push(array);
            }
            1 => {
                let (record, values) = (self.fresh(number).text, self.values(&self.fields.clone()));
                self.line(format!(
                    "Record {record}_a = {{{values}}}, {record} = turned({record}_a);"
                ));
                self.line(format!("Record* {record}_p = &{record};"));
                for (at, &field) in self.fields.iter().enumerate() {
                    let text = format!("{record}{}f{at}", self.make.word(". _p->"));
                    self.make.scope.variables.push(Value::new(text, field));
                }
            }
            2 => {
                // A `long` may hold what a `uint` wrapped to, which is no longer near as an `int`.
                let (number, value) =
                    (self.make.pick(&[I32, I32, U32, I16, U8]), self.make.position());
                let position = self.declare(number, &value.text);
                self.make.scope.positions.push(position);
            }
            _ => {
                let value = self.make.assignable(number, 3);
                let variable = self.declare(number, &value);
                self.make.scope.variables.push(variable);
            }
        }
    }

    fn assignment(&mut self) {
        let make = &mut self.make;
        let target = match make.below(4) {
            0 if !make.scope.arrays.is_empty() => {
                let array = make.pick(&make.scope.arrays.clone());
                make.item(&array, 1)
            }
            _ => make.pick(&make.scope.variables.clone()),
        };
        let (operator, value) = match (make.below(3), target.number) {
            (0, number) | (_, number @ Bool) => ("=", make.assignable(number, 3)),
            (_, F32 | F64) => (make.word("+= -= *= /="), make.any(2).text),
            (1, U32 | U64) => (make.word("+= -= *="), make.of(target.number, 2).text),
            (1, I32 | I64) => (make.word("/= %="), make.divisor(2).text),
            (1, _) if make.below(2) == 0 => (make.word("++ --"), String::new()),
            (1, _) => (make.word("+= -= *="), make.of(I8, 2).text),
            _ => (make.pick(&["&=", "|=", "^=", "<<=", ">>="]), make.integer(2).text),
        };
        self.line(format!("{} {operator} {value};", target.text));
    }

    /// Declares a vector or assigns to components of one, and records a few of them.
    fn vector_statement(&mut self) {
        let (variable, ty) = if self.make.scope.vectors.is_empty() || self.make.below(2) == 0 {
            let ty = self.make.vector_type();
            let (variable, value) = (self.fresh(ty.element).text, self.make.vector(ty, 2));
            self.line(format!("{ty} {variable} = {value};"));
            self.make.scope.vectors.push((variable.clone(), ty));
            (variable, ty)
        } else {
            let (variable, ty) = self.make.pick(&self.make.scope.vectors.clone());
            let part = Vector { width: self.make.pick(&[2, ty.width]), ..ty };
            let operator =
                self.make.word(if is_float(ty.element) { "= += *=" } else { "= ^= >>=" });
            let (target, value) = (self.make.swizzle(ty, part.width), self.make.vector(part, 2));
            self.line(format!("{variable}{target} {operator} {value};"));
            (variable, ty)
        };
        for _ in 0..3 {
            let component = variable.clone() + &self.make.swizzle(ty, 1);
            self.record(&Value::new(component, ty.element));
        }
    }

    /// Changes a position, after which the border tests on it can no longer be decided.
    fn movement(&mut self) {
        let position = self.make.pick(&self.make.scope.positions.clone());
        match self.make.below(3) {
            _ if !position.text.starts_with('v') => {}
            0 if position.number == I32 => self.line(format!("nudge(&{});", position.text)),
            1 => self.line(format!("{}++;", position.text)),
            _ => self.line(format!("{} -= 3;", position.text)),
        }
    }

    fn block(&mut self, head: &str, depth: u32, in_loop: bool, tail: &str) {
        let (outer, was_in_loop) = (self.make.scope.clone(), self.in_loop);
        self.in_loop |= in_loop;
        self.line(format!("{head} {{"));
        (0..=self.make.below(3)).for_each(|_| self.statement(depth));
        self.line(format!("}} {tail}"));
        (self.make.scope, self.in_loop) = (outer, was_in_loop);
    }

    fn repetition(&mut self, depth: u32) {
        let number = self.make.pick(&[I32, I32, I8, I16]);
        let (counter, first, turns) = (self.fresh(number), self.make.below(3), self.make.below(4));
        let (c, start) = (&counter.text, format!("{} {} = -{first}", name(number), counter.text));
        let test = self.make.condition(1).text;
        let (head, tail) = match self.make.below(5) {
            0 => (format!("{start}; while ({c}++ < {turns} && ({test}))"), String::new()),
            1 => (format!("{start}; do"), format!("while (++{c} < {turns});")),
            2 => (format!("for ({start}; {c} > -4; {c} -= 2)"), String::new()),
            3 => (format!("#pragma unroll\nfor ({start}; {c} <= {turns}; ++{c})"), String::new()),
            _ => (format!("for ({start}; {c} < {turns}; {c}++)"), String::new()),
        };
        self.make.scope.counters.push(counter);
        self.block(&head, depth, true, &tail);
        self.make.scope.counters.pop();
    }

    fn switch(&mut self, depth: u32) {
        let value = self.make.integer(2).with("&", &Value::new("7", I32));
        self.line(format!("switch ({}) {{", value.text));
        for label in ["case 1:", "case 2: case 5:", "default:", "case 0:"] {
            let tail = self.make.pick(&["break;", "break;", ""]);
            self.block(label, depth, false, tail);
        }
        self.line("}");
    }

    fn jump(&mut self) {
        let jump = match self.result {
            _ if self.in_loop => self.make.word("break continue").into(),
            Some(result) => format!("return {}", self.make.assignable(result, 2)),
            None if self.may_return => "return".into(),
            None => return,
        };
        let rare = self.make.condition(1).with("&&", &self.make.condition(1));
        self.line(format!("if ({}) {jump};", rare.text));
    }

    fn atomic(&mut self, counters: &str) {
        let (at, value) = (self.make.below(COUNTERS), self.make.of(U32, 2));
        self.line(format!("atomic_{}({counters} + {at}, {});", ATOMICS[at], value.text));
    }

    fn statement(&mut self, depth: u32) {
        match (self.make.below(20), depth.checked_sub(1)) {
            (0 | 1, Some(depth)) => {
                let test = self.make.condition(2).text;
                self.block(&format!("if ({test})"), depth, false, "");
                if self.make.below(2) == 0 {
                    self.block("else", depth, false, "");
                }
            }
            (2 | 3, Some(depth)) => self.repetition(depth),
            (4, Some(_)) => self.switch(0),
            (5, _) => self.jump(),
            (6, _) => self.movement(),
            (7, _) if self.result.is_none() => self.atomic("counters"),
            (8..11, _) => self.declaration(),
            (11..14, _) => self.assignment(),
            (14 | 15, _) => self.vector_statement(),
            _ => {
                let value = self.make.any(3);
                self.record(&value);
            }
        }
    }

    /// The members of a work-group pass values round, and count together.
    fn exchange(&mut self, tile: Element) {
        let (a, b, turn) = (self.make.of(tile, 2), self.make.of(U64, 2), self.make.below(GROUP));
        self.line(format!("tile[member] = {}; sized[member] = {};", a.text, b.text));
        self.atomic("tallies");
        self.line("barrier(CLK_LOCAL_MEM_FENCE);");
        let reads = [
            (tile, format!("tile[(member + {turn}) % {GROUP}]")),
            (U64, format!("sized[member ^ {turn}]")),
            (U32, format!("tallies[member % {COUNTERS}]")),
        ];
        for (number, read) in reads {
            let variable = self.declare(number, &read);
            self.make.scope.variables.push(variable);
        }
        self.line("barrier(CLK_LOCAL_MEM_FENCE);");
    }

    fn helper(&mut self) {
        let [result, a, b] = [(); 3].map(|()| self.make.number(&NUMBERS));
        let (helper, position) = (self.fresh(result).text, self.fresh(I32));
        let params = format!("int {}, int width, {} a, {} b", position.text, name(a), name(b));
        self.line(format!("{} {helper}({params}) {{ ulong trace = 0;", name(result)));
        self.result = Some(result);
        self.make.scope = Scope {
            variables: vec![Value::new("a", a), Value::new("b", b)],
            positions: vec![position],
            limits: vec![Value::new("width", I32)],
            ..Scope::default()
        };
        (0..3).for_each(|_| self.statement(1));
        let value = self.make.assignable(result, 2);
        self.line(format!("if (trace % 3) return {value};\nreturn trace >> 2;\n}}"));
        self.make.helpers.push((helper, result, vec![a, b]));
    }

    fn kernel(&mut self, uses_groups: bool) {
        let sized = if uses_groups { ", __local ulong* sized" } else { "" };
        let float = if self.make.has_floats { "float" } else { "void" };
        self.line(format!(
            "__kernel void generated(__global const ulong* bits, __global const {float}* floats,
    __global ulong* records, __global uint* counters, int width, uint count{sized}) {{
const int x = get_global_id(0), item = x + get_global_size(0) * (get_global_id(1) + get_global_size(1) * get_global_id(2));"
        ));
        let size = Value::new("get_global_size(0)", U64);
        self.make.scope = Scope {
            positions: vec![Value::new("x", I32), Value::new("get_global_id(0)", U64)],
            limits: vec![Value::new("width", I32), Value::new("count", U32), size],
            ..Scope::default()
        };
        (self.result, self.may_return) = (None, false);
        for (at, number) in NUMBERS.into_iter().enumerate() {
            let number = if self.make.has_floats { number } else { self.make.number(&[number]) };
            let source = if is_float(number) { "floats" } else { "bits" };
            let variable = self.declare(number, &format!("{source}[item + {}]", at * ITEMS / 4));
            self.make.scope.variables.push(variable);
        }
        let tile = self.make.number(&[INTEGERS.as_slice(), &[F32, F64]].concat());
        if uses_groups {
            self.line(format!(
                "__local {} tile[{GROUP}]; __local uint tallies[{COUNTERS}];
int member = get_local_id(0) + get_local_size(0) * get_local_id(1);
if (member < {COUNTERS}) tallies[member] = 0x55aa;
barrier(CLK_LOCAL_MEM_FENCE);",
                name(tile)
            ));
        }
        // The one driver that lacks floats, rusticl 22.3, takes minutes over a long kernel.
        for step in 0..if self.make.has_floats { 14 } else { 4 } {
            self.may_return = !uses_groups && step > 9;
            self.statement(2);
            if uses_groups && step % 7 == 3 {
                // The second is in a loop, so that values are carried round it.
                let outer = self.make.scope.clone();
                self.line(if step > 7 {
                    "for (int turn = 0; turn < (count & 3); turn++) {"
                } else {
                    ""
                });
                self.exchange(tile);
                if step > 7 {
                    (0..3).for_each(|_| self.statement(1));
                    self.line("}");
                    self.make.scope = outer;
                }
            }
        }
        self.make.scope.variables.clone().iter().for_each(|variable| self.record(variable));
        self.line("}");
    }
}

pub(super) fn kernel(seed: u32, has_floats: bool) -> Generated {
    let (is_plain, uses_groups) = (seed % 2 == 1, seed % 8 >= 6);
    let dice = blake3::Hasher::new().update(b"kernel").update(&seed.to_le_bytes()).finalize_xof();
    let mut make =
        Maker { dice, is_plain, has_floats, scope: Scope::default(), helpers: Vec::new() };
    let mut fields: Vec<_> = (0..3).map(|_| make.number(&NUMBERS[..11])).collect();
    // rusticl, which takes the kernels without floats, copies only structs of such sizes.
    let more = if has_floats { "" } else { ", f3" };
    if !has_floats {
        fields = vec![fields[0]; 3];
    }
    let [a, b, c] = [0, 1, 2].map(|at| name(fields[at]));
    let is_kept =
        |line: &&str| has_floats || !["float", "double"].iter().any(|it| line.contains(it));
    let prelude: String = PRELUDE.split_inclusive('\n').filter(is_kept).collect();
    let text = format!(
        "#define ITEMS {ITEMS}\n{prelude}typedef struct {{ {a} f0; {b} f1; {c} f2{more}; }} Record;
Record turned(Record record) {{ record.f1 = record.f0 > record.f2; return record; }}\n"
    );
    let mut writer = Writer {
        make,
        text,
        names: 0,
        records: 0,
        fields,
        result: None,
        may_return: false,
        in_loop: false,
    };
    (0..2).for_each(|_| writer.helper());
    writer.kernel(uses_groups);
    let origin = format!("tercet-generated-{seed}.cl");
    let code = Code { origin, ..portable("generated", &writer.text) };
    Generated { code, records: writer.records, uses_groups, is_plain }
}
