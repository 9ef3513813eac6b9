//! The built-in functions on numbers. Each gives the same bits on every device.
//!
//! A body sees its arguments as `a`, `b` and `c`, and is the expression that the function returns.
//! It may use these placeholders:
//!
//! | Placeholder | Stands for |
//! |---|---|
//! | `$T` | The type that the call works on |
//! | `$U`, `$W` | The unsigned type of that size; the 64-bit integer of that sign |
//! | `$BITS`, `$MIN`, `$MAX` | The type's width and limits. A float's `$MIN` is its least normal |
//! | `@name@` | Another built-in, for the same type |
//! | `$ORDER(x)` | One side of an integer comparison |
//! | `$HERE` | The work-item as a first argument, on the target that needs one |

use crate::number::{is_float, number_named};
use crate::token::is_listed;
use Body::{Library, LibraryRounding, PerTarget, Shared};
use tercet_core::Element::{self, *};

pub(crate) struct Builtin {
    pub name: &'static str,
    /// The types that it works on. The first row that has the name and takes the type is used.
    takes: fn(Element) -> bool,
    /// A letter for the result, then one for each parameter: `T` and `U` as in bodies, `P` a
    /// pointer to `T`, `b` any integer as a truth value, `i` int, `u` uint, `z` size_t, `v` void.
    pub shape: &'static str,
    pub body: Body,
}

/// How a target computes a built-in.
pub(crate) enum Body {
    /// One body for every target.
    Shared(&'static str),
    /// A body for each of C, OpenCL C and CUDA.
    PerTarget(&'static str, &'static str, &'static str),
    /// The function of this name in each target's maths library, where IEEE 754 fixes its result.
    Library,
    /// The same, but OpenCL's is given no number that is too large to have a fraction. PoCL's
    /// overflows an `int` on those, and a compiler that sees it coming deletes the whole kernel.
    LibraryRounding,
    /// The function of this name in [`crate::maths`].
    InMaths,
}

impl Builtin {
    /// The row that has this name and works on this type.
    pub fn find(name: &str, number: Element) -> Option<&'static Self> {
        rows().find(|row| row.name == name && (row.takes)(number))
    }

    /// The letters of the parameters, if there is a built-in of this name.
    pub fn params_of(name: &str) -> Option<&'static str> {
        rows().find(|row| row.name == name)?.shape.get(1..)
    }
}

fn rows() -> impl Iterator<Item = &'static Builtin> {
    BUILTINS.iter().chain(crate::maths::FUNCTIONS)
}

pub(crate) const fn row(
    name: &'static str,
    takes: fn(Element) -> bool,
    shape: &'static str,
    body: Body,
) -> Builtin {
    Builtin { name, takes, shape, body }
}

fn integers(number: Element) -> bool {
    !is_float(number) && number != Bool
}

fn numbers(number: Element) -> bool {
    number != Bool
}

fn words(number: Element) -> bool {
    matches!(number, I32 | U32)
}

#[rustfmt::skip]
const BUILTINS: &[Builtin] = &[
    // CUDA is not told how many sizes the range was given with.
    row("get_work_dim", words, "u", Shared("@get_global_size@($HERE 2) > 1 ? 3 : @get_global_size@($HERE 1) > 1 ? 2 : 1")),
    row("get_global_offset", words, "zu", Shared("0")),
    row("get_global_id", words, "zu", PerTarget(
        "a < 3 ? tc_here->id[a] : 0",
        "a < 3 ? get_global_id(a) : 0",
        "@get_group_id@(a) * @get_local_size@(a) + @get_local_id@(a)")),
    row("get_global_size", words, "zu", PerTarget(
        "a < 3 ? tc_here->range.global[a] : 1",
        "a < 3 ? get_global_size(a) : 1",
        "@get_num_groups@(a) * @get_local_size@(a)")),
    row("get_local_id", words, "zu", PerTarget(
        "a < 3 ? tc_here->local_id[a] : 0",
        "a < 3 ? get_local_id(a) : 0",
        "a == 0 ? threadIdx.x : a == 1 ? threadIdx.y : a == 2 ? threadIdx.z : 0")),
    row("get_local_size", words, "zu", PerTarget(
        "a < 3 ? tc_here->range.local[a] : 1",
        "a < 3 ? get_local_size(a) : 1",
        "a == 0 ? blockDim.x : a == 1 ? blockDim.y : a == 2 ? blockDim.z : 1")),
    row("get_group_id", words, "zu", PerTarget(
        "a < 3 ? tc_here->group_id[a] : 0",
        "a < 3 ? get_group_id(a) : 0",
        "a == 0 ? blockIdx.x : a == 1 ? blockIdx.y : a == 2 ? blockIdx.z : 0")),
    row("get_num_groups", words, "zu", PerTarget(
        "a < 3 ? tc_here->range.groups[a] : 1",
        "a < 3 ? get_num_groups(a) : 1",
        "a == 0 ? gridDim.x : a == 1 ? gridDim.y : a == 2 ? gridDim.z : 1")),

    // Both fences whatever the flags say, as on CUDA.
    row("barrier", words, "vu", PerTarget("", "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)", "__syncthreads()")),
    row("mem_fence", words, "vu", PerTarget("__atomic_thread_fence(__ATOMIC_SEQ_CST)", "mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)", "__threadfence()")),

    row("sqrt", is_float, "TT", Library),
    row("fabs", is_float, "TT", Library),
    row("floor", is_float, "TT", LibraryRounding),
    row("ceil", is_float, "TT", LibraryRounding),
    row("trunc", is_float, "TT", LibraryRounding),
    row("rint", is_float, "TT", LibraryRounding),
    row("copysign", is_float, "TTT", Library),
    row("fmod", is_float, "TTT", Library),
    row("fma", is_float, "TTTT", Library),
    row("round", is_float, "TT", Shared("@fabs@(a - @trunc@(a)) >= 0.5f ? @trunc@(a) + @copysign@(1, a) : @trunc@(a)")),
    row("mad", is_float, "TTTT", Shared("a * b + c")),
    row("mix", is_float, "TTTT", Shared("a + (b - a) * c")),
    row("step", is_float, "TTT", Shared("b < a ? 0 : 1")),
    row("sign", is_float, "TT", Shared("a > 0 ? 1 : a < 0 ? -1 : a == 0 ? a : 0")),
    row("fdim", is_float, "TTT", Shared("a <= b ? 0 : a - b")),
    // For most constants `b` the first test folds away, and the rest is one instruction.
    row("fmin", is_float, "TTT", Shared("(b != b) | ((a == 0) & (b == 0) & !@signbit@(b)) ? a : a < b ? a : b")),
    row("fmax", is_float, "TTT", Shared("(b != b) | ((a == 0) & (b == 0) & @signbit@(b)) ? a : a > b ? a : b")),
    row("min", is_float, "TTT", Shared("@fmin@(a, b)")),
    row("max", is_float, "TTT", Shared("@fmax@(a, b)")),
    row("signbit", is_float, "iT", Shared("@copysign@(1, a) < 0")),
    row("isnan", is_float, "iT", Shared("a != a")),
    row("isinf", is_float, "iT", Shared("@fabs@(a) > $MAX")),
    row("isfinite", is_float, "iT", Shared("@fabs@(a) <= $MAX")),
    row("isnormal", is_float, "iT", Shared("@isfinite@(a) & (@fabs@(a) >= $MIN)")),
    row("isequal", is_float, "iTT", Shared("a == b")),
    row("isnotequal", is_float, "iTT", Shared("a != b")),
    row("isless", is_float, "iTT", Shared("a < b")),
    row("islessequal", is_float, "iTT", Shared("a <= b")),
    row("isgreater", is_float, "iTT", Shared("a > b")),
    row("isgreaterequal", is_float, "iTT", Shared("a >= b")),
    row("islessgreater", is_float, "iTT", Shared("(a < b) | (a > b)")),
    row("isordered", is_float, "iTT", Shared("(a == a) & (b == b)")),
    row("isunordered", is_float, "iTT", Shared("(a != a) | (b != b)")),

    row("clamp", numbers, "TTTT", Shared("@min@(@max@(a, b), c)")),
    row("select", numbers, "TTTb", Shared("c ? b : a")),

    row("min", |t| t == I64, "TTT", Shared("$ORDER(b) < $ORDER(a) ? b : a")),
    row("max", |t| t == I64, "TTT", Shared("$ORDER(b) > $ORDER(a) ? b : a")),
    // rusticl 22.3 can crash on the comparison, but not on its own function.
    row("min", integers, "TTT", PerTarget("b < a ? b : a", "min(a, b)", "b < a ? b : a")),
    row("max", integers, "TTT", PerTarget("b > a ? b : a", "max(a, b)", "b > a ? b : a")),
    row("abs", integers, "UT", Shared("$ORDER(a) < $ORDER(0) ? 0 - ($U)a : ($U)a")),
    row("abs_diff", integers, "UTT", Shared("$ORDER(a) > $ORDER(b) ? ($U)a - ($U)b : ($U)b - ($U)a")),
    row("add_sat", integers, "TTT", Shared("$ORDER(b) > $ORDER(0) ? ($ORDER(a) > $ORDER($MAX - b) ? $MAX : a + b) : ($ORDER(a) < $ORDER($MIN - b) ? $MIN : a + b)")),
    row("sub_sat", integers, "TTT", Shared("$ORDER(b) > $ORDER(0) ? ($ORDER(a) < $ORDER($MIN + b) ? $MIN : a - b) : ($ORDER(a) > $ORDER($MAX + b) ? $MAX : a - b)")),
    row("hadd", integers, "TTT", Shared("(a >> 1) + (b >> 1) + (a & b & 1)")),
    row("rhadd", integers, "TTT", Shared("(a >> 1) + (b >> 1) + ((a | b) & 1)")),
    row("bitselect", integers, "TTTT", Shared("(a & ~c) | (b & c)")),
    row("rotate", integers, "TTT", Shared("(($U)a << (b & ($BITS - 1))) | (($U)a >> ((0 - ($U)b) & ($BITS - 1)))")),
    row("popcount", integers, "TT", PerTarget("__builtin_popcountll(($U)a)", "popcount(a)", "__popcll(($U)a)")),
    row("clz", integers, "TT", PerTarget("a ? __builtin_clzll(($U)a) - (64 - $BITS) : $BITS", "clz(a)", "__clzll(($U)a) - (64 - $BITS)")),
    row("ctz", integers, "TT", Shared("@popcount@(~($U)a & (($U)a - 1))")),
    row("mul_hi", |t| t == U64, "TTT", PerTarget("(unsigned __int128)a * b >> 64", "mul_hi(a, b)", "__umul64hi(a, b)")),
    row("mul_hi", |t| t == I64, "TTT", PerTarget("(__int128)a * b >> 64", "mul_hi(a, b)", "__mul64hi(a, b)")),
    row("mul_hi", integers, "TTT", Shared("($W)a * b >> $BITS")),
    row("mad_hi", integers, "TTTT", Shared("($U)@mul_hi@(a, b) + ($U)c")),
    row("mul24", words, "TTT", Shared("($U)a * ($U)b")),
    row("mad24", words, "TTTT", Shared("($U)a * ($U)b + ($U)c")),

    row("atomic_add", words, "TPT", PerTarget("__atomic_fetch_add(a, b, __ATOMIC_RELAXED)", "atomic_add(a, b)", "atomicAdd(($T *)a, b)")),
    row("atomic_sub", words, "TPT", PerTarget("__atomic_fetch_sub(a, b, __ATOMIC_RELAXED)", "atomic_sub(a, b)", "atomicSub(($T *)a, b)")),
    row("atomic_and", words, "TPT", PerTarget("__atomic_fetch_and(a, b, __ATOMIC_RELAXED)", "atomic_and(a, b)", "atomicAnd(($T *)a, b)")),
    row("atomic_or", words, "TPT", PerTarget("__atomic_fetch_or(a, b, __ATOMIC_RELAXED)", "atomic_or(a, b)", "atomicOr(($T *)a, b)")),
    row("atomic_xor", words, "TPT", PerTarget("__atomic_fetch_xor(a, b, __ATOMIC_RELAXED)", "atomic_xor(a, b)", "atomicXor(($T *)a, b)")),
    row("atomic_xchg", words, "TPT", PerTarget("__atomic_exchange_n(a, b, __ATOMIC_RELAXED)", "atomic_xchg(a, b)", "atomicExch(($T *)a, b)")),
    row("atomic_cmpxchg", words, "TPTT", PerTarget("__sync_val_compare_and_swap(a, b, c)", "atomic_cmpxchg(a, b, c)", "atomicCAS(($T *)a, b, c)")),
    row("atomic_min", words, "TPT", PerTarget("TC_REPLACE_IF(a, b, <)", "atomic_min(a, b)", "atomicMin(($T *)a, b)")),
    row("atomic_max", words, "TPT", PerTarget("TC_REPLACE_IF(a, b, >)", "atomic_max(a, b)", "atomicMax(($T *)a, b)")),
    row("atomic_inc", words, "TP", Shared("@atomic_add@(a, 1)")),
    row("atomic_dec", words, "TP", Shared("@atomic_sub@(a, 1)")),
];

/// The functions that may also be called with `native_` or `half_` in front.
const HAVE_FAST_NAMES: &str = "cos exp exp2 exp10 log log2 log10 powr rsqrt sin sqrt tan";

/// The usual name of a built-in that may have another.
pub(crate) fn usual_name(name: &str) -> String {
    match name.split_once('_') {
        Some(("atom", operation)) => format!("atomic_{operation}"),
        Some(("native" | "half", function)) if is_listed(HAVE_FAST_NAMES, function) => {
            function.into()
        }
        Some(("read" | "write", "mem_fence")) => "mem_fence".into(),
        _ => name.into(),
    }
}

/// A kernel `k` that calls each built-in with each type, for testing a target's compiler.
pub fn kernel_with_every_builtin() -> String {
    let mut body = String::new();
    for name in "char uchar short ushort int uint long ulong float double".split(' ') {
        body += &format!(
            "__global {name}* {name}s = (__global {name}*)data; __local {name} shared_{name};\n"
        );
        for row in rows().filter(|row| number_named(name).is_some_and(row.takes)) {
            let spaces = [format!("{name}s"), format!("&shared_{name}")];
            for pointer in spaces.iter().take(1 + usize::from(row.shape.contains('P'))) {
                let args = row.shape.chars().enumerate().skip(1).map(|(at, letter)| match letter {
                    'P' => pointer.clone(),
                    'T' => format!("{name}s[{at}]"),
                    _ => "n".into(),
                });
                let store = if row.shape.starts_with('v') {
                    String::new()
                } else {
                    format!("{name}s[n++] = ")
                };
                body += &format!("{store}{}({});\n", row.name, args.collect::<Vec<_>>().join(", "));
            }
        }
    }
    format!(
        "__kernel void k(__global void* data, uint n, __local float* const sized) {{ {body}
sized[n] = as_float(convert_int_sat(longs[0])); barrier(0); floats[0] = sized[0]; }}"
    )
}
