//! Plays a range of seeds on all cores.

use crate::coverage::Coverage;
use crate::simulation::play;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

const VARIABLE: &str = "TERCET_SIM_SEEDS";
/// Enough to reach every branch.
const USUAL: Range<u64> = 0..3000;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var(VARIABLE) else { return USUAL };
    let number = |text: &str| text.parse::<u64>().expect("give a seed, or a range such as 0..1000");
    match text.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&text)..number(&text) + 1,
    }
}

pub fn message(panic: &(dyn std::any::Any + Send)) -> String {
    let text = panic.downcast_ref::<&str>().map(|text| text.to_string());
    text.or(panic.downcast_ref::<String>().cloned()).unwrap_or_default()
}

#[test]
fn every_seed_keeps_every_promise() {
    let seeds = seeds();
    let count = seeds.end - seeds.start;
    let queue = Mutex::new(seeds);
    let (coverage, failures) = (Mutex::new(Coverage::default()), Mutex::new(BTreeMap::new()));
    let work = || {
        while let Some(seed) = { queue.lock().unwrap().next() } {
            match std::panic::catch_unwind(|| play(seed, count == 1)) {
                Ok(reached) => coverage.lock().unwrap().add(&reached),
                Err(panic) => {
                    let text = message(&*panic);
                    let kind: String = text.chars().filter(|c| !c.is_numeric()).take(60).collect();
                    let mut failures = failures.lock().unwrap();
                    failures.entry(kind).or_insert((Vec::new(), text)).0.push(seed);
                }
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let describe = |(seeds, text): (Vec<u64>, _)| {
        format!("{} seeds, such as {:?}: {text}\n", seeds.len(), &seeds[..seeds.len().min(10)])
    };
    let failures: String = failures.into_inner().unwrap().into_values().map(describe).collect();
    assert!(
        failures.is_empty(),
        "\n{failures}Set {VARIABLE} to one, and run this test again to see its trace."
    );
    let coverage = coverage.into_inner().unwrap();
    coverage.0.iter().for_each(|((group, name), times)| println!("{times:>10} {group}: {name}"));
    if count >= USUAL.end {
        assert_eq!(coverage.missed(), [], "some branches were never reached");
    }
}
