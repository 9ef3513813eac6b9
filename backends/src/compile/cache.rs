//! Compilers' results, kept on disk.
//!
//! An entry is one file, named after the digest of all that the compiler was given. It starts with
//! a checksum that is keyed by that digest, so a damaged or misplaced file is simply not found.
//! Nothing that goes wrong here is an error: the kernel is compiled instead.

use rustix::fs::{Mode, OFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use tercet_core::Failure;

const MOST_BYTES: u64 = 256 << 20;
/// A smaller entry counts as this large, which also bounds their number.
const LEAST_COUNTED: u64 = 64 << 10;
/// Ends the names of entries and of their temporary files. No other file is ever removed.
const SUFFIX: &str = ".tercet-build";

/// Where compiled kernels are kept. The default keeps none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cache {
    /// Not a `PathBuf`, which can be sent to a worker only if it is UTF-8.
    folder: Option<std::ffi::OsString>,
}

impl Cache {
    /// In `folder`, which is made when it is first needed.
    pub fn at(folder: impl AsRef<Path>) -> Self {
        Self { folder: std::path::absolute(folder).ok().map(Into::into) }
    }

    /// In `TERCET_CACHE`, or else in the user's cache folder.
    pub fn usual() -> Self {
        let named =
            std::env::var_os("TERCET_CACHE").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let users = || crate::host::user_folder("XDG_CACHE_HOME", ".cache");
        named.or_else(users).map(Self::at).unwrap_or_default()
    }

    /// The cached result for `key`, or else that of `build`. The key must cover everything that
    /// the result depends on.
    pub(crate) fn get_or_build<T: Serialize + DeserializeOwned>(
        &self,
        key: &blake3::Hash,
        build: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let Some(folder) = self.folder.as_ref().map(Path::new) else { return build() };
        if let Some(found) = read(folder, key).and_then(|body| postcard::from_bytes(&body).ok()) {
            return Ok(found);
        }
        let built = build()?;
        if let Ok(body) = postcard::to_stdvec(&built) {
            let _ = write(folder, key, &body).and_then(|()| trim(folder, MOST_BYTES));
        }
        Ok(built)
    }
}

fn path(folder: &Path, key: &blake3::Hash) -> PathBuf {
    folder.join(format!("{key}{SUFFIX}"))
}

fn read(folder: &Path, key: &blake3::Hash) -> Option<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::open(path(folder, key), flags, Mode::empty()).ok()?);
    let about = file.metadata().ok()?;
    // The entry is code that will be run, so nobody else may have been able to write it.
    let private = about.uid() == rustix::process::geteuid().as_raw() && about.mode() & 0o022 == 0;
    if !private || !about.is_file() || about.len() > MOST_BYTES {
        return None;
    }
    let (mut checksum, mut body) = ([0; blake3::OUT_LEN], Vec::new());
    file.read_exact(&mut checksum).and_then(|()| file.read_to_end(&mut body)).ok()?;
    let _ = file.set_modified(SystemTime::now());
    (blake3::keyed_hash(key.as_bytes(), &body) == checksum).then_some(body)
}

fn write(folder: &Path, key: &blake3::Hash, body: &[u8]) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(folder)?;
    file.write_all(blake3::keyed_hash(key.as_bytes(), body).as_bytes())?;
    file.write_all(body)?;
    file.persist(path(folder, key))?;
    Ok(())
}

/// Keeps the most recently used entries, up to `most` bytes.
fn trim(folder: &Path, most: u64) -> io::Result<()> {
    let describe = |entry: io::Result<std::fs::DirEntry>| {
        let entry = entry.ok()?;
        let is_ours = entry.file_name().as_encoded_bytes().ends_with(SUFFIX.as_bytes());
        let about = is_ours.then(|| entry.metadata().ok())??;
        Some((about.modified().ok()?, about.len(), entry.path()))
    };
    let mut entries: Vec<_> = folder.read_dir()?.filter_map(describe).collect();
    entries.sort_unstable();
    let mut total = 0_u64;
    for (_, len, path) in entries.iter().rev() {
        total = total.saturating_add(LEAST_COUNTED.max(*len));
        if total > most {
            let _ = std::fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;
    use std::time::Duration;

    /// The cached entry, or `fresh` if there was none.
    fn get(cache: &Cache, source: &str, fresh: u32) -> u32 {
        cache.get_or_build(&blake3::hash(source.as_bytes()), || Ok(fresh)).unwrap()
    }

    fn files(folder: &Path) -> Vec<PathBuf> {
        folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    #[test]
    fn only_the_same_key_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path().join("made/here"));
        assert_eq!([get(&cache, "a", 1), get(&cache, "a", 2), get(&cache, "b", 3)], [1, 1, 3]);
        assert_eq!(folder.path().join("made/here").metadata().unwrap().mode() & 0o777, 0o700);

        assert!(
            cache.get_or_build::<u32>(&blake3::hash(b"c"), || Err(Failure::build("no"))).is_err()
        );
        assert_eq!(get(&cache, "c", 5), 5);
    }

    #[test]
    fn a_damaged_misplaced_or_exposed_entry_is_built_again() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path());
        get(&cache, "a", 0);
        let entry = files(folder.path()).remove(0);
        let good = std::fs::read(&entry).unwrap();
        for at in 0..good.len() {
            let mut flipped = good.clone();
            flipped[at] ^= 1;
            for bad in [&flipped, &good[..at]] {
                std::fs::write(&entry, bad).unwrap();
                assert_eq!([get(&cache, "a", 7), get(&cache, "a", 8)], [7, 7]);
            }
        }
        std::fs::set_permissions(&entry, Permissions::from_mode(0o620)).unwrap();
        assert_eq!([get(&cache, "a", 9), get(&cache, "a", 10)], [9, 9]);

        get(&cache, "b", 11);
        let other = files(folder.path()).into_iter().find(|file| *file != entry).unwrap();
        std::fs::rename(other, &entry).unwrap();
        assert_eq!(get(&cache, "a", 12), 12);
    }

    #[test]
    fn a_folder_that_cannot_be_made_only_costs_the_build() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for cache in [Cache::at(file.path().join("below")), Cache::default()] {
            assert_eq!([get(&cache, "a", 1), get(&cache, "a", 2)], [1, 2]);
        }
    }

    #[test]
    fn the_least_recently_used_go_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path());
        std::fs::write(folder.path().join("notes.txt"), "").unwrap();
        for source in ["a", "b", "c"] {
            get(&cache, source, 1);
        }
        let long_ago = SystemTime::now() - Duration::from_secs(1000);
        for file in files(folder.path()) {
            File::open(file).unwrap().set_modified(long_ago).unwrap();
        }
        get(&cache, "a", 2);
        trim(folder.path(), LEAST_COUNTED).unwrap();
        assert_eq!(files(folder.path()).len(), 2);
        assert_eq!([get(&cache, "a", 3), get(&cache, "b", 3)], [1, 3]);
    }

    #[test]
    fn many_writers_and_a_trimmer_never_give_a_wrong_entry() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path());
        let churn = || {
            for round in 0..50_u8 {
                let wanted = vec![round % 3; 10_000];
                assert_eq!(
                    cache.get_or_build(&blake3::hash(&[round % 3]), || Ok(wanted.clone())),
                    Ok(wanted)
                );
                trim(folder.path(), LEAST_COUNTED).unwrap();
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(churn))));
    }
}
