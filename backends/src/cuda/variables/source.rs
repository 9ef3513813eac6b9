//! Reads from a `.cu` file which variables its host code writes, and which have an initialiser.

use super::conditionals::active_lines;
use std::collections::{HashMap, HashSet};
use tercet_lang::lex::{is_word, words_and_marks};

/// The runtime's calls that write a variable or expose its address, each with the index of the
/// argument that names the variable.
const WRITERS: [(&str, usize); 4] = [
    ("cudaMemcpyToSymbol", 0),
    ("cudaMemcpyToSymbolAsync", 0),
    ("cudaGetSymbolAddress", 1),
    ("cudaGraphAddMemcpyNodeToSymbol", 4),
];

/// Wrappers of wrappers are followed this deep.
const MAX_WRAPPER_DEPTH: usize = 8;
/// A call is read only this far, so that the time stays linear where calls nest deeply.
const MAX_CALL_TOKENS: usize = 256;

#[derive(Debug, Default)]
pub(super) struct SourceFacts {
    /// The variables that host code writes.
    pub written: HashSet<String>,
    /// Host code writes some variable, and which one could not be worked out.
    pub writes_unnamed: bool,
    pub initialised: HashSet<String>,
}

/// The arguments of a call, from after its `(`.
fn arguments<'a, 'b>(rest: &'a [&'b str]) -> impl Iterator<Item = &'a [&'b str]> {
    let nesting = |token: &str| i64::from(token == "(") - i64::from(token == ")");
    let mut depth = 0;
    let inside = rest.iter().take(MAX_CALL_TOKENS).take_while(|token| {
        depth += nesting(token);
        depth >= 0
    });
    let (list, mut depth) = (rest.get(..inside.count()).unwrap_or_default(), 0);
    list.split(move |token| {
        depth += nesting(token);
        depth == 0 && *token == ","
    })
}

/// A function or a macro.
struct Definition<'a, 'b> {
    name: &'b str,
    params: &'a [&'b str],
    body: &'a [&'b str],
}

/// Takes the tokens up to the bracket that closes the one before them.
fn enclosed<'a, 'b>(rest: &mut &'a [&'b str], [open, close]: [&str; 2]) -> &'a [&'b str] {
    let mut depth = 1;
    let inside = rest.iter().take_while(|token| {
        depth += i64::from(**token == open) - i64::from(**token == close);
        depth > 0
    });
    rest.split_off(..inside.count()).unwrap_or_default()
}

/// Splits code into what stands outside functions and round brackets, and the functions.
fn split_functions<'a, 'b>(mut rest: &'a [&'b str]) -> (Vec<&'b str>, Vec<Definition<'a, 'b>>) {
    let (mut outside, mut functions, mut head) = (Vec::new(), Vec::new(), None);
    while let Some(&token) = rest.split_off_first() {
        match (token, head) {
            ("(", _) => head = outside.last().copied().zip(Some(enclosed(&mut rest, ["(", ")"]))),
            (";" | "=" | "]" | "struct" | "namespace", _) => head = None,
            ("{", Some((name, params))) => {
                functions.push(Definition { name, params, body: enclosed(&mut rest, ["{", "}"]) });
                head = None;
            }
            _ => {}
        }
        outside.push(token);
    }
    (outside, functions)
}

/// Scans `source`. `names` are those of the file's variables, without their namespaces.
pub(super) fn read(source: &str, names: &HashSet<&str>) -> SourceFacts {
    let lines = active_lines(source);
    let (macros, code): (Vec<_>, Vec<_>) =
        lines.iter().map(|line| words_and_marks(line)).partition(|line| line.first() == Some(&"#"));
    let code = code.concat();
    let (outside, mut definitions) = split_functions(&code);
    let mut aliases: HashMap<_, _> = names.iter().map(|name| (*name, *name)).collect();
    for line in &macros {
        let [_, _, name, ref body @ ..] = **line else { continue };
        if let [other] = body
            && let Some(variable) = aliases.get(other).copied()
        {
            aliases.insert(name, variable);
        }
        let params = body.strip_prefix(&["("]).map(|mut rest| enclosed(&mut rest, ["(", ")"]));
        definitions.push(Definition { name, params: params.unwrap_or_default(), body });
    }

    let mut found = SourceFacts::default();
    // A function that passes its own parameter to a writer is a writer too, in the next round.
    let mut writers: HashMap<_, _> = WRITERS.map(|(name, at)| (name, Some(at))).into();
    for _ in 0..MAX_WRAPPER_DEPTH {
        let calls = std::mem::take(&mut writers);
        for Definition { name, params, body } in &definitions {
            for (at, word) in body.iter().enumerate() {
                let Some(position) = calls.get(word) else { continue };
                let mut after = body.get(at + 1..).unwrap_or_default().iter();
                // Template arguments may come first.
                after.by_ref().take(MAX_CALL_TOKENS).find(|token| **token == "(");
                let given = arguments(after.as_slice()).enumerate();
                let given = given.filter(|(at, _)| position.is_none_or(|wanted| wanted == *at));
                let words: Vec<_> = given.flat_map(|(_, it)| it).filter(|it| is_word(it)).collect();
                let named: Vec<_> = words.iter().filter_map(|word| aliases.get(*word)).collect();
                if named.is_empty() && *name != "main" && words.iter().any(|it| params.contains(it))
                {
                    writers.insert(*name, None);
                } else {
                    found.writes_unnamed |= named.is_empty();
                    found.written.extend(named.into_iter().map(|name| String::from(*name)));
                }
            }
        }
    }

    let mut declarator = None;
    let mut in_brackets = 0_u32;
    for token in outside {
        match token {
            "[" => in_brackets += 1,
            "]" => in_brackets = in_brackets.saturating_sub(1),
            _ if in_brackets > 0 => {}
            "=" | "{" => found.initialised.extend(declarator.take().map(String::from)),
            "," | ";" => declarator = None,
            _ if names.contains(token) => declarator = Some(token),
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    fn read(source: &str) -> super::SourceFacts {
        super::read(source, &["a", "b", "c"].into())
    }

    fn sorted(names: std::collections::HashSet<String>) -> String {
        names.into_iter().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    #[test]
    fn host_writes_are_found_through_wrappers() {
        for (source, written) in [
            ("int main() { CHECK(cudaMemcpyToSymbol(n::a, f(b, 1), sizeof b)); }", "a"),
            ("void f() { cudaGetSymbolAddress((void **)&a, b); cudaMemcpyFromSymbol(p, c); }", "b"),
            ("#define SET(s, v) cudaMemcpyToSymbol(s, &v, 4)\nvoid f() { SET(c, x); g(a); }", "c"),
            (
                "struct S { template <class T> void up(T &to) const { cudaMemcpyToSymbolAsync(to); } };
                 template <class T> void all(T &to) { s.up<T>(to); } int main() { all(b); }",
                "b",
            ),
            ("#define TAPS b\nvoid f() { cudaMemcpyToSymbol(TAPS, p); }", "b"),
            ("void f() { // cudaMemcpyToSymbol(a, p);\n puts(\"cudaMemcpyToSymbol(b)\"); }", ""),
        ] {
            assert_eq!(sorted(read(source).written), written, "{source}");
            assert!(!read(source).writes_unnamed, "{source}");
        }
        assert!(read("void f() { void *p = &a; cudaMemcpyToSymbol(p); }").writes_unnamed);
    }

    #[test]
    fn only_branches_that_are_certainly_not_compiled_are_left_out() {
        for (condition, written) in [
            ("#if 0", "b"),
            ("#ifdef CUSTOM_TUNE", "b"),
            ("#define TUNE 0\n#if TUNE", "b"),
            ("#define TUNE\n#undef TUNE\n#if defined(TUNE)", "b"),
            ("#if 0\n#define TUNE\n#endif\n#ifdef TUNE", "b"),
            ("#if 1\n#elif 1", ""),
            ("#define TUNE\n#ifdef TUNE", "a"),
            ("#if !defined TUNE", "a"),
            ("#ifndef __CUDACC_RTC__", "ab"),
            ("#if N > 1", "ab"),
            ("#if N > 1\n#define TUNE\n#endif\n#ifndef TUNE", "ab"),
        ] {
            let source = format!(
                "void f() {{\n{condition}\ncudaMemcpyToSymbol(a);\n#else\ncudaMemcpyToSymbol(b);\n#endif\n}}"
            );
            assert_eq!(sorted(read(&source).written), written, "{source}");
        }
    }

    #[test]
    fn an_assignment_is_no_initialiser() {
        let source =
            "namespace n { __constant__ __align__(8) float a[N[0]][2] = {0}, b[2], d = 1; }
            __constant__ int c{}; void f(int b = 1) { b = 2; }";
        assert_eq!(sorted(read(source).initialised), "ac");
    }
}
