//! Keeps a fault in one run of a compiler from reaching a quorum of lanes.
//!
//! Lanes share compiled code only if two runs of the compiler agree on it. If no two runs agree,
//! as with a compiler that is not deterministic, each lane compiles for itself.

use super::Cache;
use crate::sync::lock;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use tercet_core::Failure;
use tercet_policies::Blame;

/// One more than two, so that one faulty run is outvoted.
const RUNS: [&str; 3] = ["first", "second", "third"];

/// Lanes ask for the same code at about the same time, so a short memory is enough.
const REMEMBERED: usize = 16;

/// Raise this when the meaning or the encoding of cache entries changes.
const FORMAT: u32 = 6;

/// Who will run the compiled code.
#[derive(Clone, Copy, Debug)]
pub enum CompileFor<'a> {
    /// The lane with this id.
    Lane(&'a str),
    /// Any lane that later loads the prebuilt image.
    Image,
}

/// The encoded result that two runs gave, or `None` if no two did.
type Confirmed = Result<Option<Vec<u8>>, Failure>;

/// Locked during the compilation, so that other lanes wait for the result.
type SharedResult = Arc<Mutex<Option<Confirmed>>>;

/// Runs and cross-checks the compilations of one worker's lanes.
pub struct CompileChecker {
    cache: Cache,
    has_one_lane: bool,
    recent: Mutex<VecDeque<(blake3::Hash, SharedResult)>>,
}

/// One piece of work for a compiler.
pub struct Compilation<'a, T, Setting> {
    /// The text to compile.
    pub source: &'a str,
    /// All else that the result depends on.
    pub setting: Setting,
    /// Runs the compiler, given a name for the run. Runs with different names must not share the
    /// compiler's own cache.
    pub run: &'a dyn Fn(&str) -> Result<T, Failure>,
    /// Whether two results are the same code.
    pub same: fn(&T, &T) -> bool,
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>, Failure> {
    postcard::to_stdvec(value).map_err(|error| Failure::resources(error.to_string()))
}

impl CompileChecker {
    /// For a worker with this many lanes.
    pub fn new(cache: Cache, lanes: u32) -> Self {
        Self { cache, has_one_lane: lanes == 1, recent: Mutex::default() }
    }

    /// A result that two runs agree on, or else one that only this lane will use.
    pub fn get<T: Serialize + DeserializeOwned>(
        &self,
        consumer: CompileFor<'_>,
        compile: Compilation<'_, T, impl Serialize>,
    ) -> Result<T, Failure> {
        let Compilation { source, setting, run, .. } = &compile;
        let key = blake3::hash(&encode(&(env!("CARGO_PKG_VERSION"), FORMAT, source, setting))?);
        let cache = if reads_own_headers(source) { &Cache::default() } else { &self.cache };
        let body = match consumer {
            CompileFor::Lane(lane) if self.has_one_lane && *cache == Cache::default() => {
                return run(lane);
            }
            _ => self.once(key, || cache.get_or_build(&key, || confirm(&compile)))?,
        };
        match (body.and_then(|body| postcard::from_bytes(&body).ok()), consumer) {
            (Some(confirmed), _) => Ok(confirmed),
            (None, CompileFor::Lane(lane)) => cache
                .get_or_build(&blake3::keyed_hash(key.as_bytes(), lane.as_bytes()), || run(lane)),
            (None, CompileFor::Image) => Err(Failure::unsupported(
                "its compiler gave different code in each of three runs, so a corrupted build \
                 could not be detected, and would reach every lane that loads the image; run the \
                 kernel from source, which each lane then compiles for itself",
            )),
        }
    }

    /// Calls `make`, unless another lane has just done so for the same key.
    fn once(&self, key: blake3::Hash, make: impl FnOnce() -> Confirmed) -> Confirmed {
        let mut recent = lock(&self.recent);
        let known = recent.iter().find(|entry| entry.0 == key).map(|entry| Arc::clone(&entry.1));
        let slot = known.unwrap_or_else(|| {
            recent.truncate(REMEMBERED - 1);
            Arc::clone(&recent.push_front_mut((key, Arc::default())).1)
        });
        drop(recent);
        let mut slot = lock(&slot);
        let outcome = slot.take().unwrap_or_else(make);
        // Only a mistake in the source is sure to last. A lack of memory, say, may pass.
        let lasts = outcome.as_ref().err().is_none_or(|failure| failure.blame == Blame::Kernel);
        *slot = lasts.then(|| outcome.clone());
        outcome
    }
}

fn confirm<T: Serialize>(compile: &Compilation<'_, T, impl Serialize>) -> Confirmed {
    let mut earlier = Vec::new();
    for name in RUNS {
        let result = (compile.run)(name)?;
        if earlier.iter().any(|other| (compile.same)(other, &result)) {
            return encode(&result).map(Some);
        }
        earlier.push(result);
    }
    Ok(None)
}

/// Whether the compiler will read a header that may be the user's, which no key covers.
fn reads_own_headers(source: &str) -> bool {
    source.lines().any(|line| {
        let directive = line.trim_start().strip_prefix('#').map(str::trim_start);
        let header = directive.and_then(|text| text.strip_prefix("include")).map(str::trim_start);
        header.is_some_and(|header| !header.starts_with('<') || header.starts_with("</"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::RefCell;

    /// The outcome with a compiler whose runs give `results`, all of which must be used.
    fn get(
        checker: &CompileChecker,
        source: &str,
        consumer: CompileFor<'_>,
        results: &[u32],
    ) -> Option<u32> {
        let left = RefCell::new(results.iter());
        let run = |_: &str| Ok(*left.borrow_mut().next().unwrap());
        let got =
            checker.get(consumer, Compilation { source, setting: (), run: &run, same: u32::eq });
        assert_eq!(left.borrow().len(), 0);
        got.ok()
    }

    #[test]
    fn one_faulty_run_reaches_no_lane_and_no_image() {
        for results in [&[1, 1][..], &[9, 1, 1], &[1, 9, 1]] {
            let folder = tempfile::tempdir().unwrap();
            let worker = || CompileChecker::new(Cache::at(folder.path()), 1);
            assert_eq!(get(&worker(), "", CompileFor::Lane("a"), results), Some(1));
            assert_eq!(get(&worker(), "", CompileFor::Lane("b"), &[]), Some(1));
            assert_eq!(
                get(&CompileChecker::new(Cache::default(), 1), "", CompileFor::Image, results),
                Some(1)
            );
        }
    }

    #[test]
    fn without_a_cache_only_the_lanes_of_one_worker_need_two_runs() {
        assert_eq!(
            get(&CompileChecker::new(Cache::default(), 1), "", CompileFor::Lane("a"), &[1]),
            Some(1)
        );
        let three = CompileChecker::new(Cache::default(), 3);
        assert_eq!(get(&three, "", CompileFor::Lane("a"), &[9, 1, 1]), Some(1));
        assert_eq!(get(&three, "", CompileFor::Lane("b"), &[]), Some(1));
    }

    #[test]
    fn where_no_two_runs_agree_each_lane_keeps_its_own_and_there_is_no_image() {
        let folder = tempfile::tempdir().unwrap();
        let worker = || CompileChecker::new(Cache::at(folder.path()), 3);
        assert_eq!(get(&worker(), "", CompileFor::Lane("a"), &[1, 2, 3, 4]), Some(4));
        assert_eq!(get(&worker(), "", CompileFor::Lane("b"), &[5]), Some(5));
        assert_eq!(
            ["a", "b"].map(|it| get(&worker(), "", CompileFor::Lane(it), &[])),
            [Some(4), Some(5)]
        );
        assert_eq!(get(&worker(), "", CompileFor::Image, &[]), None);
    }

    #[test]
    fn a_mistake_in_the_source_is_remembered_and_a_lack_of_memory_is_not() {
        for (log, is_remembered) in [("error: no", true), ("error: out of memory", false)] {
            let folder = tempfile::tempdir().unwrap();
            let checker = CompileChecker::new(Cache::at(folder.path()), 3);
            let get = |run| {
                checker.get(
                    CompileFor::Lane("a"),
                    Compilation { source: "", setting: (), run, same: u32::eq },
                )
            };
            let fail = |_: &str| Err(crate::host::build_failure(log));
            assert!(get(&fail).is_err());
            assert_eq!(get(&|_| Ok(1)).is_err(), is_remembered, "{log}");
        }
    }

    #[test]
    fn other_source_and_source_with_headers_of_its_own_are_compiled_anew() {
        let folder = tempfile::tempdir().unwrap();
        let get = |source, results: &[u32]| {
            get(
                &CompileChecker::new(Cache::at(folder.path()), 3),
                source,
                CompileFor::Lane("a"),
                results,
            )
        };
        let (own, system) = (" # include \"mine.h\"", "#include <cuda_fp16.h>");
        assert_eq!([get(own, &[6, 6]), get(own, &[7, 7])], [Some(6), Some(7)]);
        assert_eq!([get(system, &[8, 8]), get(system, &[])], [Some(8); 2]);
    }
}
