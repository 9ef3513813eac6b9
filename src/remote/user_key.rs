//! The file that holds a user's private key, by which that user's agents and clients know each
//! other.

use crate::error::{Error, Result};
use crate::ledger::Ledger;
use rustix::fs::{Mode, OFlags};
use rustix::rand::{GetRandomFlags, getrandom};
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

pub(super) type UserKey = [u8; 32];

/// The key is in the user's own state folder, whichever folder is named for the ledger.
pub(super) fn path() -> Option<PathBuf> {
    Some(Ledger::default_dir()?.join("key"))
}

/// Reads the key, and makes it first if there is none.
pub(super) fn load() -> Result<UserKey> {
    let refusal = |problem: String| {
        Error::invalid(format!(
            "on a broker that needs no credentials, agents and clients authenticate with this \
             user's private key, but {problem}; to keep the key in another folder, set \
             XDG_STATE_HOME to the same value for agents and clients"
        ))
    };
    let path = path().ok_or_else(|| refusal("there is no home folder".into()))?;
    load_from(&path).map_err(|cause| {
        refusal(format!("{} cannot be used: {cause}", path.display())).with_source(cause)
    })
}

fn load_from(path: &Path) -> io::Result<UserKey> {
    let read = || read(path, rustix::process::geteuid().as_raw());
    match read() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => create(path).and_then(|()| read()),
        key => key,
    }
}

fn read(path: &Path, user: u32) -> io::Result<UserKey> {
    // A link could lead to a private file whose bytes are known, and a FIFO would wait for ever.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let (about, mut key) = (file.metadata()?, UserKey::default());
    let problem = if about.uid() != user {
        "it belongs to another user"
    } else if !about.is_file() || about.len() != key.len() as u64 {
        "it holds no key (delete it, and a new one is made)"
    } else if about.mode() & 0o077 != 0 {
        "other users have access to it (delete it, and a new one is made)"
    } else {
        return file.read_exact(&mut key).map(|()| key);
    };
    Err(io::Error::other(problem))
}

/// The file appears whole and private, or not at all. Of processes that race, the first one wins.
fn create(path: &Path) -> io::Result<()> {
    let (folder, mut key) = (path.parent().unwrap_or(path), UserKey::default());
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    getrandom(&mut key, GetRandomFlags::empty())?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(&key)?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    #[test]
    fn those_who_race_to_make_the_key_all_get_the_same_private_one() {
        let mut earlier = UserKey::default();
        for _round in 0..10 {
            let (home, start) = (tempfile::tempdir().unwrap(), std::sync::Barrier::new(8));
            let path = home.path().join("state/tercet/key");
            let race = || {
                start.wait();
                load_from(&path).unwrap()
            };
            let keys = std::thread::scope(|scope| {
                [(); 8].map(|()| scope.spawn(race)).map(|racer| racer.join().unwrap())
            });
            assert!(keys.iter().all(|key| *key == *fs::read(&path).unwrap() && *key != earlier));
            assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);
            assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
            earlier = keys[0];
        }
    }

    #[test]
    fn a_key_that_others_could_know_is_refused_and_left_as_it_is() {
        let home = tempfile::tempdir().unwrap();
        let [path, link, fifo] = ["key", "link", "fifo"].map(|name| home.path().join(name));
        let refusal = |path| load_from(path).unwrap_err().to_string();
        let key = load_from(&path).unwrap();

        let other = rustix::process::geteuid().as_raw() + 1;
        assert!(read(&path, other).unwrap_err().to_string().contains("another user"));
        symlink(&path, &link).unwrap();
        assert!(refusal(&link).contains("symbolic link"));
        rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, Mode::RWXU).unwrap();
        assert!(refusal(&fifo).contains("holds no key"));
        for mode in [0o640, 0o604, 0o620] {
            fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();
            assert!(refusal(&path).contains("other users have access"));
        }
        assert_eq!(fs::read(&path).unwrap(), key);
        fs::write(&path, "").unwrap();
        assert!(refusal(&path).contains("holds no key"));
    }
}
