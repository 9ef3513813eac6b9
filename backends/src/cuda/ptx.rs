//! Reads from PTX which variables a module has, and what one kernel does with each.

use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};

/// The most that code does with a variable's address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Use {
    #[default]
    None,
    Load,
    /// The address goes where it cannot be followed, such as into a call.
    Escape,
    Store,
}

/// A variable of the module.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Declared {
    pub symbol: String,
    pub size: u64,
    pub is_constant: bool,
    pub is_managed: bool,
    /// The variable does not start as zeros.
    pub has_value: bool,
    /// The use by the kernel, and by all that the kernel may call.
    pub own_use: Use,
    /// The use by the module's other functions.
    pub other_use: Use,
}

/// Instructions whose result may be an address into what an operand points to.
const ARITHMETIC: [&str; 14] = [
    "mov", "cvta", "cvt", "add", "sub", "mad", "mul", "selp", "and", "or", "xor", "shl", "shr",
    "min",
];

/// Words and punctuation, without comments and without the directives that end with their line.
fn tokens(ptx: &str) -> Vec<&str> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || "_$%.:@!".contains(c);
    let ends_with_line = [".version", ".target", ".address_size", ".file", ".loc"];
    let mut tokens = Vec::new();
    for line in ptx.lines().filter_map(|line| line.split("//").next()) {
        if line.split_whitespace().next().is_some_and(|first| ends_with_line.contains(&first)) {
            continue;
        }
        for piece in line.split_inclusive(|c| !in_word(c)) {
            let (word, punctuation) = piece.split_at(piece.trim_end_matches(|c| !in_word(c)).len());
            tokens.extend([word, punctuation.trim()].into_iter().filter(|token| !token.is_empty()));
        }
    }
    tokens
}

/// Splits off one declaration or definition, as its head and its initialiser or body.
fn item<'a, 'b>(rest: &mut &'a [&'b str]) -> Option<(&'a [&'b str], &'a [&'b str])> {
    let head = rest.split_off(..rest.iter().position(|it| matches!(*it, ";" | "=" | "{"))?)?;
    let (is_body, mut depth) = (rest.first() == Some(&"{"), 0);
    let end = rest.iter().position(|token| {
        depth += i64::from(*token == "{") - i64::from(*token == "}");
        depth == 0 && (is_body || *token == ";")
    })?;
    Some((head, rest.split_off(..=end)?.get(1..)?))
}

/// The declared name: the first word that is not a directive, a number, or in round brackets.
fn name<'a>(head: &[&'a str]) -> Option<&'a str> {
    let mut depth = 0;
    head.iter().copied().find(|token| {
        depth += i64::from(*token == "(") - i64::from(*token == ")");
        depth == 0 && token.starts_with(|c: char| c.is_ascii_alphabetic() || "_$%".contains(c))
    })
}

fn declared(head: &[&str], initialiser: &[&str]) -> Option<Declared> {
    let has = |word| head.contains(&word);
    ((has(".global") || has(".const")) && !has(".extern") && !has(".entry") && !has(".func"))
        .then_some(())?;
    let number = |token: &str, prefixes: &[&str]| {
        prefixes.iter().find_map(|prefix| token.strip_prefix(prefix)?.parse::<u64>().ok())
    };
    let bits = head.iter().find_map(|token| number(token, &[".b", ".u", ".s", ".f"]))?;
    let width = head.iter().find_map(|token| number(token, &[".v"])).unwrap_or(1);
    let mut lengths = head.windows(2).filter(|pair| pair.first() == Some(&"["));
    let count =
        lengths.try_fold(width, |count, pair| count.checked_mul(pair.last()?.parse().ok()?))?;
    Some(Declared {
        symbol: name(head)?.into(),
        size: count.checked_mul(bits / 8)?,
        is_constant: has(".const"),
        is_managed: has(".managed"),
        has_value: !initialiser.is_empty(),
        ..Declared::default()
    })
}

/// For each register or symbol of a function: what is done with it, and the registers made from it.
fn flows<'a>(body: &[&'a str]) -> HashMap<&'a str, (Use, Vec<&'a str>)> {
    let mut flows = HashMap::<_, (Use, Vec<_>)>::new();
    for statement in body.split(|token| *token == ";") {
        let is_prefix = |token: &&str| {
            matches!(*token, "{" | "}" | ":") || token.starts_with('@') || token.ends_with(':')
        };
        let mut tokens = statement.iter().copied().skip_while(is_prefix);
        let opcode = tokens.next().and_then(|it| it.split('.').next()).unwrap_or_default();
        let (mut results, mut is_first, mut in_address, mut in_list) = (vec![], true, false, false);
        for token in tokens.filter(|_| !opcode.is_empty()) {
            match token {
                "[" | "]" => in_address = token == "[",
                "{" | "}" => in_list = token == "{",
                "," => is_first &= in_list,
                _ if ARITHMETIC.contains(&opcode) && is_first => results.push(token),
                _ if ARITHMETIC.contains(&opcode) => {
                    flows.entry(token).or_default().1.extend(&results);
                }
                _ => {
                    let usage = match opcode {
                        "ld" | "ldu" | "prefetch" | "prefetchu" | "setp" | "isspacep" => Use::Load,
                        "st" | "atom" | "red" if in_address => Use::Store,
                        _ => Use::Escape,
                    };
                    let (so_far, _) = flows.entry(token).or_default();
                    *so_far = usage.max(*so_far);
                }
            }
        }
    }
    flows
}

fn use_of(symbol: &str, flows: &HashMap<&str, (Use, Vec<&str>)>) -> Use {
    let (mut pending, mut seen, mut most) = (vec![symbol], HashSet::new(), Use::None);
    while let Some(word) = pending.pop() {
        if let Some((usage, results)) = flows.get(word).filter(|_| seen.insert(word)) {
            most = most.max(*usage).max(Use::Load);
            pending.extend(results);
        }
    }
    most
}

/// The module's variables, with what the kernel `entry` does to them.
pub(super) fn variables(ptx: &str, entry: &str) -> Vec<Declared> {
    let tokens = tokens(ptx);
    let mut rest = &*tokens;
    let items: Vec<_> = std::iter::from_fn(|| item(&mut rest)).collect();
    let mut variables: Vec<_> = items.iter().filter_map(|(head, it)| declared(head, it)).collect();
    if variables.is_empty() {
        return variables;
    }
    let defined = items.iter().filter(|(_, body)| !body.is_empty());
    let defined = defined.filter_map(|&(head, body)| Some((name(head)?, (head, body))));
    let mut unreached: HashMap<_, _> = defined.clone().collect();
    let mut pending = vec![entry];
    while let Some(word) = pending.pop() {
        pending.extend(unreached.remove(word).map_or(&[][..], |(_, body)| body));
    }
    let indices: HashMap<_, _> = variables.iter().map(|it| it.symbol.clone()).zip(0..).collect();
    for (owner, (head, body)) in defined {
        let is_function = head.contains(&".entry") || head.contains(&".func");
        let flows = match is_function {
            true => flows(body),
            false => body.iter().map(|word| (*word, (Use::Escape, Vec::new()))).collect(),
        };
        for word in flows.keys() {
            let found = indices.get(*word).and_then(|&at: &usize| variables.get_mut(at));
            let Some(variable) = found else { continue };
            let usage = use_of(word, &flows);
            let usage = if variable.is_constant { usage.min(Use::Load) } else { usage };
            let is_own = !unreached.contains_key(owner);
            let so_far = if is_own { &mut variable.own_use } else { &mut variable.other_use };
            *so_far = usage.max(*so_far);
        }
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::Use::*;

    #[test]
    fn addresses_are_followed_through_registers_calls_and_initialisers() {
        let ptx = "
.version 8.0
.global .align 4 .u32 loaded = 7; // .global .u32 comment;
.global .align 4 .b8 stored[4][2];
.global .attribute(.managed) .align 8 .v2 .f32 passed;
.global .u16 pointed_to;
.global .u64 pointer = generic(pointed_to);
.const .align 4 .b8 table[12] = {1, 2};
.global .u32 others;
.extern .global .u32 elsewhere;
.func (.param .b32 result) helper(.param .b64 p);
.visible .entry k(.param .u64 .ptr .global .align 4 p) .maxntid 64, 1, 1 {
    .reg .b64 %rd<9>;
    .loc 1 2 3
    mov.u64 %rd1, loaded; cvta.global.u64 %rd2, %rd1;
$L1: @!%p1 ld.global.nc.L1::evict_last.u32 %r1, [%rd2+4];
    st.global.u32 [%rd8], %r1;
    mov.u64 %rd3, passed; mov.u64 %rd4, table;
    { .param .b64 a; st.param.b64 [a], %rd3; st.param.b64 [a], %rd4; call.uni (r), helper, (a); }
    ld.global.u64 %rd5, [pointer];
}
.func (.param .b32 result) helper(.param .b64 p) {
    mov.u64 %rd1, stored; mov.b64 {%r1, %r2}, %rd1; mov.b64 %rd2, {%r3, %r2};
    atom.global.inc.u32 %r4, [%rd2], %r5;
}
.entry other() { st.global.u32 [others], 1; st.global.u32 [loaded], 1; }";
        let found = super::variables(ptx, "k");
        let found: Vec<_> =
            found.iter().map(|it| (&*it.symbol, it.size, it.own_use, it.other_use)).collect();
        let expected = [
            ("loaded", 4, Load, Store),
            ("stored", 8, Store, None),
            ("passed", 8, Escape, None),
            ("pointed_to", 2, Escape, None),
            ("pointer", 8, Load, None),
            ("table", 12, Load, None),
            ("others", 4, None, Store),
        ];
        assert_eq!(found, expected);
    }
}
