//! Decides whether code could compute in f32, or divide. A wrong yes costs a refusal; a wrong no
//! would run a kernel with other arithmetic than it was promised. So doubt means yes.

use crate::Code;
use crate::kernel::portable;
use tercet_lang::lex::{is_word, logical_lines, words_and_marks};

/// The built-ins that have no form for integers, so that a call converts an integer to a float.
const FUNCTIONS: &str = "acos acosh acospi asin asinh asinpi atan atan2 atan2pi atanh atanpi cbrt \
    ceil copysign cos cosh cospi cross degrees distance dot erf erfc exp exp10 exp2 expm1 fabs \
    fast_distance fast_length fast_normalize fdim floor fma fmax fmin fmod fract frexp hypot ilogb \
    isequal isfinite isgreater isgreaterequal isinf isless islessequal islessgreater isnan isnormal \
    isnotequal isordered isunordered ldexp length lgamma lgamma_r log log10 log1p log2 logb mad \
    maxmag minmag mix modf nan nextafter normalize pow pown powr radians remainder remquo rint \
    rootn round rsqrt sign signbit sin sincos sinh sinpi smoothstep sqrt step tan tanh tanpi \
    tgamma trunc";
const FUNCTION_PREFIXES: [&str; 5] = ["native_", "half_", "amd_pack", "amd_unpack", "__builtin_"];

/// With assembly, which can do anything.
const WORDS: [&str; 9] =
    ["MAXFLOAT", "INFINITY", "NAN", "HUGE_VALF", "M_E", "M_E_F", "asm", "__asm", "__asm__"];
const WORD_PREFIXES: [&str; 7] = ["FLT_", "M_PI", "M_LOG", "M_LN", "M_SQRT", "M_1_PI", "M_2_"];

/// What may stand before a type in the name of a built-in.
const BEFORE_TYPES: [&str; 7] =
    ["convert_", "as_", "atomic_", "vload_", "vloada_", "vstore_", "vstorea_"];

/// A kernel's text, with every branch of its conditionals, since only the driver knows which count.
pub(super) struct Scan {
    written: String,
    /// Shows the names that macros paste together or pass on.
    expanded: Option<String>,
}

impl Scan {
    pub fn new(code: &Code) -> Self {
        let text = portable::with_defines(code);
        let is_prose = |line: &str| {
            matches!(words_and_marks(line)[..], ["#", "pragma" | "error" | "warning", ..])
        };
        let lines = logical_lines(&text).filter(|line| !is_prose(&line.code));
        let written = lines.map(|line| line.code + "\n").collect();
        Self { written, expanded: portable::expanded(code) }
    }

    /// The first sign of f32.
    pub fn float(&self) -> Option<&str> {
        let is_float = |it: &&str| {
            names_float(it) || (is_real_literal(it) && it.ends_with(['f', 'F', 'h', 'H']))
        };
        let written = words_and_marks(&self.written);
        let Some(expanded) = self.expanded.as_deref().map(words_and_marks) else {
            let found = written.into_iter().find(|it| is_float(it) || is_float_function(it));
            return found.or(self.hidden());
        };
        // Variables and macros are often named like a built-in, such as `step` or `mix`.
        let is_macro = |name| written.windows(2).any(|pair| pair == ["define", name]);
        let mut calls =
            float_calls(&expanded).chain(float_calls(&written).filter(|it| !is_macro(it)));
        let named = written.iter().chain(&expanded).copied().find(is_float);
        named.or_else(|| calls.next()).or(self.hidden())
    }

    /// The first `double`, or literal that is no integer.
    pub fn double(&self) -> Option<&str> {
        let is_double = |it: &&str| type_in(it) == "double" || is_real_literal(it);
        words_and_marks(&self.written).into_iter().find(is_double)
    }

    /// The first sign of a divide or a square root, of whatever type.
    pub fn division(&self) -> Option<&str> {
        division_in(&self.written)
            .or(self.expanded.as_deref().and_then(division_in))
            .or(self.hidden())
    }

    /// What keeps some of the code from being seen.
    fn hidden(&self) -> Option<&'static str> {
        let includes = words_and_marks(&self.written).windows(2).any(|it| it == ["#", "include"]);
        let pastes = self.expanded.is_none() && self.written.contains("##");
        let spelt_otherwise = ["??/", "??=", "%:"].into_iter().find(|it| self.written.contains(it));
        includes.then_some("#include").or(pastes.then_some("##")).or(spelt_otherwise)
    }
}

/// The first divide or square root in `text`.
fn division_in(text: &str) -> Option<&str> {
    words_and_marks(text).into_iter().find(|token| matches!(*token, "/" | "sqrt"))
}

fn float_calls<'a>(tokens: &[&'a str]) -> impl Iterator<Item = &'a str> {
    let calls = tokens.iter().zip(tokens.iter().skip(1)).filter(|(_, next)| **next == "(");
    calls.map(|(name, _)| *name).filter(|name| is_float_function(name))
}

fn is_float_function(word: &str) -> bool {
    is_word(word)
        && (FUNCTIONS.split(' ').any(|name| name == word)
            || FUNCTION_PREFIXES.iter().any(|prefix| word.starts_with(prefix)))
}

/// The scalar type that `word` names, if it is a type or a built-in that is named after one.
fn type_in(word: &str) -> &str {
    let within =
        BEFORE_TYPES.iter().find_map(|prefix| word.strip_prefix(prefix)?.split('_').next());
    within.unwrap_or(word).trim_end_matches(|c: char| c.is_ascii_digit())
}

fn names_float(word: &str) -> bool {
    matches!(type_in(word), "float" | "half")
        || WORDS.contains(&word)
        || WORD_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
}

fn is_real_literal(token: &str) -> bool {
    let is_hex = token.starts_with("0x") || token.starts_with("0X");
    token.strip_prefix('.').unwrap_or(token).starts_with(|c: char| c.is_ascii_digit())
        && token.contains(if is_hex { ['.', 'p', 'P'] } else { ['.', 'e', 'E'] })
}

/// Whether a SPIR-V module declares a float type narrower than `double`, or cannot be read.
pub(super) fn spirv_has_floats(module: &[u8]) -> bool {
    const HEADER_WORDS: usize = 5;
    const OP_TYPE_FLOAT: u32 = 22;
    let words: Vec<_> = module.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it)).collect();
    let mut rest = words.get(HEADER_WORDS..).unwrap_or_default();
    while let Some(&first) = rest.first() {
        match rest.split_off(..(first >> 16) as usize) {
            None | Some([]) => return true,
            Some([_, _, width, ..]) if first & 0xffff == OP_TYPE_FLOAT && *width != 64 => {
                return true;
            }
            Some(_) => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conformance::rig::portable;

    fn scan(text: &str) -> Scan {
        Scan::new(&portable("k", text))
    }

    #[test]
    fn integer_source_has_no_floats() {
        for text in [
            "uint half_width = 0x1e5f, step = n, round = min(a, b); /* float */ // 1.5f",
            "#define mix(a, b) ((a) ^ (b))\nv = mix(x.s0, convert_uint_sat(y)) + 'e';",
            "#define AT(n) s##n\nv = x.AT(1); printf(\"%f 1.5\");",
            "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n#if 0\n#error needs 1.2\n#endif",
        ] {
            assert_eq!(scan(text).float().or(scan(text).double()), None, "{text}");
        }
    }

    #[test]
    fn every_known_way_to_a_float_is_seen() {
        for (text, sign) in [
            ("float4 v;", "float4"),
            ("n = n * .5f;", ".5f"),
            ("n = n * 1e3F;", "1e3F"),
            ("n = n * 0x1p-3f;", "0x1p-3f"),
            ("n = convert_float2_rtz(m).x;", "convert_float2_rtz"),
            ("n = vload_half(0, p);", "vload_half"),
            ("n = n * M_PI_F;", "M_PI_F"),
            ("n = sqrt(n);", "sqrt"),
            ("n = native_log2\n(n);", "native_log2"),
            ("flo\\\nat x;", "float"),
            ("#define F ceil\nn = F(n);", "ceil"),
            ("#define T(a, b) a##b\nT(flo, at) x;", "float"),
            ("#ifdef cl_khr_fp64\nn = pow(n, 2);\n#endif", "pow"),
            ("#include <other.h>", "#include"),
            ("#include <other.h>\n#define F ceil", "ceil"),
            ("__asm__(\"add.f32 %0, %0, %0;\" : \"+r\"(n));", "__asm__"),
        ] {
            assert_eq!(scan(text).float(), Some(sign), "{text}");
        }
        let defined = Code { defines: vec![("T".into(), "float".into())], ..portable("k", "T x;") };
        assert_eq!(Scan::new(&defined).float(), Some("float"));
    }

    #[test]
    fn doubles_are_not_f32() {
        for (text, sign) in [("double2 x = n;", "double2"), ("n = n * 0.1;", "0.1")] {
            assert_eq!((scan(text).float(), scan(text).double()), (None, Some(sign)));
        }
    }

    #[test]
    fn a_slash_divides_only_in_code() {
        assert_eq!(scan("#line 1 \"a/b.cl\"\nx = a * b; // a / b").division(), None);
        for text in ["x /= 2;", "#define R(a) sq##a\nx = R(rt)(x);", "#include <a.h>"] {
            assert!(scan(text).division().is_some(), "{text}");
        }
    }

    #[test]
    fn a_spirv_module_shows_its_float_types() {
        let has_floats = |body: &[u32]| {
            spirv_has_floats(bytemuck::cast_slice(&[&[0x0723_0203, 0, 0, 9, 0], body].concat()))
        };
        let (integer, float) = ([4 << 16 | 21, 1, 32, 0], |width| [3 << 16 | 22, 2, width]);
        assert!(!has_floats(&[&integer[..], &float(64)].concat()));
        assert!(has_floats(&[&integer[..], &float(32)].concat()));
        assert!(has_floats(&[0]) && has_floats(&integer[..3]));
    }
}
