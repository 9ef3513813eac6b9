//! The shared libraries that kernels and functions run. Every process maps the same pages of a
//! library's file, so one flipped bit there would fool all lanes alike. A CPU lane therefore swaps
//! those pages for copies of its own.

use crate::link::{FileIdentity, LinkedLibrary};
use libloading::os::unix::{Library, RTLD_LAZY};
use object::LittleEndian as LE;
use object::elf::{DT_NEEDED, FileHeader64};
use object::read::elf::{Dyn, FileHeader};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, OsStr, OsString, c_int, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};
use tercet_backends::{Form, Mapping};
use tercet_voter::Digest;

/// A larger library that a kernel does not link itself is a framework's or a driver's. Copies of
/// those would take gigabytes, so they stay shared, and the coordinator scrubs them.
const LARGEST_UNLINKED: u64 = 32 << 20;

/// All queues of a worker share its libraries.
static KNOWN: Mutex<Known> = Mutex::new(Known { loaded: BTreeSet::new(), taken: BTreeMap::new() });
/// How many libraries the loader had loaded when `KNOWN` was last brought up to date.
static LOADS: AtomicU64 = AtomicU64::new(0);
/// Held for reading during each build.
static BUILDS: RwLock<()> = RwLock::new(());

/// Libraries go by the loader's names for them.
struct Known {
    loaded: BTreeSet<PathBuf>,
    /// Each with the names of those that it needs.
    taken: BTreeMap<PathBuf, (LinkedLibrary, Vec<OsString>)>,
}

/// A build that is under way, and the libraries that were loaded before it.
pub(super) struct Build {
    before: BTreeSet<PathBuf>,
    _held: RwLockReadGuard<'static, ()>,
}

impl Build {
    pub fn begin() -> Self {
        Self { _held: BUILDS.read().unwrap_or_else(PoisonError::into_inner), before: loaded() }
    }

    /// Gives the libraries of the kernel that was built from these forms.
    pub fn end(self, forms: &[Form], is_cpu: bool) -> Vec<LinkedLibrary> {
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let largest_linked = if is_cpu { u64::MAX } else { LARGEST_UNLINKED };
        match forms.first() {
            // An interpreter, a model's runtime and the program itself could call any library.
            Some(Form::Function(function)) if !function.kind.is_library() => {
                known.take_in(&self.before, true, is_cpu, LARGEST_UNLINKED)
            }
            Some(Form::Function(_)) => known.take_in(&self.before, false, is_cpu, largest_linked),
            _ if is_cpu => known.take_in(&self.before, false, is_cpu, largest_linked),
            // What a GPU's driver loads to compile a kernel is no part of that kernel.
            _ => Vec::new(),
        }
    }
}

/// For a CPU lane, after a run: a function may import more as it goes, and PoCL links a kernel at
/// its first launch. This waits for no other queue.
pub(super) fn take_in_late_ones() {
    if loads() != LOADS.load(Relaxed)
        && let (Ok(_no_builds), Ok(mut known)) = (BUILDS.try_write(), KNOWN.try_lock())
    {
        let before = std::mem::take(&mut known.loaded);
        known.take_in(&before, false, true, LARGEST_UNLINKED);
    }
}

impl Known {
    /// Takes in `all` libraries, or else those that were not there `before` and those that they need.
    fn take_in(
        &mut self,
        before: &BTreeSet<PathBuf>,
        all: bool,
        is_cpu: bool,
        largest: u64,
    ) -> Vec<LinkedLibrary> {
        LOADS.store(loads(), Relaxed);
        self.loaded = loaded();
        let Self { loaded, taken } = self;
        taken.retain(|name, _| before.contains(name) && loaded.contains(name));
        let mut wanted: Vec<_> = loaded.iter().filter(|it| all || !before.contains(*it)).collect();
        let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
        while let Some(name) = wanted.pop() {
            if !seen.insert(name) {
                continue;
            }
            if taken.get(name).is_none_or(|(it, _)| it.blake3.is_none()) {
                taken.extend(take_in(name, is_cpu, largest).map(|it| (name.clone(), it)));
            }
            let Some((library, needed)) = taken.get(name) else { continue };
            let is_needed = |it: &&PathBuf| {
                needed.iter().any(|needed| Path::new(needed).file_name() == it.file_name())
            };
            wanted.extend(loaded.iter().filter(is_needed));
            found.extend(library.path.is_some().then(|| library.clone()));
        }
        found
    }
}

fn loaded() -> BTreeSet<PathBuf> {
    let mut names = BTreeSet::new();
    each_loaded(&mut |info| {
        // SAFETY: the loader gives each library a name that ends in a NUL.
        let name = unsafe { CStr::from_ptr(info.dlpi_name) }.to_bytes();
        // The program itself has no name, and Linux's own library no folder.
        names.extend(name.contains(&b'/').then(|| OsStr::from_bytes(name).into()));
        true
    });
    names
}

fn loads() -> u64 {
    let mut loads = 0;
    each_loaded(&mut |info| {
        loads = info.dlpi_adds;
        false
    });
    loads
}

/// Shows `visit` each loaded object, for as long as it gives true.
fn each_loaded(mut visit: &mut dyn FnMut(&libc::dl_phdr_info) -> bool) {
    type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
    unsafe extern "C" fn call(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer that it was given below.
        c_int::from(!unsafe { (*visit.cast::<Visit<'_>>())(&*info) })
    }
    // SAFETY: `visit` outlives the call, and loads nothing.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

/// Describes one library. If it is no larger than `largest`, it is hashed, and on a CPU copied.
fn take_in(name: &Path, is_cpu: bool, largest: u64) -> Option<(LinkedLibrary, Vec<OsString>)> {
    // SAFETY: with `RTLD_NOLOAD` no code runs. This waits for a load that is under way, and keeps
    // another queue from unloading the library.
    let _held = unsafe { Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()?;
    let file = File::open(name).ok()?;
    let (about, path) = (file.metadata().ok()?, name.canonicalize().ok());
    let is_small = about.len() <= largest;
    let is_private = path.as_deref().is_none_or(|it| is_cpu && is_small && copy_pages(it).is_ok());
    // SAFETY: the file is mapped already, so cutting it short would end this worker anyway.
    let bytes = unsafe { memmap2::Mmap::map(&file) }.ok()?;
    let library = LinkedLibrary {
        path,
        // Taken after the copy, so that it shows a flip that the copy has.
        blake3: is_small.then(|| Digest::of(&bytes)),
        is_private,
        file: FileIdentity::of(&about),
    };
    Some((library, needed_by(&bytes).unwrap_or_default()))
}

fn needed_by(bytes: &[u8]) -> Option<Vec<OsString>> {
    let sections = FileHeader64::<LE>::parse(bytes).ok()?.sections(LE, bytes).ok()?;
    let (entries, link) = sections.dynamic(LE, bytes).ok()??;
    let strings = sections.strings(LE, bytes, link).ok()?;
    let needed = entries.iter().filter(|entry| entry.d_tag(LE) == DT_NEEDED);
    needed.map(|entry| Some(OsStr::from_bytes(entry.string(LE, strings).ok()?).into())).collect()
}

/// Gives this process its own pages of a library that it holds loaded.
fn copy_pages(path: &Path) -> io::Result<()> {
    let mappings = Mapping::all_of(std::process::id());
    for mapping in mappings.iter().filter(|it| it.is_readable && Path::new(&it.name) == path) {
        let start = std::ptr::with_exposed_provenance_mut::<u8>(mapping.addresses.start as usize);
        let len = (mapping.addresses.end - mapping.addresses.start) as usize;
        if mapping.is_writable {
            for offset in (0..len).step_by(rustix::param::page_size()) {
                // SAFETY: the byte is mapped and writable. It is stored only if it still has the
                // value that was read, and the store has Linux copy its page.
                let byte = unsafe { AtomicU8::from_ptr(start.add(offset)) };
                let _ = byte.fetch_update(Relaxed, Relaxed, |it| Some(std::hint::black_box(it)));
            }
            continue;
        }
        let mut copy = File::from(memfd_create("tercet-library", MemfdFlags::CLOEXEC)?);
        let mut rights = ProtFlags::READ;
        rights.set(ProtFlags::EXEC, mapping.is_code);
        // SAFETY: the pages are mapped, and nothing writes them. The same bytes take their place
        // in one step, so a thread that is running them notices nothing.
        unsafe {
            copy.write_all(std::slice::from_raw_parts(start, len))?;
            mmap(start.cast(), len, rights, MapFlags::PRIVATE | MapFlags::FIXED, &copy, 0)?;
        }
    }
    Ok(())
}
