//! Loads a private copy of a shared library, with the libraries that it brings.

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_DYNSYM, STB_GNU_UNIQUE, STB_WEAK, Sym64};
use object::read::elf::{FileHeader, SectionHeader};
use rustix::fs::{MemfdFlags, memfd_create};
use std::collections::BTreeMap;
use std::ffi::{OsString, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use tercet_backends::{ExportedFunctions, FunctionFile, HostLimit};
use tercet_core::Failure;
use tercet_voter::Digest;

/// The digest of each library that some function has brought, by its file's name.
static BROUGHT: Mutex<BTreeMap<OsString, Digest>> = Mutex::new(BTreeMap::new());

pub(super) struct SharedLibrary {
    library: Library,
    functions: ExportedFunctions,
    /// The loader knows a library by its path, so the descriptor in that path must stay taken.
    files: Vec<File>,
}

impl SharedLibrary {
    /// `files` are the library, and then those that it finds through `$ORIGIN`.
    pub fn open(files: Vec<FunctionFile>) -> Result<Self, Failure> {
        let mut brought = BROUGHT.lock().unwrap_or_else(PoisonError::into_inner);
        for file in files.iter().skip(1) {
            let name = file.path.file_name().unwrap_or_default();
            // The loader takes any library of that name that it has already.
            if brought.get(name).is_some_and(|digest| *digest != file.digest) && is_loaded(name) {
                return Err(Failure::unsupported(format!(
                    "it has loaded another {} for another function; drop that function, or link \
                     that library statically",
                    name.display()
                )));
            }
            brought.insert(name.into(), file.digest);
        }
        let functions = ExportedFunctions::of(files.first().map_or(&[], |file| &file.bytes));
        let no_room = |cause: io::Error| {
            let message = format!("the library cannot be put in memory: {cause}");
            tercet_backends::or_host_limit(Failure::resources(message))
        };
        let (paths, files): (Vec<_>, Vec<_>) =
            files.into_iter().map(|file| (file.path, in_memory(file.bytes))).unzip();
        let files = files.into_iter().collect::<io::Result<Vec<_>>>().map_err(no_room)?;
        let (path, _folder) = lay_out(&paths, &files).map_err(no_room)?;
        // SAFETY: loading runs the library's constructors. The user vouches for those as for any
        // kernel, and this is a worker process.
        let library = unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) };
        let library = library.map_err(|error| {
            let why = std::error::Error::source(&error).unwrap_or(&error).to_string();
            let why = why.replace(&format!("{}: ", path.display()), "");
            let message = format!(
                "the library cannot be loaded ({why}); install its dependencies on the lane's \
                 host, or link them statically"
            );
            HostLimit::in_log(&why)
                .map_or(Failure::unsupported(&message), |it| it.failure(&message))
        })?;
        Ok(Self { library, functions, files })
    }

    pub fn symbol(&self, name: &str) -> Option<*const c_void> {
        self.functions.may_have(name).then_some(())?;
        // SAFETY: only the symbol's address is taken.
        unsafe { self.library.get::<*const c_void>(name) }.ok().map(|symbol| *symbol)
    }

    /// Some libraries cannot be unloaded. Such a library keeps its descriptors, or the next one
    /// would get its path, and the loader would take the two for one.
    pub fn close(self) {
        drop(self.library);
        if self.files.iter().any(|file| is_loaded(path_of(file).as_os_str())) {
            std::mem::forget(self.files);
        }
    }
}

fn is_loaded(name: &std::ffi::OsStr) -> bool {
    // SAFETY: with `RTLD_NOLOAD` no code runs.
    unsafe { Library::open(Some(name), RTLD_NOW | libc::RTLD_NOLOAD) }.is_ok()
}

fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn in_memory(bytes: Arc<Vec<u8>>) -> io::Result<File> {
    let mut bytes = Arc::unwrap_or_clone(bytes);
    weaken_unique_symbols(&mut bytes);
    let mut file = File::from(memfd_create("tercet-library", MemfdFlags::CLOEXEC)?);
    file.write_all(&bytes).map(|()| file)
}

/// g++ marks the statics of inline functions and templates as unique in the process. A library
/// would then share them with its copies on other lanes, and with its own earlier builds.
fn weaken_unique_symbols(bytes: &mut [u8]) -> Option<()> {
    let sections = FileHeader64::<LE>::parse(&*bytes).ok()?.section_headers(LE, &*bytes).ok()?;
    let (start, len) = sections.iter().find(|it| it.sh_type(LE) == SHT_DYNSYM)?.file_range(LE)?;
    let table = bytes.get_mut(start as usize..)?.get_mut(..len as usize)?;
    for symbol in object::pod::slice_from_all_bytes_mut::<Sym64<LE>>(table).ok()? {
        if symbol.st_bind() == STB_GNU_UNIQUE {
            symbol.set_st_info(STB_WEAK, symbol.st_type());
        }
    }
    Some(())
}

/// The path by which to load the first file. If there are others, a temporary folder has links to
/// them all, placed as the files were, so that `$ORIGIN` leads to them.
fn lay_out(paths: &[PathBuf], files: &[File]) -> io::Result<(PathBuf, Option<tempfile::TempDir>)> {
    if let [file] = files {
        return Ok((path_of(file), None));
    }
    let folder = tempfile::tempdir()?;
    let place = |path: &Path| {
        let names = path.components().filter(|it| matches!(it, Component::Normal(_)));
        folder.path().join(names.collect::<PathBuf>())
    };
    for (path, file) in paths.iter().map(|path| place(path)).zip(files) {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::os::unix::fs::symlink(path_of(file), path)?;
    }
    Ok((place(paths.first().ok_or(io::ErrorKind::NotFound)?), Some(folder)))
}
