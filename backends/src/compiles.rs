//! Keeps a fault in one run of a compiler from reaching a quorum of lanes.
//!
//! Code is shared only if two runs gave it. Where a compiler never repeats itself, each lane has a
//! run of its own.

use crate::Cache;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use tercet_core::Failure;
use tercet_policies::Blame;

/// One more than two, so that one faulty run is outvoted.
const RUNS: [&str; 3] = ["first", "second", "third"];

/// Lanes ask for the same code at about the same time, so a short memory is enough.
const REMEMBERED: usize = 16;

/// Raise it when the meaning or the encoding of what is kept changes.
const FORMAT: u32 = 6;

/// Who will run the code.
#[derive(Clone, Copy, Debug)]
pub(crate) enum User<'a> {
    /// The lane with this id.
    Lane(&'a str),
    /// Whichever lanes load the image.
    Image,
}

/// The encoded result that two runs gave, or `None` if no two did.
type Confirmed = Result<Option<Vec<u8>>, Failure>;

/// It is locked while its content is being made.
type Slot = Arc<Mutex<Option<Confirmed>>>;

/// The compiles of one worker.
pub(crate) struct Compiles {
    cache: Cache,
    has_one_lane: bool,
    recent: Mutex<VecDeque<(blake3::Hash, Slot)>>,
}

/// One piece of work for a compiler.
pub(crate) struct Compile<'a, T, Setting> {
    pub source: &'a str,
    /// All else that the result depends on.
    pub setting: Setting,
    /// Runs the compiler. Runs that are given other names must not share a cache of the compiler's.
    pub run: &'a dyn Fn(&str) -> Result<T, Failure>,
    /// Whether two results are the same code.
    pub same: fn(&T, &T) -> bool,
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>, Failure> {
    postcard::to_stdvec(value).map_err(|error| Failure::resources(error.to_string()))
}

impl Compiles {
    pub fn new(cache: Cache, lanes: u32) -> Self {
        Self { cache, has_one_lane: lanes == 1, recent: Mutex::default() }
    }

    pub fn get<T: Serialize + DeserializeOwned>(
        &self,
        user: User<'_>,
        compile: Compile<'_, T, impl Serialize>,
    ) -> Result<T, Failure> {
        let Compile { source, setting, run, .. } = &compile;
        let key = blake3::hash(&encode(&(env!("CARGO_PKG_VERSION"), FORMAT, source, setting))?);
        let cache = if reads_own_headers(source) { &Cache::default() } else { &self.cache };
        let body = match user {
            User::Lane(lane) if self.has_one_lane && *cache == Cache::default() => {
                return run(lane);
            }
            _ => self.once(key, || cache.get_or_build(&key, || confirm(&compile)))?,
        };
        match (body.and_then(|body| postcard::from_bytes(&body).ok()), user) {
            (Some(confirmed), _) => Ok(confirmed),
            (None, User::Lane(lane)) => cache
                .get_or_build(&blake3::keyed_hash(key.as_bytes(), lane.as_bytes()), || run(lane)),
            (None, User::Image) => Err(Failure::unsupported(
                "its compiler gave other code in each of three runs, so a fault in one could not be \
                 told, and would reach every lane that loads the image; run the kernel from source, \
                 which each lane then compiles for itself",
            )),
        }
    }

    /// What `make` gave another lane just now, or gives this one.
    fn once(&self, key: blake3::Hash, make: impl FnOnce() -> Confirmed) -> Confirmed {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let known = recent.iter().find(|entry| entry.0 == key).map(|entry| Arc::clone(&entry.1));
        let slot = known.unwrap_or_else(|| {
            recent.truncate(REMEMBERED - 1);
            Arc::clone(&recent.push_front_mut((key, Arc::default())).1)
        });
        drop(recent);
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = slot.take().unwrap_or_else(make);
        // Only a mistake in the source is sure to last. A lack of memory, say, may pass.
        let lasts = outcome.as_ref().err().is_none_or(|failure| failure.blame == Blame::Kernel);
        *slot = lasts.then(|| outcome.clone());
        outcome
    }
}

fn confirm<T: Serialize>(compile: &Compile<'_, T, impl Serialize>) -> Confirmed {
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

    /// What a user gets from a compiler whose runs give `results`, which must be just enough.
    fn get(compiles: &Compiles, source: &str, user: User<'_>, results: &[u32]) -> Option<u32> {
        let left = RefCell::new(results.iter());
        let run = |_: &str| Ok(*left.borrow_mut().next().unwrap());
        let got = compiles.get(user, Compile { source, setting: (), run: &run, same: u32::eq });
        assert_eq!(left.borrow().len(), 0);
        got.ok()
    }

    #[test]
    fn one_faulty_run_reaches_no_lane_and_no_image() {
        for results in [&[1, 1][..], &[9, 1, 1], &[1, 9, 1]] {
            let folder = tempfile::tempdir().unwrap();
            let worker = || Compiles::new(Cache::at(folder.path()), 1);
            assert_eq!(get(&worker(), "", User::Lane("a"), results), Some(1));
            assert_eq!(get(&worker(), "", User::Lane("b"), &[]), Some(1));
            assert_eq!(get(&Compiles::new(Cache::default(), 1), "", User::Image, results), Some(1));
        }
    }

    #[test]
    fn without_a_cache_only_the_lanes_of_one_worker_need_two_runs() {
        assert_eq!(get(&Compiles::new(Cache::default(), 1), "", User::Lane("a"), &[1]), Some(1));
        let three = Compiles::new(Cache::default(), 3);
        assert_eq!(get(&three, "", User::Lane("a"), &[9, 1, 1]), Some(1));
        assert_eq!(get(&three, "", User::Lane("b"), &[]), Some(1));
    }

    #[test]
    fn where_no_two_runs_agree_each_lane_keeps_its_own_and_there_is_no_image() {
        let folder = tempfile::tempdir().unwrap();
        let worker = || Compiles::new(Cache::at(folder.path()), 3);
        assert_eq!(get(&worker(), "", User::Lane("a"), &[1, 2, 3, 4]), Some(4));
        assert_eq!(get(&worker(), "", User::Lane("b"), &[5]), Some(5));
        assert_eq!(
            ["a", "b"].map(|it| get(&worker(), "", User::Lane(it), &[])),
            [Some(4), Some(5)]
        );
        assert_eq!(get(&worker(), "", User::Image, &[]), None);
    }

    #[test]
    fn a_mistake_in_the_source_is_remembered_and_a_lack_of_memory_is_not() {
        for (log, is_remembered) in [("error: no", true), ("error: out of memory", false)] {
            let folder = tempfile::tempdir().unwrap();
            let compiles = Compiles::new(Cache::at(folder.path()), 3);
            let get = |run| {
                compiles
                    .get(User::Lane("a"), Compile { source: "", setting: (), run, same: u32::eq })
            };
            let fail = |_: &str| Err(crate::host_limit::build_failure(log));
            assert!(get(&fail).is_err());
            assert_eq!(get(&|_| Ok(1)).is_err(), is_remembered, "{log}");
        }
    }

    #[test]
    fn other_source_and_source_with_headers_of_its_own_are_compiled_anew() {
        let folder = tempfile::tempdir().unwrap();
        let get = |source, results: &[u32]| {
            get(&Compiles::new(Cache::at(folder.path()), 3), source, User::Lane("a"), results)
        };
        let (own, system) = (" # include \"mine.h\"", "#include <cuda_fp16.h>");
        assert_eq!([get(own, &[6, 6]), get(own, &[7, 7])], [Some(6), Some(7)]);
        assert_eq!([get(system, &[8, 8]), get(system, &[])], [Some(8); 2]);
    }
}
