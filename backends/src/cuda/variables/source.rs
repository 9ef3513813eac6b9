//! Reads from a `.cu` file which variables its host code writes, and which have an initialiser.

use std::collections::{HashMap, HashSet};
use tercet_lang::lex::{is_word, logical_lines, words_and_marks};

/// The runtime's calls that write a variable or give away its address, and which argument it is.
const WRITERS: [(&str, usize); 4] = [
    ("cudaMemcpyToSymbol", 0),
    ("cudaMemcpyToSymbolAsync", 0),
    ("cudaGetSymbolAddress", 1),
    ("cudaGraphAddMemcpyNodeToSymbol", 4),
];

/// Wrappers of wrappers are followed this deep.
const MOST_WRAPPERS: usize = 8;
/// So that the time stays linear where calls nest deeply.
const LONGEST_CALL: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Findings {
    pub written: HashSet<String>,
    /// Host code writes a variable whose name could not be followed to the call.
    pub writes_unnamed: bool,
    pub initialised: HashSet<String>,
}

/// The lines of `source`, but for branches of an `#if` that are surely not in force.
fn active_lines(source: &str) -> Vec<String> {
    // Each macro's value, where it is surely defined.
    let mut macros = HashMap::<String, Option<String>>::new();
    // Whether each open branch is in force, and whether an earlier one of its `#if` was.
    let mut branches = Vec::<(Option<bool>, Option<bool>)>::new();
    let (mut lines, mut skipped, mut doubtful) = (Vec::new(), 0, 0);
    for line in logical_lines(source) {
        let words = words_and_marks(&line.code);
        let value = |name: &str| match macros.get(name) {
            // The compiler and its headers define such names.
            None if ["_", "CUDA", "CU_", "CUB_", "CCCL", "THRUST"]
                .iter()
                .any(|it| name.starts_with(it)) =>
            {
                None
            }
            None => Some(None),
            Some(value) => value.as_deref().map(Some),
        };
        let defined = |name: &str| value(name).map(|value| value.is_some());
        let holds = |condition: &[&str]| match *condition {
            ["defined", name] | ["defined", "(", name, ")"] => defined(name),
            [word] if is_word(word) => Some(value(word)?.unwrap_or("0").parse::<u64>().ok()? != 0),
            [number] => Some(number.parse::<u64>().ok()? != 0),
            _ => None,
        };
        let holds = |condition: &[&str]| match *condition {
            ["!", ref rest @ ..] => holds(rest).map(|it| !it),
            _ => holds(condition),
        };
        let (closes, opens) = match *words {
            ["#", "ifdef", name] => (false, Some(defined(name))),
            ["#", "ifndef", name] => (false, Some(defined(name).map(|it| !it))),
            ["#", "if", ref condition @ ..] => (false, Some(holds(condition))),
            ["#", "elif", ref condition @ ..] => (true, Some(holds(condition))),
            ["#", "else", ..] => (true, Some(Some(true))),
            ["#", "endif", ..] => (true, None),
            _ => (false, None),
        };
        let mut taken = Some(false);
        if let Some((was, earlier)) = branches.pop_if(|_| closes) {
            skipped -= usize::from(was == Some(false));
            doubtful -= usize::from(was.is_none());
            taken = if earlier == Some(true) || was == Some(false) { earlier } else { was };
        }
        if let Some(holds) = opens {
            let now = match (taken, holds) {
                (Some(true), _) | (_, Some(false)) => Some(false),
                _ => taken.and(holds),
            };
            skipped += usize::from(now == Some(false));
            doubtful += usize::from(now.is_none());
            branches.push((now, taken));
        }
        match *words {
            _ if skipped > 0 => continue,
            ["#", "define", name, ref body @ ..] => {
                macros.insert(name.into(), (doubtful == 0).then(|| body.concat()));
            }
            ["#", "undef", name] if doubtful == 0 => _ = macros.remove(name),
            ["#", "undef", name] => _ = macros.insert(name.into(), None),
            ["#", ..] => continue,
            _ => {}
        }
        lines.push(line.code);
    }
    lines
}

/// The arguments of a call, from after its `(`.
fn arguments<'a, 'b>(rest: &'a [&'b str]) -> impl Iterator<Item = &'a [&'b str]> {
    let nesting = |token: &str| i64::from(token == "(") - i64::from(token == ")");
    let mut depth = 0;
    let inside = rest.iter().take(LONGEST_CALL).take_while(|token| {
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

/// `names` are those of the file's variables, without their namespaces.
pub(super) fn read(source: &str, names: &HashSet<&str>) -> Findings {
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

    let mut found = Findings::default();
    let mut writers: HashMap<_, _> = WRITERS.map(|(name, at)| (name, Some(at))).into();
    for _ in 0..MOST_WRAPPERS {
        let calls = std::mem::take(&mut writers);
        for Definition { name, params, body } in &definitions {
            for (at, word) in body.iter().enumerate() {
                let Some(position) = calls.get(word) else { continue };
                let mut after = body.get(at + 1..).unwrap_or_default().iter();
                // Template arguments may come first.
                after.by_ref().take(LONGEST_CALL).find(|token| **token == "(");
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
    fn read(source: &str) -> super::Findings {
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
    fn only_branches_that_are_surely_not_in_force_are_left_out() {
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
