//! Checks the constant answers.

use super::*;
use crate::checks::known_answer::pattern;
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

#[track_caller]
pub(crate) fn assert_wrong(outcome: Result<(), Failure>, words: &str) {
    let failure = outcome.unwrap_err();
    assert_eq!((failure.kind, failure.blame), (ErrorKind::Mismatch, Blame::Hardware), "{failure}");
    assert!(failure.message.contains(words), "{failure}");
}

#[test]
fn the_constant_answers_equal_what_the_host_computes() {
    let found = sums(&bytemuck::pod_read_unaligned(&pattern(4 * ITEMS)));
    assert_eq!(ANSWERS.map(|(_, sums)| sums), found, "{found:#010x?}");
}

#[test]
fn the_first_part_alone_shows_every_bit_of_a_word_both_ways() {
    let [(_, sums), ..] = ANSWERS;
    assert_eq!(sums.iter().fold(0, |ones, word| ones | word), u32::MAX);
    assert_eq!(sums.iter().fold(0, |zeros, word| zeros | !word), u32::MAX);
}
