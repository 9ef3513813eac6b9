//! The built-ins that are expressions of the portable language. Each serves every type for which
//! its expression is valid. Those whose names start with `__` are parts of others.

use crate::number::{is_float, name_of, unsigned, vector_width};
use crate::token::is_listed;
use crate::tree::Type;
use tercet_core::Element::{self, *};

/// The names by which an expression knows the arguments.
pub(crate) const PARAMETERS: [&str; 3] = ["a", "b", "c"];

const NAMES: &str = "dot cross length distance normalize fast_length fast_distance fast_normalize \
    smoothstep degrees radians sincos modf fract frexp native_recip half_recip native_divide \
    half_divide any all shuffle shuffle2 upsample mad_sat prefetch \
    __sum __scale __scaled_length __divided __hermite __mantissa __load __store";

pub(crate) fn is_composite(name: &str) -> bool {
    is_listed(NAMES, name) || transfer(name).is_some()
}

/// The functions of the maths library that a composite calls.
pub(crate) fn maths_of(name: &str) -> &'static [&'static str] {
    match name {
        "sincos" => &["sin", "cos"],
        "frexp" => &["ilogb", "ldexp"],
        _ => &[],
    }
}

/// For `vloadN` or `vstoreN`, its stem and N.
fn transfer(name: &str) -> Option<(&str, u8)> {
    let width = |stem| Some((stem, vector_width(name.strip_prefix(stem)?)?));
    ["vload", "vstore"].into_iter().find_map(width)
}

/// The expression that a call with arguments of these types stands for.
pub(crate) fn expansion(name: &str, args: &[Type]) -> Option<String> {
    let float = args.iter().filter_map(Type::element).find(|element| is_float(*element));
    in_memory(name, args)
        .or_else(|| on_floats(name, args, float?))
        .or_else(|| on_integers(name, args))
}

/// `part` for each place in a vector, with `joint` between.
fn each(width: u8, joint: &str, part: impl Fn(u8) -> String) -> String {
    Vec::from_iter((0..width).map(part)).join(joint)
}

/// A type's name, without qualifiers.
fn named(element: Element, width: u8) -> String {
    name_of(element).to_owned() + &if width > 1 { width.to_string() } else { String::new() }
}

/// What moves components: between memory and a vector, or within vectors.
fn in_memory(name: &str, args: &[Type]) -> Option<String> {
    let (stem, count) = transfer(name).unwrap_or((name, 1));
    let is_mask = |ty: &Type| ty.vector().is_some_and(|(it, _)| !is_float(it));
    Some(match (stem, args) {
        ("vload", [offset, pointer]) if offset.integer().is_some() => {
            let vector = named(pointer.pointee()?.number()?, count);
            format!("__load(({vector})0, b + (size_t)a * {count})")
        }
        ("vstore", [value, offset, pointer]) if offset.integer().is_some() => {
            let vector = named(pointer.pointee()?.number()?, count);
            value.element().map(|_| format!("__store(({vector})a, c + (size_t)b * {count})"))?
        }
        ("prefetch", [pointer, count]) if count.number().is_some() => {
            pointer.pointee().map(|_| "(void)0".into())?
        }
        ("__load", [like, _]) => {
            let (element, width) = like.vector()?;
            format!("({})({})", named(element, width), each(width, ", ", |at| format!("b[{at}]")))
        }
        ("__store", [value, _]) => {
            format!("(void)({})", each(value.width(), ", ", |at| format!("b[{at}] = a[{at}]")))
        }
        ("__sum", [value]) if value.width() == 1 => "+a".into(),
        ("__sum", [value]) => each(value.width(), " + ", |at| format!("a[{at}]")),
        ("shuffle", [from, mask]) if is_mask(mask) => {
            let (element, last) = from.vector().map(|(element, width)| (element, width - 1))?;
            let parts = each(mask.width(), ", ", |at| format!("a[b[{at}] & {last}]"));
            format!("({})({parts})", named(element, mask.width()))
        }
        ("shuffle2", [from, more, mask]) if from == more && is_mask(mask) => {
            let (element, width) = from.vector()?;
            let part = |at| format!("(c[{at}] & {width} ? b : a)[c[{at}] & {}]", width - 1);
            format!("({})({})", named(element, mask.width()), each(mask.width(), ", ", part))
        }
        _ => return None,
    })
}

fn on_floats(name: &str, args: &[Type], float: Element) -> Option<String> {
    let width = args.iter().map(Type::width).max()?;
    let (number, whole) = (name_of(float), named(float, width));
    let pick =
        |single: &'static str, double: &'static str| if float == F32 { single } else { double };
    Some(match (name, args.len(), width) {
        ("dot", 2, ..=4) => "__sum(a * b)".into(),
        ("cross", 2, 3) => "a.yzx * b.zxy - a.zxy * b.yzx".into(),
        ("cross", 2, 4) => format!("({whole})(cross(a.xyz, b.xyz), 0)"),
        ("fast_length", 1, _) => "sqrt(dot(a, a))".into(),
        ("fast_distance", 2, _) => "fast_length(a - b)".into(),
        ("fast_normalize", 1, _) => "__divided(a, fast_length(a))".into(),
        ("__divided", 2, _) => "b == 0 ? a : a / b".into(),
        // A power of two by which the sum of squares neither overflows nor underflows.
        ("__scale", 1, _) => pick(
            "isinf(a) ? 0x1p-66f : a < 0x1p-100f ? 0x1p90f : 1",
            "isinf(a) ? 0x1p-514 : a < 0x1p-900 ? 0x1p600 : 1",
        )
        .into(),
        ("length", 1, _) => "__scaled_length(a, __scale(dot(a, a)))".into(),
        ("__scaled_length", 2, _) => "fast_length(a * b) / b".into(),
        ("distance", 2, _) => "length(a - b)".into(),
        ("normalize", 1, _) => format!(
            "fast_normalize(__sum(isinf(a)) \
             ? select(0 * a, copysign(({whole})1, a), isinf(a)) : a * __scale(dot(a, a)))"
        ),
        ("smoothstep", 3, _) => "__hermite(clamp((c - a) / (b - a), 0, 1))".into(),
        ("__hermite", 1, _) => "a * a * (3 - 2 * a)".into(),
        ("degrees", 1, _) => format!("a * 57.29577951308232{}", pick("f", "")),
        ("radians", 1, _) => format!("a * 0.017453292519943295{}", pick("f", "")),
        ("native_recip" | "half_recip", 1, _) => format!("1 / convert_{}(a)", named(F32, width)),
        ("native_divide" | "half_divide", 2, _) => format!("({0})a / ({0})b", named(F32, width)),
        ("sincos", 2, _) => "*b = cos(a), sin(a)".into(),
        ("modf", 2, _) => "*b = trunc(a), copysign(isinf(a) ? 0 : a - trunc(a), a)".into(),
        ("fract", 2, _) => format!(
            "*b = floor(a), isinf(a) ? copysign(({number})0, a) \
             : isnan(a) | (a == 0) ? a : fmin(a - floor(a), {})",
            pick("0x1.fffffep-1f", "0x1.fffffffffffffp-1")
        ),
        ("frexp", 2, _) => {
            format!("__mantissa(a, *b = ilogb(isfinite(a) & (a != 0) ? a : ({number})0.5f) + 1)")
        }
        ("__mantissa", 2, _) => "ldexp(a, -b)".into(),
        _ => return None,
    })
}

fn on_integers(name: &str, args: &[Type]) -> Option<String> {
    let first = args.first()?;
    let (element, width) = (first.element().filter(|it| !is_float(*it))?, first.width());
    let is_signed = element != unsigned(element);
    // The integer of this size and the same sign.
    let sized = |size: u32| {
        let signed = [I16, I32, I64].into_iter().find(|it| it.size() == size)?;
        Some(named(if is_signed { signed } else { unsigned(signed) }, width))
    };
    let top_bits = |joint| match width {
        1 => "a < 0".into(),
        _ => format!("({}) < 0", each(width, joint, |at| format!("a[{at}]"))),
    };
    Some(match (name, args.len()) {
        ("any", 1) if is_signed => top_bits(" | "),
        ("all", 1) if is_signed => top_bits(" & "),
        ("upsample", 2) => {
            let (wide, factor) = (sized(2 * element.size())?, 1u64 << (8 * element.size().min(4)));
            format!("convert_{wide}(convert_{wide}(a) * {factor} + convert_{wide}(b))")
        }
        ("mad_sat", 3) if element.size() < 8 => {
            let (own, wide) = (named(element, width), sized(8)?);
            format!(
                "convert_{own}_sat(convert_{wide}(a) * convert_{wide}(({own})b) + convert_{wide}(({own})c))"
            )
        }
        _ => return None,
    })
}
