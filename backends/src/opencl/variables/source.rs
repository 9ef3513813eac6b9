//! Finds what looks like a variable in OpenCL C. The compiler says whether each is one.

use super::usage::{Use, use_of};
use crate::opencl::declarations::{Declarator, Item, Scan, Token, declarators, items};
use std::collections::{HashMap, HashSet};
use tercet_lang::lex::{is_word, logical_lines};

/// A declaration with one of these words declares nothing that can change.
const IMMUTABLE: [&str; 5] = ["const", "constant", "__constant", "sampler_t", "extern"];

/// How deep macros that stand for one of those are followed.
const MAX_MACRO_DEPTH: usize = 8;

/// A declaration that may be a variable.
pub(in crate::opencl) struct Candidate {
    pub declarator: Declarator,
    /// The declaration is inside a function, so no other code can name it.
    pub is_in_function: bool,
    /// The declaration says `global`, so it certainly is a variable.
    pub is_certain: bool,
    /// The kernel only reads the variable, and another function writes it.
    pub is_written_elsewhere: bool,
    is_uninitialised: bool,
}

struct Reader<'a> {
    scan: &'a Scan<'a>,
    /// The words of [`IMMUTABLE`], and the macros and typedefs that hold one.
    immutable: HashSet<&'a str>,
    found: Vec<Candidate>,
    /// The tokens of each function, from its parameters on.
    functions: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> Reader<'a> {
    fn read(scan: &'a Scan<'a>) -> Self {
        let mut immutable = HashSet::from(IMMUTABLE);
        for _ in 0..MAX_MACRO_DEPTH {
            let macros =
                scan.bodies.iter().filter(|(_, body)| body.iter().any(|it| immutable.contains(it)));
            immutable.extend(macros.map(|(name, _)| *name).collect::<Vec<_>>());
        }
        let mut reader = Self { scan, immutable, found: Vec::new(), functions: HashMap::new() };
        let (items, mut start) = (items(&scan.code), 0);
        for (at, (token, inside)) in items.iter().enumerate() {
            let head = items.get(start..at).unwrap_or_default();
            match token.text {
                ";" => reader.declaration(head, false),
                "{" if reader.function(head, inside) => {}
                _ => continue,
            }
            start = at + 1;
        }
        reader
    }

    /// Reads a function, if `head` is that of one.
    fn function(&mut self, head: &[Item<'a>], body: &'a [Token<'a>]) -> bool {
        let is_data = |item: &Item<'_>| matches!(item.0.text, "struct" | "union" | "enum" | "=");
        // A macro may stand for the whole head.
        let whole = if head.iter().any(is_data) { &[] } else { head };
        let (([.., (name, _), (Token { text: "(", .. }, params)], _)
        | (_, [.., (name, _), (Token { text: "(", .. }, params)])) =
            (&*self.scan.without_macros(head), whole)
        else {
            return false;
        };
        let [params, tokens] = [*params, body].map(|it| it.iter().map(|token| token.text));
        self.functions.entry(name.text).or_default().extend(params.chain(["{"]).chain(tokens));
        for statement in body.split(|token| token.text == ";") {
            let own = statement.iter().position(|token| token.text == "static");
            self.declaration(
                &items(own.and_then(|at| statement.get(at..)).unwrap_or_default()),
                true,
            );
        }
        true
    }

    /// Adds what a statement declares, unless that is immutable or a pointer. No buffer can hold
    /// an address.
    fn declaration(&mut self, statement: &[Item<'a>], is_in_function: bool) {
        let mut in_initialiser = false;
        let heads = statement.iter().copied().filter(|(token, _)| {
            in_initialiser = (in_initialiser || token.text == "=") && token.text != ",";
            !in_initialiser
        });
        // An initialiser may give an array its length.
        const LENGTH: &[Token<'_>] = &[Token { text: "1", branch: 0 }];
        let sized = |(token, inside): Item<'a>| match (token.text, inside) {
            ("[", []) => (token, LENGTH),
            _ => (token, inside),
        };
        let heads: Vec<_> = heads.map(sized).collect();
        let words: Vec<_> = heads.iter().map(|item| item.0.text).filter(|it| is_word(it)).collect();
        let has = |text| statement.iter().any(|item| item.0.text.trim_start_matches('_') == text);
        let is_immutable = words.iter().any(|word| self.immutable.contains(word));
        let is_function = heads.windows(2).any(|two| {
            matches!(two, [(name, _), (Token { text: "(", .. }, _)] if !self.scan.takes_arguments(name.text))
        });
        let names_only_a_type =
            matches!(*words, [_] | ["struct" | "union" | "enum", _]) && !has("{");
        if has("typedef") {
            self.immutable.extend(words.last().filter(|_| is_immutable));
        } else if !(is_immutable || is_function || names_only_a_type) {
            let (is_certain, is_uninitialised, is_written_elsewhere) =
                (has("global"), !has("="), false);
            let candidate = |declarator| Candidate {
                declarator,
                is_in_function,
                is_certain,
                is_written_elsewhere,
                is_uninitialised,
            };
            self.found
                .extend(declarators(&self.scan.without_macros(&heads)).into_iter().map(candidate));
        }
    }
}

/// The source with [`Scan`]'s branch macros, and its candidates. `expanded` is the same source after a
/// preprocessor, or empty; it shows what macros declare.
pub(in crate::opencl) fn candidates(
    source: &str,
    expanded: &str,
    entry: &str,
) -> (String, Vec<Candidate>) {
    let lines = [source, expanded].map(|text| logical_lines(text).collect::<Vec<_>>());
    let [scan, expanded] = lines.each_ref().map(|lines| Scan::new(lines));
    let (Reader { mut found, mut functions, .. }, expanded) =
        (Reader::read(&scan), Reader::read(&expanded));
    let known: HashSet<_> = found.iter().map(|it| it.declarator.name.clone()).collect();
    found.extend(expanded.found.into_iter().filter(|it| !known.contains(&it.declarator.name)));
    match expanded.functions.contains_key(entry) {
        true => functions = expanded.functions,
        false => functions.extend(scan.bodies.clone()),
    }
    let (mut pending, mut reached) = (vec![entry], HashSet::new());
    while let Some(word) = pending.pop() {
        pending.extend(functions.get(word).filter(|_| reached.insert(word)).into_iter().flatten());
    }
    for Candidate { declarator, is_uninitialised, is_written_elsewhere, .. } in &mut found {
        let [own, others] = [true, false].map(|is_own| {
            let chosen = functions.iter().filter(|(name, _)| reached.contains(*name) == is_own);
            chosen.filter_map(|(_, tokens)| use_of(declarator, tokens)).max()
        });
        let writes = if *is_uninitialised { Use::Escape } else { Use::Write };
        *is_written_elsewhere = own.is_some_and(|own| own < Use::Write) && others >= Some(writes);
    }
    (scan.instrumented.clone(), found)
}

#[cfg(test)]
mod tests {
    /// Each name, with `!` if a function hides it and `?` if it is written elsewhere.
    fn found(source: &str) -> String {
        let mark = |is: bool, mark| if is { mark } else { "" };
        let listed = |it: &super::Candidate| {
            [&*it.declarator.name, mark(it.is_in_function, "!"), mark(it.is_written_elsewhere, "?")]
                .concat()
        };
        super::candidates(source, "", "k").1.iter().map(listed).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn what_cannot_change_is_no_candidate() {
        let source =
            "#define C __constant\n#define TABLE C\n#define DECLARE(x) int x(void)\n#define p q
            TABLE float a[] = {1}; constant int b = 2; const sampler_t c = 0; struct S; DECLARE(d);
            struct S { int e; }; typedef struct { int f; } T; enum E { G, H }; float i(float j);
            typedef const int fixed; global fixed r[2] = {1}; static int p(int x);
            static inline int l(int m) { static TABLE int n = 1; int o; return n; }";
        assert_eq!(found(source), "");
    }

    #[test]
    fn variables_are_found_wherever_they_stand() {
        let source = "#define KERNEL(name) kernel void name()
            global uint a = f(1, 2), b[] = {1, 2}; struct { int x; } c[2][3];
            #ifdef WIDE\nint twice(long x) {\n#else\nint twice(int x) {\n#endif\nreturn 2 * x; }
            KERNEL(other) {} __attribute__((aligned(16))) volatile float d;
            kernel __attribute__((x)) void k() { if (a) { static global int e = 1; } }";
        assert_eq!(found(source), "a b c d e!");
    }

    #[test]
    fn a_write_by_another_kernel_is_told_from_a_read() {
        for (declared, other, own, expected) in [
            ("t[2]", "t[a[0]] += 1", "f(t[0] == 1)", "t?"),
            ("t[2]", "t[0] <<= 1", "f(t)", "t?"),
            ("t[2]", "fill(t)", "f(t[0])", "t?"),
            ("t[2] = {1}", "f(t)", "f(t)", "t"),
            ("t", "a[t] = t == 1", "f(t)", "t"),
            ("t", "s.t = 1; int t = 2", "f(t)", "t"),
            ("t", "t = 0", "atomic_inc(&t)", "t"),
            ("t", "t = 0", "", "t"),
        ] {
            let source = format!(
                "int {declared}; kernel void init(int n) {{ {other}; }} kernel void k() {{ {own}; }}"
            );
            assert_eq!(found(&source), expected, "{source}");
        }
    }
}
