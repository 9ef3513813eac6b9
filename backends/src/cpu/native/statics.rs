//! The static memory of a loaded library.

use object::LittleEndian as LE;
use object::elf::{FileHeader64, PF_W, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};
use std::ffi::c_void;
use std::ops::Range;
use tercet_voter::Digest;

/// The addresses of the segments that a library can write.
pub(super) struct Statics(Vec<Range<usize>>);

impl Statics {
    /// `image` is the library's file, which was loaded from `folder`. `symbol` is the address of
    /// something in the library.
    pub fn find(image: &[u8], symbol: *const c_void, folder: &str) -> Option<Self> {
        let mut info = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
        // SAFETY: `dladdr` writes only to `info`, for which all zeros are valid too.
        let info =
            unsafe { (libc::dladdr(symbol, info.as_mut_ptr()) != 0).then(|| info.assume_init()) }?;
        // SAFETY: on success `dli_fname` names a file that stays loaded.
        let file = unsafe { std::ffi::CStr::from_ptr(info.dli_fname) };
        // The symbol may be that of another library, which this one only links to.
        file.to_bytes().starts_with(folder.as_bytes()).then_some(())?;
        let segments = FileHeader64::<LE>::parse(image).ok()?.program_headers(LE, image).ok()?;
        let loaded = segments.iter().filter(|segment| segment.p_type(LE) == PT_LOAD);
        // The loader's base is where the first segment's page went.
        let first = loaded.clone().next()?.p_vaddr(LE) as usize;
        let offset = info
            .dli_fbase
            .expose_provenance()
            .checked_sub(first - first % rustix::param::page_size())?;
        let writable = loaded.filter(|segment| segment.p_flags(LE) & PF_W != 0).map(|segment| {
            let start = offset.checked_add(segment.p_vaddr(LE) as usize)?;
            Some(start..start.checked_add(segment.p_memsz(LE) as usize)?)
        });
        writable.collect::<Option<_>>().map(Self)
    }

    /// # Safety
    /// The library is loaded, and none of its code is running.
    pub unsafe fn digest(&self) -> Digest {
        let mut hasher = blake3::Hasher::new();
        for range in &self.0 {
            let start = std::ptr::with_exposed_provenance(range.start);
            // SAFETY: the loader mapped the segment, and by the caller's promise nothing writes it.
            hasher.update(unsafe { std::slice::from_raw_parts(start, range.len()) });
        }
        hasher.finalize().into()
    }
}
