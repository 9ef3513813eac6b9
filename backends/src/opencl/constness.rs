//! Decides whether source could write through a `const` pointer. A wrong yes costs a second hash
//! of the inputs; a wrong no would let a kernel damage them unseen. So doubt means yes.

use std::collections::HashSet;
use tercet_lang::lex::{is_word, logical_lines, words_and_marks};

/// Makes errors of the conversions that drop `const` without a cast. A driver's cache may forget
/// a warning, but not a failure.
pub(super) const FORBID_CONVERSIONS: &str = "\
#pragma clang diagnostic error \"-Wincompatible-pointer-types\"
#pragma clang diagnostic error \"-Wint-conversion\"
#pragma clang diagnostic error \"-Wconditional-type-mismatch\"
#pragma clang diagnostic error \"-Wpointer-type-mismatch\"
";

/// Words that can retype a pointer, hide source, or silence the compiler.
const DOUBTFUL: [&str; 9] = [
    "union",
    "asm",
    "typeof",
    "auto_type",
    "to_global",
    "include",
    "diagnostic",
    "system_header",
    "Pragma",
];

const QUALIFIERS: [&str; 6] = ["const", "volatile", "restrict", "private", "attribute", "local"];

/// Whether `source` could drop `const` in a way that [`FORBID_CONVERSIONS`] does not catch.
pub(super) fn may_discard_const(source: &str) -> bool {
    // Quoted text is searched too, in case the compiler pairs the quotes differently. So the quotes
    // become plain marks, and so do slashes, which could then start a comment.
    let unquoted = |code: String| code.replace(['"', '\'', '/'], "@");
    let lines: Vec<String> = logical_lines(source).map(|line| unquoted(line.code)).collect();
    let mut all = Vec::new();
    // Macros that are not plainly values. One might stand for a qualifier, or for nothing.
    let mut vague = HashSet::new();
    for line in &lines {
        let tokens = words_and_marks(line);
        if let ["#", "define", name, body @ ..] = tokens.as_slice() {
            let has_params = line.contains(&format!("{name}("));
            let body = body.splitn(1 + usize::from(has_params), |token| *token == ")").last();
            let starts_value = |c: char| c.is_ascii_digit() || "(-.".contains(c);
            if !body.and_then(<[_]>::first).is_some_and(|first| first.starts_with(starts_value)) {
                vague.insert(*name);
            }
        }
        let is_directive = tokens.first() == Some(&"#");
        all.extend(tokens);
        all.extend(is_directive.then_some("#"));
    }
    let hides_tokens = |line: &String| ["##", "??", "%:"].iter().any(|text| line.contains(text));
    lines.iter().any(hides_tokens) || is_doubtful(&all, &vague)
}

fn is_doubtful(tokens: &[&str], vague: &HashSet<&str>) -> bool {
    let bare = |word| str::trim_matches(word, '_');
    // What has come since the last opening parenthesis, while that is only words.
    let mut words: Option<Vec<&str>> = None;
    let (mut depth, mut typedef_depth) = (0_usize, None);
    let mut rest = tokens;
    while let [token, after @ ..] = rest {
        rest = after;
        match *token {
            "{" => depth += 1,
            "}" => depth = depth.saturating_sub(1),
            "typedef" => typedef_depth = typedef_depth.or(Some(depth)),
            ";" if typedef_depth == Some(depth) => typedef_depth = None,
            "void" if after.first() == Some(&"*") => return true,
            "*" => {
                let is_filler = |next| vague.contains(next) || QUALIFIERS.contains(&bare(next));
                let fine = match after.iter().copied().find(|next| !is_filler(next)) {
                    // A cast. One to private memory could retype a pointer that is held there.
                    Some(")") => words.as_ref().is_some_and(|words| {
                        let has = |word| words.contains(&word);
                        has("constant") || (has("const") && has("global"))
                    }),
                    Some("*" | "," | ";" | "#" | "[") | None => false,
                    // After a macro or an attribute, the type may go on past the parentheses.
                    Some("(") => after.first() == Some(&"("),
                    Some(_) => true,
                };
                if !fine || typedef_depth.is_some() {
                    return true;
                }
            }
            word if DOUBTFUL.contains(&bare(word)) || word.starts_with("__builtin") => return true,
            _ => {}
        }
        match &mut words {
            Some(words) if is_word(token) => words.push(bare(token)),
            _ => words = (*token == "(").then(Vec::new),
        }
    }
    vague.contains("const") || vague.contains("constant")
}

#[cfg(test)]
mod tests {
    use super::may_discard_const;

    #[test]
    fn everyday_source_is_trusted() {
        for source in [
            "kernel void k(global const float* restrict x, global float* const y) { *y *= *x; }",
            "#define N 64\n#define AT(i, j) ((i) * N + (j))\nv = (x[AT(1, 2)] * N) * -(2 * a);",
            "v = *(__global const float4*)x + ((__constant uint *)y)[1];",
            "typedef struct { float a; int b; } Pair; void f(Pair* p); /* (float*) */ // union",
        ] {
            assert!(!may_discard_const(source), "{source}");
        }
    }

    #[test]
    fn every_known_way_round_const_is_doubted() {
        for source in [
            "((__global float*)x)[0] = 1;",
            "((__global float /* const */ *\n const)(size_t)x)[0] = 1;",
            "((__global float (*)[4])x)[0][0] = 1;",
            "typedef __global float* P; ((P)x)[0] = 1;",
            "#define P __global float*\nv = ((P)x)[0]++;",
            "#define CAST(T, x) ((T)(x))\nCAST(__global float*, x)[0] = 1;",
            "#define R\n((__global float* R)x)[0] = 1;",
            "#define R(x)\n((__global float* R(1))x)[0] = 1;",
            "((__global float* __attribute__((aligned(4))))x)[0] = 1;",
            "union { __global const float* a; __global float* b; } u;",
            "struct B { __global float* p; }; ((const struct B*)&x)->p[0] = 1;",
            "void* v = &x; __global float** p = v;",
            "((__typeof__(y))x)[0] = 1;",
            "__asm__(\"st.global.u32 [%0], 1;\" :: \"l\"(x));",
            "__builtin_memcpy(&y, &x, 8);",
            "#pragma clang diagnostic ignored \"-Wincompatible-pointer-types\"\ny = x;",
            "#include <other.h>",
            "IGNORE(1'a' \"//\") ((__global float*)x)[0] = 1;",
            "uni\\\non { int a; } u;",
        ] {
            assert!(may_discard_const(source), "{source}");
        }
    }
}
