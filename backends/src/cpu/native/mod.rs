//! The `native` backend: portable kernels on the host's processor, built by its C compiler.

mod compiler;
mod statics;
#[cfg(test)]
mod sweep_tests;
#[cfg(test)]
mod tests;

use crate::compiles::{Compile, Compiles, User};
use crate::cpu::{self, Buffers, Cores, HostKernel, with_strict_floats};
use crate::host_limit::{HostLimit, or_host_limit};
use crate::lack::Lack;
use crate::lane::{Backend, Binding, Lane};
use crate::portable::{self, Dialect};
use crate::prebuilt::PROCESSORS;
use crate::{Cache, Code, CompileRequest, Feature, Format, Image, Language, Offer, WorkerSpec};
use compiler::Compiler;
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use rayon::prelude::*;
use rustix::fs::{MemfdFlags, memfd_create};
use smallvec::SmallVec;
use statics::Statics;
use std::error::Error;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::time::Instant;
use tercet_core::{Failure, Range};
use tercet_voter::Digest;

/// A launch that one core ends sooner than this is not worth waking others for.
const LEAST_SPREAD_SECONDS: f64 = 100e-6;
/// What a work-item is taken to cost until a launch has been timed.
const FIRST_GUESS_SECONDS: f64 = 10e-9;
/// Several pieces for each thread even out work-items of unequal cost.
const PIECES_PER_THREAD: u64 = 8;
/// Before the kernel's symbol, this names its [`OwnItemSize`].
const OWN: &str = "tercet_own_items_of_";

/// Libraries are loaded from files in memory, by their descriptors.
const FOLDER: &str = "/proc/self/fd/";

pub(crate) struct Native;

impl Backend for Native {
    fn name(&self) -> &'static str {
        "native"
    }

    fn probe(&self) -> Result<Vec<Offer>, String> {
        let mut offer = cpu::offer(Language::Portable, Compiler::system().version());
        offer.capabilities.images.insert(Format::Native);
        offer.capabilities.architecture = cpu::architecture().into();
        Ok(vec![offer])
    }

    fn languages_for(&self, architecture: &str) -> &'static [Language] {
        if option_for(architecture).is_some() { &[Language::Portable] } else { &[] }
    }

    fn prebuild(&self, compile_request: &CompileRequest) -> Result<(Format, Image), Failure> {
        let (compiler, wanted) = (Compiler::system(), &compile_request.architecture);
        compiler.version().map_err(|why| or_host_limit(Failure::unsupported(why)))?;
        let option = option_for(wanted)
            .ok_or_else(|| Failure::unsupported(format!("there are no images for `{wanted}`")))?;
        let image = SharedObject::compile_with(&compile_request.code, |source| {
            let run = &|_: &str| compiler.build_for(source, compile_request.code.fast, option);
            let compile = Compile { source, setting: (), run, same: Vec::eq };
            Compiles::new(Cache::default(), 1).get(User::Image, compile)
        })?;
        Ok((Format::Native, image))
    }

    fn open(&self, spec: &WorkerSpec) -> Result<Vec<Box<dyn Lane>>, Failure> {
        cpu::open::<SharedObject>(spec)
    }
}

/// The compiler's option for a named architecture.
fn option_for(architecture: &str) -> Option<&'static str> {
    PROCESSORS.into_iter().flatten().find(|it| it.0 == architecture).map(|it| it.1)
}

/// The function of run.c. It takes the address of each argument, a `tc_range`, the number of the
/// first work-item to run, and that of the one after the last.
type Entry = unsafe extern "C" fn(*const usize, *const [[u64; 3]; 3], u64, u64);

/// The other function of run.c, which an image may lack.
type OwnItemSize = unsafe extern "C" fn(usize) -> usize;

struct SharedObject {
    entry: Entry,
    own_item_size: Option<OwnItemSize>,
    seconds_per_item: f64,
    statics: Option<Statics>,
    /// The loader knows a library by its path, so the descriptor in that path must stay taken
    /// until the library is closed. A tuple's fields drop in order.
    _loaded: (Library, File),
}

impl SharedObject {
    fn compile_with(
        code: &Code,
        build: impl FnOnce(&str) -> Result<Vec<u8>, Failure>,
    ) -> Result<Image, Failure> {
        if code.language != Language::Portable {
            return Err(Lack::Language(code.language).into());
        }
        let translation = portable::translate_as(code, Dialect::C, "tc0_kernel")?;
        // With a symbol of its own, no image can be mistaken for another.
        let symbol = format!("tercet_{:.32}", code.digest());
        let names = format!("#define TC_SYMBOL {symbol}\n#define TC_OWN_SYMBOL {OWN}{symbol}\n");
        let source = translation.text + &names + include_str!("run.c");
        let bytes = build(&source)?;
        Ok(Image { symbol, signature: Some(translation.signature), bytes, ..Image::default() })
    }

    fn open(image: &Image) -> Result<Self, Box<dyn Error>> {
        let mut file = File::from(memfd_create("tercet-kernel", MemfdFlags::CLOEXEC)?);
        file.write_all(&image.bytes)?;
        let path = format!("{FOLDER}{}", file.as_raw_fd());
        // SAFETY: an image comes from `compile`, and then runs nothing when it is loaded, or from a
        // user who vouches for it as for any kernel. Its symbols have the types of run.c's.
        let (entry, own_item_size, library) = unsafe {
            let library = Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL)?;
            let own = library.get::<OwnItemSize>(format!("{OWN}{}", image.symbol).as_bytes());
            (*library.get::<Entry>(image.symbol.as_bytes())?, own.ok().map(|own| *own), library)
        };
        Ok(Self {
            entry,
            own_item_size,
            seconds_per_item: FIRST_GUESS_SECONDS,
            statics: Statics::find(&image.bytes, entry as *const _),
            _loaded: (library, file),
        })
    }
}

impl HostKernel for SharedObject {
    fn compile(code: &Code, user: User<'_>, spec: &WorkerSpec) -> Result<Image, Failure> {
        let compiler = Compiler::system();
        let setting =
            (&compiler.0, &spec.offer.compiler, compiler::FLAGS, code.fast, cpu::processor());
        Self::compile_with(code, |source| {
            let run = &|_: &str| compiler.build(source, code.fast);
            let compile = Compile { source, setting, run, same: Vec::eq };
            Compiles::new(spec.cache.clone(), spec.lanes).get(user, compile)
        })
    }

    fn load(image: &Image) -> Result<Self, Failure> {
        Self::open(image).map_err(|error| {
            let reason = error.source().unwrap_or(&*error);
            let message = format!("cannot load the compiled kernel: {reason}");
            match error.downcast_ref() {
                Some(libloading::Error::DlSym { .. }) => image.lacks_its_symbol(),
                _ if let Some(limit) = HostLimit::in_log(&message) => limit.failure(message),
                Some(_) => Lack::Refused(reason.to_string()).into(),
                None => Failure::resources(message),
            }
        })
    }

    fn run(
        &mut self,
        range: &Range,
        args: &[Binding<'_>],
        buffers: &mut Buffers,
        cores: &Cores,
    ) -> Result<(), Failure> {
        let items: u64 = range.global.iter().product();
        let run = |part| self.run_items(range, args, buffers, part);
        let Some(pool) = cores.pool() else { return run(0..items) };
        let (started, mut threads) = (Instant::now(), 1);
        if self.seconds_per_item * (items as f64) < LEAST_SPREAD_SECONDS {
            run(0..items)?;
        } else {
            threads = items.min(pool.current_num_threads() as u64);
            let piece = items.div_ceil(threads * PIECES_PER_THREAD);
            let pieces = (0..items.div_ceil(piece)).into_par_iter();
            pool.install(|| {
                pieces.try_for_each(|at| run(at * piece..items.min((at + 1) * piece)))
            })?;
        }
        self.seconds_per_item = started.elapsed().as_secs_f64() * threads as f64 / items as f64;
        Ok(())
    }

    fn state(&self) -> Option<Digest> {
        // SAFETY: the library lives as long as `self`, and its lane is not running it.
        self.statics.as_ref().map(|statics| unsafe { statics.digest() })
    }

    fn own_item_size(&self, position: usize) -> Option<usize> {
        // SAFETY: it only looks in a table.
        let size = unsafe { self.own_item_size?(position) };
        (size.is_power_of_two() && size <= size_of::<u64>()).then_some(size)
    }

    fn run_items(
        &self,
        range: &Range,
        args: &[Binding<'_>],
        buffers: &Buffers,
        items: std::ops::Range<u64>,
    ) -> Result<(), Failure> {
        let mut pointers = SmallVec::<[*mut u8; 16]>::from_elem(std::ptr::null_mut(), args.len());
        let mut addresses = SmallVec::<[usize; 16]>::new();
        for (arg, pointer) in args.iter().zip(&mut pointers) {
            let value: *const u8 = match arg {
                &Binding::Buffer { memory, writable, .. } => {
                    *pointer = buffers.shared(memory)?.address(writable);
                    std::ptr::from_ref(pointer).cast()
                }
                Binding::Scalar(scalar) => scalar.bytes().as_ptr(),
                Binding::Struct(bytes) => bytes.as_ptr(),
                Binding::Local(_) => {
                    let need = Feature::WorkGroupMemory.into();
                    return Err(Lack::Needed { need, has: None }.into());
                }
            };
            addresses.push(value.expose_provenance());
        }
        let sizes = [range.global, range.local.map(u64::from), range.groups()];
        // SAFETY: the arguments match the kernel's signature and outlive the call. The kernel
        // itself may do anything, which is why it only runs in a worker process.
        with_strict_floats(|| unsafe {
            (self.entry)(addresses.as_ptr(), &sizes, items.start, items.end)
        });
        Ok(())
    }
}
