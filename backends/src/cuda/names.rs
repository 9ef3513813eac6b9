//! The names of a CUDA kernel's parameters. The compiler gives only their types, so the names are
//! read from the text, and in any doubt none is given: a wrong name would misplace an argument.

use std::collections::BTreeSet;
use tercet_lang::lex::{is_word, words_and_marks};

/// Words of a declaration that neither name a type nor a parameter.
const QUALIFIERS: [&str; 10] = [
    "const",
    "volatile",
    "__restrict__",
    "__restrict",
    "__grid_constant__",
    "struct",
    "class",
    "union",
    "enum",
    "typename",
];
const TYPE_WORDS: [&str; 7] = ["char", "short", "int", "long", "signed", "unsigned", "double"];

/// The `count` names that every definition of `entry` gives. An unnamed parameter's is empty.
pub(super) fn of(source: &str, entry: &str, count: usize) -> Option<Vec<String>> {
    let function = entry.split('<').next()?.rsplit("::").next()?.trim();
    let tokens = words_and_marks(source);
    let defined = tokens.windows(3).filter_map(|three| match three {
        ["#", "define", name] => Some(*name),
        _ => None,
    });
    let macros: BTreeSet<_> = defined.collect();
    let mut found = BTreeSet::new();
    for declaration in tokens.split(|token| *token == ";") {
        for head in declaration.split_inclusive(|token| *token == "{") {
            let Some(at) = head.iter().position(|token| *token == "__global__") else { continue };
            let head = head.get(at..)?;
            let list = head.windows(2).position(|two| two == [function, "("]);
            if let (Some(at), Some(&"{")) = (list, head.last()) {
                found.insert(names(head.get(at + 2..)?)?);
            }
        }
    }
    let names = found.pop_first().filter(|names| found.is_empty() && names.len() == count)?;
    let is_plain = !macros.contains(function) && !names.iter().any(|name| macros.contains(name));
    is_plain.then(|| names.into_iter().map(String::from).collect())
}

/// Reads a parameter list, from after its `(`.
fn names<'a>(list: &[&'a str]) -> Option<Vec<&'a str>> {
    let (mut names, mut words, mut depth) = (Vec::new(), Vec::new(), 0_u32);
    let (mut in_default, mut before) = (false, "");
    for &token in list {
        match token {
            "#" | "." if !in_default => return None,
            "," | ")" if depth == 0 => {
                let name = words.get(1..).and_then(<[&str]>::last).copied();
                names.push(name.filter(|name| !TYPE_WORDS.contains(name)).unwrap_or_default());
                if token == ")" {
                    return Some(names);
                }
                (words, in_default) = (Vec::new(), false);
            }
            "(" | "[" | "<" => depth += 1,
            ")" | "]" | ">" => depth = depth.checked_sub(1)?,
            "=" => in_default = true,
            // The name of a pointer to rows stands in brackets, after its star.
            _ if (depth == 0 || (depth == 1 && before == "(*")) && !in_default && before != ":" => {
                words.extend((is_word(token) && !QUALIFIERS.contains(&token)).then_some(token));
            }
            _ => {}
        }
        before = if (before, token) == ("(", "*") { "(*" } else { token };
    }
    None
}

#[cfg(test)]
mod tests {
    fn names(source: &str, entry: &str, count: usize) -> Option<String> {
        super::of(source, entry, count).map(|names| names.join(","))
    }

    #[test]
    fn names_come_from_the_definition() {
        let source = r#"
__global__ void k(int wrong, int order); // __global__ void k(int a) {
const char* text = "__global__ void k(int b) {";
__device__ void other(int x) { k(x); }
namespace n { template <class T, int N> __global__ void __launch_bounds__(64, 2) k(
    const T* __restrict__ in /* , not */, Pair<T, 2> pair, float (*rows)[N], int list[N * M],
    unsigned int, const std::size_t, struct S, float scale = f(1.5f, N)) { k(1); } }"#;
        assert_eq!(names(source, "n::k<float, 3>", 8).unwrap(), "in,pair,rows,list,,,,scale");
    }

    #[test]
    fn ambiguous_source_gives_no_names() {
        for source in [
            "#if A\n__global__ void k(int a, int b) {}\n#else\n__global__ void k(int b, int a) {}\n#endif",
            "__global__ void k(int a,\n#ifdef B\nint b\n#else\nint c\n#endif\n) {}",
            "#define b c\n__global__ void k(int a, int b) {}",
            "__global__ void k(PARAMS) {}",
            "KERNEL(k) {}",
            "__global__ void k(int a, int b /*",
        ] {
            assert_eq!(names(source, "k", 2), None, "{source}");
        }
    }
}
