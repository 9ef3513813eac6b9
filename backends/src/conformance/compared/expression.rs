//! Makes random expressions that have no side effect and no undefined behaviour.

use super::vector::Vector;
use tercet_core::Element::{self, *};

pub(super) const INTEGERS: [Element; 8] = [I8, U8, I16, U16, I32, U32, I64, U64];
pub(super) const NUMBERS: [Element; 12] =
    [I8, U8, I16, U16, I32, U32, I64, U64, F32, F32, F64, Bool];

/// Built-ins by their number of arguments. OpenCL leaves a choice in those after the `|`.
const ON_INTEGERS: [&str; 3] = [
    "abs popcount clz | ctz",
    "min max abs_diff add_sat sub_sat hadd rhadd rotate mul_hi |",
    "bitselect | mad_hi clamp select",
];
const ON_FLOATS: [&str; 3] = [
    "sqrt fabs floor ceil trunc rint round | sign",
    "copysign | fmod step fdim fmin fmax min max",
    "fma | mad mix clamp select",
];
const MATHS: [&str; 2] = [
    "exp exp2 exp10 log log2 log1p sin cos tan tanh rsqrt asin atan cbrt erf sinh",
    "pow atan2 hypot",
];
const FLOAT_TESTS: [&str; 2] = [
    "isnan isinf isfinite isnormal signbit",
    "isequal isnotequal isless islessequal isgreater isgreaterequal islessgreater isunordered",
];
const WORK_ITEM: &str =
    "get_global_id get_global_size get_local_id get_local_size get_group_id get_num_groups";

/// Binary operators, the loosest first.
const OPERATORS: [&str; 10] =
    ["||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %"];
const TIGHTEST: usize = OPERATORS.len();

pub(super) fn name(number: Element) -> &'static str {
    let names = "char uchar short ushort int uint long ulong float float double bool";
    names.split(' ').zip(NUMBERS).find(|(_, own)| *own == number).unwrap().0
}

pub(super) fn is_float(number: Element) -> bool {
    matches!(number, F32 | F64)
}

fn unsigned(size: u32) -> Element {
    INTEGERS[size.ilog2() as usize * 2 + 1]
}

/// The type that C computes in.
fn common(a: Element, b: Element) -> Element {
    [F64, F32, U64, I64, U32].into_iter().find(|wide| [a, b].contains(wide)).unwrap_or(I32)
}

#[derive(Clone)]
pub(super) struct Value {
    pub text: String,
    pub number: Element,
    /// The place in [`OPERATORS`] of its outermost operator.
    level: usize,
}

impl Value {
    pub fn new(text: impl Into<String>, number: Element) -> Self {
        Self { text: text.into(), number, level: TIGHTEST }
    }

    /// Only the parentheses that are needed, so that precedence is tested too.
    fn at_least(&self, level: usize) -> String {
        if self.level < level { format!("({})", self.text) } else { self.text.clone() }
    }

    pub fn with(&self, operator: &str, right: &Self) -> Self {
        let level = OPERATORS.iter().position(|all| all.split(' ').any(|one| one == operator));
        let level = level.unwrap();
        let number = match level {
            0 | 1 | 5 | 6 => I32,
            7 => common(self.number, I32),
            _ => common(self.number, right.number),
        };
        let text = format!("{} {operator} {}", self.at_least(level), right.at_least(level + 1));
        Self { text, number, level }
    }

    /// The same number, unless it is a NaN, whose bits are undefined.
    pub fn tidy(&self) -> Self {
        Self::new(format!("tidy_{}({})", name(self.number), self.text), self.number)
    }
}

fn constant(value: i32) -> Value {
    Value::new(format!("({value})"), I32)
}

/// A function that may be called: its name, result, and parameters after a position and a limit.
pub(super) type Helper = (String, Element, Vec<Element>);

/// What an expression may use.
#[derive(Clone, Default)]
pub(super) struct Scope {
    /// Variables and fields, which may be assigned any value.
    pub variables: Vec<Value>,
    /// Arrays of four, which may be assigned any value.
    pub arrays: Vec<Value>,
    /// Vectors, which may be assigned any value.
    pub vectors: Vec<(String, Vector)>,
    /// Small loop counters.
    pub counters: Vec<Value>,
    /// Integers near the first global id.
    pub positions: Vec<Value>,
    /// Integers that a small offset cannot overflow.
    pub limits: Vec<Value>,
}

pub(super) struct Maker {
    pub dice: blake3::OutputReader,
    /// It keeps to what OpenCL alone defines to the bit.
    pub is_plain: bool,
    pub has_floats: bool,
    pub scope: Scope,
    pub helpers: Vec<Helper>,
}

impl Maker {
    pub fn below(&mut self, bound: usize) -> usize {
        let mut bytes = [0; 4];
        self.dice.fill(&mut bytes);
        u32::from_le_bytes(bytes) as usize % bound
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// One of `choices`, or an integer in place of a float that the kernel may not have.
    pub fn number(&mut self, choices: &[Element]) -> Element {
        let number = self.pick(choices);
        if is_float(number) && !self.has_floats { self.pick(&INTEGERS) } else { number }
    }

    pub fn word(&mut self, words: &'static str) -> &'static str {
        let allowed = words.split_once(" |").filter(|_| self.is_plain).map_or(words, |cut| cut.0);
        self.pick(&allowed.split(' ').filter(|word| *word != "|").collect::<Vec<_>>())
    }

    pub fn cast(&mut self, value: &Value, to: Element) -> Value {
        let needs_saturation = is_float(value.number) && INTEGERS.contains(&to) && self.is_plain;
        match to {
            _ if value.number == to => value.clone(),
            _ if needs_saturation => {
                Value::new(format!("convert_{}_sat({})", name(to), value.text), to)
            }
            _ => Value::new(format!("({}){}", name(to), value.at_least(TIGHTEST)), to),
        }
    }

    pub fn of(&mut self, number: Element, depth: u32) -> Value {
        let value = self.any(depth);
        self.cast(&value, number)
    }

    /// Text that an assignment or a call converts to `number`.
    pub fn assignable(&mut self, number: Element, depth: u32) -> String {
        let value = self.any(depth);
        if self.is_plain && is_float(value.number) { self.cast(&value, number) } else { value }.text
    }

    pub fn integer(&mut self, depth: u32) -> Value {
        let (value, number) = (self.any(depth), self.pick(&INTEGERS));
        if is_float(value.number) { self.cast(&value, number) } else { value }
    }

    pub fn condition(&mut self, depth: u32) -> Value {
        match self.below(4) {
            0 => self.position().with(self.word("< > <= >= == !="), &self.limit()),
            1 => self.limit().with(self.word("< > <= >= == !="), &self.position()),
            2 => self.integer(depth).with("&", &constant(1 << self.below(3))),
            _ => self.any(depth).with(self.word("< > <= >= == !="), &self.any(depth)),
        }
    }

    /// An item of an array of four.
    pub fn item(&mut self, array: &Value, depth: u32) -> Value {
        let index = self.integer(depth).with("&", &constant(3));
        let text = match self.below(3) {
            0 => format!("(*({} + ({})))", array.text, index.text),
            _ => format!("{}[{}]", array.text, index.text),
        };
        Value::new(text, array.number)
    }

    fn offset(&mut self, base: &Value) -> Value {
        let mut offsets = self.scope.counters.clone();
        offsets.extend([-2, 1, 3, 40].map(constant).into_iter().chain([Value::new("2u", U32)]));
        // An unsigned offset would make a huge number of a negative one.
        offsets.retain(|offset| offset.number != U32 || common(base.number, U32) == base.number);
        match self.below(3) {
            0 => base.clone(),
            _ => base.with(self.word("+ -"), &self.pick(&offsets)),
        }
    }

    pub fn position(&mut self) -> Value {
        let base = self.pick(&self.scope.positions.clone());
        self.offset(&base)
    }

    pub fn limit(&mut self) -> Value {
        let mut bases = self.scope.limits.clone();
        bases.push(constant(self.pick(&[-1, 0, 1, 5, 32, 33, 90, 96])));
        let base = self.pick(&bases);
        self.offset(&base)
    }

    /// `min`, `max` or `clamp` at a border.
    fn bounded(&mut self) -> Value {
        let (number, function) = (self.pick(&[I32, I32, U32, I64]), self.word("min max | clamp"));
        let mut args = vec![self.position(), self.limit()];
        args.rotate_left(self.below(4) / 3);
        args.extend((function == "clamp").then(|| self.limit()));
        let args: Vec<_> = args.iter().map(|arg| self.cast(arg, number).text).collect();
        Value::new(format!("{function}({})", args.join(", ")), number)
    }

    pub fn literal(&mut self, number: Element) -> Value {
        let words = match number {
            F32 => "0.0f 1.0f 0.1f 2.5f 1e-40f 3e38f 0x1.8p3f 16777216.0f FLT_EPSILON M_PI_F",
            F64 => "0.0 0.1 0.5 1e300 4e-320 4294967296.0 M_SQRT2",
            U32 => "0u 7u 0x80000000 4294967295u",
            I64 => "1L 4294967296 2147483648 LONG_MAX LONG_MIN",
            U64 => "3UL 0x8000000000000000 sizeof(Record) sizeof(short) ULONG_MAX",
            _ => return Value::new(self.word("0 1 2 3 31 32 64 255 010 'a' INT_MAX INT_MIN"), I32),
        };
        Value::new(self.word(words), number)
    }

    fn leaf(&mut self) -> Value {
        let number = self.number(&NUMBERS);
        match self.below(12) {
            0 | 1 => self.literal(number),
            2 => self.bounded(),
            3 => self.position(),
            4 => Value::new(format!("{}({})", self.word(WORK_ITEM), self.below(3)), U64),
            _ => self.pick(&self.scope.variables.clone()),
        }
    }

    fn arithmetic(&mut self, depth: u32) -> Value {
        let (a, b, operator) = (self.any(depth), self.any(depth), self.word("+ - * /"));
        match (common(a.number, b.number), operator) {
            (F32 | F64, _) => a.with(operator, &b),
            (_, "/") => a.with(self.word("/ %"), &self.divisor(depth)),
            (U32 | U64, _) => a.with(operator, &b),
            (signed, _) if self.below(2) == 0 => {
                self.cast(&a, unsigned(signed.size())).with(operator, &b)
            }
            // Halves cannot overflow the whole.
            (signed, _) => {
                let half = if signed == I32 { I16 } else { I32 };
                let (a, b) = (self.cast(&a, half), self.cast(&b, half));
                self.cast(&a, signed).with(operator, &b)
            }
        }
    }

    /// Neither 0 nor -1.
    pub fn divisor(&mut self, depth: u32) -> Value {
        self.integer(depth).with("&", &constant(-2)).with("|", &constant(2))
    }

    fn call(&mut self, function: &str, number: Element, count: usize, depth: u32) -> String {
        let args = (0..count).map(|at| match (function, self.of(number, depth)) {
            ("select", _) if at == 2 => self.integer(depth).text,
            ("copysign" | "signbit", arg) => arg.tidy().text,
            (_, arg) => arg.text,
        });
        format!("{function}({})", args.collect::<Vec<_>>().join(", "))
    }

    fn builtin(&mut self, depth: u32) -> Value {
        let (integer, float) = (self.pick(&INTEGERS), self.pick(&[F32, F64]));
        let (lists, number, result): (&[_], _, _) = match self.below(8) {
            0 | 2..=4 if !self.has_floats => (&ON_INTEGERS, integer, integer),
            0 if !self.is_plain => (&MATHS, F32, F32),
            1 if !self.is_plain => (&["", "mul24", "mad24"][..], U32, U32),
            2 => (&FLOAT_TESTS, float, I32),
            3 | 4 => (&ON_FLOATS, float, float),
            _ => (&ON_INTEGERS, integer, integer),
        };
        let counts: Vec<_> = (1..=lists.len()).filter(|n| !lists[n - 1].is_empty()).collect();
        let count = self.pick(&counts);
        let function = self.word(lists[count - 1]);
        let result = if function.starts_with("abs") { unsigned(number.size()) } else { result };
        Value::new(self.call(function, number, count, depth), result)
    }

    fn conversion(&mut self, depth: u32) -> Value {
        let (value, to) = (self.any(depth), self.number(&NUMBERS));
        let function = match self.below(3) {
            _ if value.number == Bool || to == Bool => return self.cast(&value, to),
            0 if to.size() == value.number.size() && is_float(value.number) => {
                return Value::new(format!("as_{}({})", name(to), value.tidy().text), to);
            }
            0 if to.size() == value.number.size() => format!("as_{}", name(to)),
            _ if is_float(to) => format!("convert_{}", name(to)),
            _ => format!("convert_{}_{}", name(to), self.word("sat | sat_rte sat_rtp rtn rtz")),
        };
        Value::new(format!("{function}({})", value.text), to)
    }

    fn helper_call(&mut self, depth: u32) -> Value {
        let (helper, result, params) = self.pick(&self.helpers.clone());
        // Both must stay far from overflow, whatever type they had.
        let position = self.position();
        let mut args = vec![position.text, self.word("width 64 0").into()];
        args.extend(params.into_iter().map(|param| self.assignable(param, depth)));
        Value::new(format!("{helper}({})", args.join(", ")), result)
    }

    pub fn any(&mut self, depth: u32) -> Value {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf() };
        match self.below(16) {
            0..4 => self.arithmetic(depth),
            4 | 5 => self
                .integer(depth)
                .with(self.pick(&["&", "|", "^", "<<", ">>"]), &self.integer(depth)),
            6 => self.condition(depth).with(self.pick(&["&&", "||"]), &self.condition(depth)),
            7 => {
                let (test, yes, no) = (self.condition(depth), self.any(depth), self.any(depth));
                let text = format!("({} ? {} : {})", test.text, yes.text, no.text);
                Value::new(text, common(yes.number, no.number))
            }
            8 => {
                let value = self.any(depth);
                let (operator, number) = match value.number {
                    _ if self.below(4) == 0 => ("!", I32),
                    F32 | F64 => ("-", value.number),
                    I32 | I64 => ("~", value.number),
                    _ => (self.word("- ~ +"), common(value.number, I32)),
                };
                Value::new(format!("{operator} {}", value.at_least(TIGHTEST)), number)
            }
            9 | 10 => self.conversion(depth),
            11 => {
                let mut arrays = self.scope.arrays.clone();
                arrays.extend([Value::new("SHORTS", I16), Value::new("FLOATS", F32)]);
                arrays.retain(|array| self.has_floats || !is_float(array.number));
                let array = self.pick(&arrays);
                self.item(&array, depth)
            }
            12 if !self.helpers.is_empty() => self.helper_call(depth),
            13 if depth > 1 => self.component(1),
            _ => self.builtin(depth),
        }
    }
}
