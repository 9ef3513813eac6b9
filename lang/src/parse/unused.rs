//! Finds what one kernel needs of its file by names alone, so the rest need not be in the language.

use super::KEYWORDS;
use crate::token::{Token, is_listed};
use std::collections::HashMap;

/// A declaration or a function, at file scope.
#[derive(Default)]
struct Item {
    tokens: Vec<Token>,
    /// The places of the tokens that may be the names which it declares.
    names: Vec<usize>,
}

fn items(tokens: Vec<Token>) -> Vec<Item> {
    let (mut items, mut item, mut depth) = (Vec::new(), Item::default(), 0_usize);
    let (mut has_parameters, mut has_value, mut has_enum) = (false, false, false);
    for token in tokens {
        let is_name = |it: &Token| it.is_word() && !is_listed(KEYWORDS, &it.text);
        if item.tokens.last().is_some_and(is_name) {
            let ends_name = is_listed("( [ { = , ; __attribute__", &token.text) && depth == 0;
            has_parameters |= ends_name && token.is("(") && !has_value;
            item.names.extend((ends_name || has_enum).then(|| item.tokens.len() - 1));
        }
        has_value |= depth == 0 && token.is("=");
        has_enum |= token.is("enum") && !has_parameters;
        depth += usize::from(is_listed("( [ {", &token.text));
        depth = depth.saturating_sub(is_listed(") ] }", &token.text).into());
        let is_last = depth == 0 && (token.is(";") || has_parameters && token.is("}"));
        item.tokens.push(token);
        if is_last {
            items.push(std::mem::take(&mut item));
            (has_parameters, has_value, has_enum) = Default::default();
        }
    }
    items.push(item);
    items
}

/// The tokens of the items that `entry` reaches. `None` if no item declares it.
pub(crate) fn without_unused(tokens: Vec<Token>, entry: &str) -> Option<Vec<Token>> {
    let items = items(tokens);
    let mut declaring = HashMap::<_, Vec<_>>::new();
    for (at, Item { tokens, names }) in items.iter().enumerate() {
        for name in names.iter().filter_map(|name| tokens.get(*name)) {
            declaring.entry(&*name.text).or_default().push(at);
        }
    }
    let mut pending = declaring.remove(entry)?;
    let nameless = items.iter().enumerate().filter(|(_, item)| item.names.is_empty());
    pending.extend(nameless.map(|(at, _)| at));
    let mut is_needed = vec![false; items.len()];
    while let Some(at) = pending.pop() {
        if !std::mem::replace(is_needed.get_mut(at)?, true) {
            let used = items.get(at)?.tokens.iter();
            pending.extend(used.filter_map(|token| declaring.remove(&*token.text)).flatten());
        }
    }
    let needed = items.into_iter().zip(is_needed).filter(|(_, is_needed)| *is_needed);
    Some(needed.flat_map(|(item, _)| item.tokens).collect())
}

#[cfg(test)]
mod tests {
    use crate::testing::{refusal, with_program};

    const FILE: &str = "
const sampler_t NEAREST = CLK_FILTER_NEAREST;
typedef struct __attribute__((aligned(16))) { int a; } Pair, *Place;
typedef union { char a; long b; } Uneven;
enum { FIRST, SECOND };
__constant int TABLE[] = {SECOND, sizeof(Pair)}, OTHER = 2;
int later(Place p);
Pair jumping(void) { goto end; end: ; }
kernel void other(read_only image2d_t from) { read_imagef(from, NEAREST, (int2)0); }
__attribute__((reqd_work_group_size(1, 1, 1))) kernel void k(global int* y) {
    Pair pair = {OTHER}; *y = later(&pair); MORE
}
int later(Place p) { return TABLE[p->a]; }";

    #[test]
    fn what_the_kernel_does_not_reach_may_be_outside_the_language() {
        assert_eq!(with_program(&FILE.replace("MORE", ""), |it| it.functions.len()), 2);
    }

    #[test]
    fn what_it_reaches_may_not() {
        for (more, says) in [("jumping();", "k.cl:8: error: `goto`"), ("Uneven u;", "k.cl:4: ")] {
            let message = refusal(&FILE.replace("MORE", more));
            assert!(message.starts_with(says), "{message}");
        }
    }
}
