//! A quick look at OpenCL C or CUDA for signs that its work-items could race.
//!
//! This is a hint, and proves nothing either way. It decides only how much evidence it takes to
//! blame a lane, so in doubt it says yes.

use crate::lex::{Token, is_word, tokens};
use std::collections::{HashMap, HashSet};

/// What work-items use to share memory or wait for each other.
const COOPERATION: [&str; 5] = ["barrier", "__syncthreads", "__shared__", "__local", "local"];
const WORK_ITEM_IDS: [&str; 3] = ["get_global_id", "get_local_id", "threadIdx"];

/// False if each work-item plainly stores only to elements of its own: every stored array is always
/// indexed in one way, by an expression of the work-item's id and of nothing that was loaded.
pub fn may_race(text: &str) -> bool {
    let code: Vec<_> = tokens(text).filter(Token::is_code).map(|token| token.text).collect();
    let cooperates = |word: &&str| word.starts_with("atom") || COOPERATION.contains(word);
    let statements = || code.split(|token| matches!(*token, ";" | "{" | "}"));
    if code.iter().any(cooperates) || statements().any(stores_through_pointer) {
        return true;
    }
    let by_work_item = derived(statements(), &WORK_ITEM_IDS);
    let from_memory = derived(statements(), &["["]);
    let is_own = |index: &[&str]| {
        index.iter().any(|token| by_work_item.contains(token))
            && !index
                .iter()
                .any(|it| from_memory.contains(it) || ["%", "/", "&", ">>"].contains(it))
    };
    let subscripts = subscripts(&code);
    let private: HashSet<_> =
        subscripts.iter().filter(|it| it.declares).map(|it| it.array).collect();
    let mut stores = HashMap::new();
    for store in subscripts.iter().filter(|it| it.is_store && !private.contains(it.array)) {
        if !is_own(store.index) {
            return true;
        }
        stores.insert(store.array, store.index);
    }
    subscripts.iter().any(|it| stores.get(it.array).is_some_and(|index| *index != it.index))
}

fn is_assignment(token: &str) -> bool {
    matches!(token, "++" | "--")
        || token.ends_with('=') && !matches!(token, "==" | "!=" | "<=" | ">=")
}

/// Whether a statement assigns to `*p`, `p->field` or `MACRO(...)`.
fn stores_through_pointer(statement: &[&str]) -> bool {
    let is_store = |token: &str| is_assignment(token) && token.ends_with('=');
    statement.iter().any(|token| is_assignment(token)) && statement.first() == Some(&"*")
        || statement.windows(2).any(|pair| matches!(pair, [")", next] if is_store(next)))
        || statement.windows(3).any(|three| matches!(three, ["->", _, next] if is_assignment(next)))
        || statement
            .windows(4)
            .any(|four| matches!(four, [")" | "else", "*", _, next] if is_store(next)))
}

/// The `sources`, and each name that is assigned in a statement that has one of those before it.
fn derived<'a>(
    statements: impl Iterator<Item = &'a [&'a str]>,
    sources: &[&'a str],
) -> HashSet<&'a str> {
    let mut names: HashSet<_> = sources.iter().copied().collect();
    for statement in statements {
        if statement.iter().any(|token| names.contains(token)) {
            names.extend(statement.windows(2).filter_map(|pair| match *pair {
                [name, next] if is_word(name) && is_assignment(next) => Some(name),
                _ => None,
            }));
        }
    }
    names
}

/// One `array[index]`.
struct Subscript<'a> {
    array: &'a str,
    index: &'a [&'a str],
    is_store: bool,
    /// It follows a type, so the array is a work-item's own.
    declares: bool,
}

fn subscripts<'a>(code: &'a [&'a str]) -> Vec<Subscript<'a>> {
    let (mut open, mut found) = (Vec::new(), Vec::new());
    for (at, &token) in code.iter().enumerate() {
        open.extend((token == "[").then_some(at));
        let Some(start) = open.pop_if(|_| token == "]") else { continue };
        let part = |range| code.get(range).unwrap_or_default();
        let [.., before, array] = *part(0..start) else { continue };
        let mut after = part(at + 1..code.len());
        while let [".", _, rest @ ..] = after {
            after = rest;
        }
        found.push(Subscript {
            array,
            index: part(start + 1..at),
            is_store: matches!(before, "++" | "--")
                || after.first().is_some_and(|it| is_assignment(it)),
            declares: is_word(before) && !matches!(before, "return" | "else" | "do"),
        });
    }
    found
}

#[cfg(test)]
mod tests {
    use super::may_race;

    fn kernel(body: &str) -> String {
        format!(
            "kernel void k(global int *x, global int *y) {{ int i = get_global_id(0); {body} }}"
        )
    }

    #[test]
    fn stores_to_a_work_items_own_elements_cannot_race() {
        for body in [
            "y[i] = 2 * x[i] + y[i];",
            "if (i > 0 && i <= 9) y[i] = x[i - 1] + x[x[i]]; // y[0] += 1",
            "int sum[2] = {0}; for (int j = 0; j < 9; j++) sum[j & 1] += x[j]; y[i] = sum[0];",
            "int at = blockIdx.x * blockDim.x + threadIdx.x; y[3 * at].x++;",
        ] {
            assert!(!may_race(&kernel(body)), "{body}");
        }
    }

    #[test]
    fn shared_elements_atomics_and_local_memory_may_race() {
        for body in [
            "y[x[i] % 16] += 1;",
            "int next = x[i]; int bin = next + i; y[bin] = 1;",
            "y[0] += x[i];",
            "++y[i / 2];",
            "*y += x[i];",
            "if (i > 0) *y = i;",
            "y->count++;",
            "AT(y, i) = 1;",
            "y[i] = y[i + 1];",
            "y[atomic_inc(x)] = i;",
            "local int tile[64];",
        ] {
            assert!(may_race(&kernel(body)), "{body}");
        }
    }
}
