//! Lanes on the host's processor: what `native` and `rust` share.

mod architecture;
mod available;
mod buffer;
pub(crate) mod closure;
mod cores;
mod floats;
mod mapping;
#[cfg(feature = "native")]
pub(crate) mod native;
mod pages;
mod ration;
pub(crate) mod segfault;
mod sweep;
pub(crate) mod test_kernel;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use architecture::architecture;
#[cfg(fuzzing)]
pub(crate) use available::available_under;
pub(crate) use available::oom_kills;
pub use available::{available_host_memory, total_host_memory};
pub(crate) use buffer::Buffer;
pub(crate) use cores::Cores;
pub(crate) use floats::with_strict_floats;
pub use pages::prefer_huge_pages;

use crate::compiles::User;
use crate::lane::{Binding, Hashing, Lane, Memory, Program, Programs, Seal};
use crate::test_kernel::TestKernel;
use crate::{Capabilities, Feature, Progress, ProgressGuarantee};
use crate::{Code, DeviceKind, Division, Image, Language, Offer, WorkerSpec};
use slab::Slab;
use std::io::{BufRead, BufReader};
use sweep::Sweep;
use tercet_core::{Failure, Limits, Range};
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::Digest;

/// A loaded kernel of one of the host's backends.
pub(crate) trait HostKernel: Send + Sync + Sized + 'static {
    fn compile(code: &Code, user: User<'_>, spec: &WorkerSpec) -> Result<Image, Failure>;

    fn load(image: &Image) -> Result<Self, Failure>;

    fn run(
        &mut self,
        range: &Range,
        args: &[Binding<'_>],
        buffers: &mut Buffers,
        cores: &Cores,
    ) -> Result<(), Failure>;

    /// The digest of its static memory, if that is known.
    fn state(&self) -> Option<Digest> {
        None
    }

    /// The size of the items of the buffer at this position among the arguments, which is a power
    /// of two, if a work-item of a 1-D range touches only the item with its own id.
    fn own_item_size(&self, _position: usize) -> Option<usize> {
        None
    }

    /// Runs some of the work-items on this thread. Only a kernel with such a buffer is asked to.
    fn run_items(
        &self,
        _range: &Range,
        _args: &[Binding<'_>],
        _buffers: &Buffers,
        _items: std::ops::Range<u64>,
    ) -> Result<(), Failure> {
        Err(misused("a part of a launch"))
    }
}

/// The lines of `/proc/cpuinfo` that say which processor this is, and what instructions it has.
pub(crate) fn processor() -> Vec<String> {
    const KEYS: [&str; 6] = ["vendor_id", "cpu family", "model", "flags", "Features", "CPU "];
    let file = std::fs::File::open("/proc/cpuinfo").into_iter();
    let lines = file.flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let first_core = lines.take_while(|line| !line.is_empty());
    first_core.filter(|line| KEYS.iter().any(|key| line.starts_with(key))).collect()
}

/// The processor, for a backend that builds `language` with `compiler`.
pub(crate) fn offer(language: Language, compiler: Result<String, String>) -> Offer {
    let system = rustix::system::uname();
    let [machine, release] =
        [system.machine(), system.release()].map(|text| text.to_string_lossy());
    let about = processor();
    let model = about.iter().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    Offer {
        id: "cpu".into(),
        native: crate::NativeIds::default(),
        identity: crate::Identity::default(),
        name: model.map_or(&*machine, |(_, name)| name.trim()).into(),
        kind: DeviceKind::Cpu,
        memory: total_host_memory(),
        host_memory: true,
        division: Division::Workers,
        languages: vec![language],
        capabilities: Capabilities {
            features: [Feature::Fp64, Feature::Denormals, Feature::Atomics].into(),
            // Work-items are the turns of a loop.
            progress: Progress::table([ProgressGuarantee::WeaklyParallel; 3]),
            ..Capabilities::default()
        },
        driver: format!("Linux {release}"),
        compiler,
        locator: String::new(),
    }
}

pub(crate) fn open<K: HostKernel>(spec: &WorkerSpec) -> Result<Vec<Box<dyn Lane>>, Failure> {
    if spec.partitioned && spec.lanes > 1 {
        return Err(Failure::unsupported(
            "CPU lanes have cores of their own only in separate workers",
        ));
    }
    let lane = |_| -> Result<Box<dyn Lane>, Failure> {
        let cores = Cores::new(spec)?;
        let (buffers, kernels) = (Buffers(Slab::new()), Slab::new());
        let (sweep, spec) = (Sweep::default(), spec.clone());
        Ok(Box::new(HostLane::<K> { buffers, kernels, cores, sweep, spec }))
    };
    (0..spec.lanes).map(lane).collect()
}

/// The worker asked for something that it never should.
fn misused(what: &str) -> Failure {
    Failure::new(ErrorKind::Internal, Blame::Runtime, format!("a CPU lane was asked for {what}"))
}

pub(crate) struct Buffers(Slab<Buffer>);

impl Buffers {
    pub fn get(&mut self, memory: Memory) -> Result<&mut Buffer, Failure> {
        self.0.get_mut(memory.0).ok_or_else(|| misused("a buffer that it does not have"))
    }

    pub fn shared(&self, memory: Memory) -> Result<&Buffer, Failure> {
        self.0.get(memory.0).ok_or_else(|| misused("a buffer that it does not have"))
    }

    fn reset(
        &mut self,
        memory: Memory,
        from: Option<Memory>,
        cores: &Cores,
    ) -> Result<(), Failure> {
        let Some(from) = from else {
            cores.zero(self.get(memory)?.bytes_mut());
            return Ok(());
        };
        let pair = (memory != from).then(|| self.0.get2_mut(memory.0, from.0)).flatten();
        let (to, from) = pair.ok_or_else(|| misused("a copy that lacks one of its two buffers"))?;
        cores.copy(to.bytes_mut(), from.bytes())
    }

    fn part(&mut self, memory: Memory, offset: u64, len: usize) -> Result<&mut [u8], Failure> {
        let rest = self.get(memory)?.bytes_mut().get_mut(offset as usize..);
        rest.and_then(|rest| rest.get_mut(..len))
            .ok_or_else(|| misused("bytes past a buffer's end"))
    }
}

struct HostLane<K> {
    buffers: Buffers,
    kernels: Slab<K>,
    cores: Cores,
    sweep: Sweep,
    spec: WorkerSpec,
}

impl<K: HostKernel> HostLane<K> {
    /// Does the work that was put off.
    fn catch_up(&mut self) -> Result<(), Failure> {
        self.sweep.finish(&self.kernels, &mut self.buffers, &self.cores, &mut []).map(drop)
    }
}

impl<K: HostKernel> Programs for HostLane<K> {
    fn compile(&mut self, code: &Code, user: User<'_>) -> Result<Image, Failure> {
        K::compile(code, user, &self.spec)
    }

    fn load(&mut self, image: &Image) -> Result<(Program, Limits), Failure> {
        // A closure may skip an argument that is meant for the kernel's other forms.
        let local_memory = if image.signature.is_none() { u64::MAX } else { 0 };
        Ok((Program(self.kernels.insert(K::load(image)?)), Limits { local_memory, ..Limits::NONE }))
    }

    fn unload(&mut self, program: Program) {
        let _ = self.catch_up();
        self.kernels.try_remove(program.0);
    }

    fn test_kernels(&self) -> Vec<TestKernel> {
        vec![test_kernel::on(&self.cores)]
    }

    fn state(&mut self, program: Program) -> Option<Digest> {
        self.kernels.get(program.0)?.state()
    }
}

impl<K: HostKernel> Lane for HostLane<K> {
    fn programs(&mut self) -> &mut dyn Programs {
        self
    }

    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        Ok(Memory(self.buffers.0.insert(Buffer::new(len, true)?)))
    }

    fn free(&mut self, memory: Memory) {
        let _ = self.catch_up();
        self.buffers.0.try_remove(memory.0);
    }

    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        self.catch_up()?;
        self.cores.copy(self.buffers.part(memory, offset, bytes.len())?, bytes)
    }

    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        self.catch_up()?;
        self.cores.copy(bytes, self.buffers.part(memory, offset, bytes.len())?)
    }

    fn reset(&mut self, memory: Memory, from: Option<Memory>) -> Result<(), Failure> {
        let len = self.buffers.shared(memory)?.len();
        let fits =
            |from| from != memory && self.buffers.shared(from).is_ok_and(|it| it.len() == len);
        let is_sound = from.is_none_or(fits);
        if self.sweep.has_launch() {
            self.catch_up()?;
        }
        if is_sound && self.sweep.takes_reset(memory, from, len) {
            return Ok(());
        }
        self.catch_up()?;
        self.buffers.reset(memory, from, &self.cores)
    }

    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<(), Failure> {
        if program == test_kernel::PROGRAM {
            return test_kernel::launch(self, |lane| &lane.cores, args);
        }
        if self.sweep.has_launch() {
            self.catch_up()?;
        }
        for arg in args {
            if let &Binding::Buffer { memory, writable, operand, padding, .. } = arg {
                let buffer = self.buffers.get(memory)?;
                buffer.pad(padding);
                segfault::note_binding(buffer.address(writable), buffer.len(), operand);
            }
        }
        let takes = |kernel| {
            self.sweep.takes_launch((program, kernel), range, args, &self.buffers, &self.cores)
        };
        if self.kernels.get(program.0).is_some_and(takes) {
            return Ok(());
        }
        self.catch_up()?;
        let kernel = self.kernels.get_mut(program.0);
        let kernel = kernel.ok_or_else(|| misused("a kernel that it does not have"))?;
        kernel.run(range, args, &mut self.buffers, &self.cores)
    }

    fn protects_inputs(&self) -> bool {
        true
    }

    fn seal(&mut self, seals: &mut [Seal]) -> Result<(), Failure> {
        let hashed = self.sweep.finish(&self.kernels, &mut self.buffers, &self.cores, seals)?;
        for seal in seals {
            let buffer = self.buffers.get(seal.memory)?;
            seal.guard_intact = buffer.guard_intact();
            if seal.hashing != Hashing::Skip && !hashed.contains(&seal.memory) {
                seal.digest = self.cores.hash(buffer.bytes());
            }
        }
        Ok(())
    }
}
