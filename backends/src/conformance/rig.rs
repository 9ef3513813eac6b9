//! Opens lanes for the cases, and turns their failures into panics.

use crate::compile::CompileFor;
use crate::lane::{Backend, Binding, FIRST_PADDING, Hashing, Inspection, Lane, Memory, Program};
use crate::{Code, DeviceKind, Division, Feature, Image, Language, Offer, WorkerSpec};
use bytemuck::Pod;
use std::panic::{AssertUnwindSafe, catch_unwind};
use tercet_core::{Element, Range, Shape};
use tercet_voter::Digest;

pub(crate) const FOR_TEST_LANE: CompileFor<'_> = CompileFor::Lane("test");

/// The device under test, and its backend.
pub struct TestSubject {
    backend: &'static dyn Backend,
    pub(crate) offer: Offer,
    /// The cores that its lanes are told they have.
    pub(crate) cores: Vec<usize>,
}

impl TestSubject {
    /// The backend's first device of that kind. Panics if there is none.
    pub fn new(backend: &'static dyn Backend, kind: DeviceKind) -> Self {
        let offer = backend.probe().unwrap().into_iter().find(|offer| offer.kind == kind);
        let offer = offer.unwrap_or_else(|| panic!("`{}` offers no {kind}", backend.name()));
        Self { backend, offer, cores: Vec::new() }
    }

    #[cfg(test)]
    pub(crate) fn name(&self) -> &'static str {
        self.backend.name()
    }

    /// Whether cases that are mainly about integers may have floats too.
    pub(crate) fn has_floats(&self) -> bool {
        [Feature::Denormals, Feature::Fp64]
            .iter()
            .all(|it| self.offer.capabilities.features.contains(it))
    }

    pub(crate) fn lane(&self) -> Rig {
        self.open(1, false).remove(0)
    }

    /// Runs `case` on three lanes, made as placement would make them, from three threads.
    pub(crate) fn on_three_lanes(&self, case: impl Fn(u32, &mut Rig) + Sync) {
        let lanes = match self.offer.division {
            Division::Workers => (0..3).map(|_| self.lane()).collect(),
            Division::Queues { most_partitions } => self.open(3, most_partitions >= 3),
        };
        std::thread::scope(|scope| {
            for (number, mut rig) in (0..).zip(lanes) {
                let case = &case;
                scope.spawn(move || case(number, &mut rig));
            }
        });
    }

    /// Confirms that a skipped case still does not pass.
    pub fn expect_failure(&self, case: fn(&Self), reason: &str) {
        let passed = catch_unwind(AssertUnwindSafe(|| case(self))).is_ok();
        assert!(!passed, "this case passes, though it is skipped because {reason}");
        println!("skipped: {reason}");
    }

    pub(crate) fn spec(&self, lanes: u32, partitioned: bool) -> WorkerSpec {
        let whole = WorkerSpec::new(self.backend.name(), self.offer.clone());
        WorkerSpec { lanes, partitioned, cores: self.cores.clone(), ..whole }
    }

    fn open(&self, lanes: u32, partitioned: bool) -> Vec<Rig> {
        let opened = self.backend.open(&self.spec(lanes, partitioned)).unwrap();
        assert_eq!(opened.len(), lanes as usize);
        opened.into_iter().map(|lane| Rig { lane }).collect()
    }
}

/// A lane, with shorthands.
pub(crate) struct Rig {
    pub lane: Box<dyn Lane>,
}

impl Rig {
    pub fn upload<T: Pod>(&mut self, values: &[T]) -> Memory {
        let memory = self.lane.allocate(size_of_val(values) as u64).unwrap();
        self.lane.write(memory, 0, bytemuck::cast_slice(values)).unwrap();
        memory
    }

    pub fn zeros<T>(&mut self, count: usize) -> Memory {
        let memory = self.lane.allocate((count * size_of::<T>()) as u64).unwrap();
        self.lane.reset(memory, None).unwrap();
        memory
    }

    pub fn download<T: Pod>(&mut self, memory: Memory, count: usize) -> Vec<T> {
        let mut values = vec![T::zeroed(); count];
        let bytes = bytemuck::cast_slice_mut(&mut values);
        // A read that does nothing must not pass for a read of zeros.
        bytes.fill(0x5a);
        self.lane.read(memory, 0, bytes).unwrap();
        values
    }

    pub fn inspect(&mut self, memory: Memory, hashing: Hashing) -> Inspection {
        let mut inspections = [Inspection::new(memory, hashing)];
        self.lane.inspect(&mut inspections).unwrap();
        inspections[0]
    }

    /// Checks that inspecting finds the guard intact and `values`' digest, and leaves `values`
    /// there.
    #[track_caller]
    pub fn expect<T: Pod>(&mut self, memory: Memory, hashing: Hashing, values: &[T]) {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let what = format!("{} bytes, {hashing:?}", bytes.len());
        let inspection = self.inspect(memory, hashing);
        let found = self.download::<u8>(memory, bytes.len());
        if found != bytes {
            let at = found.iter().zip(bytes).position(|(a, b)| a != b).unwrap();
            panic!("byte {at} is {:#04x}, not {:#04x} ({what})", found[at], bytes[at]);
        }
        assert!(inspection.guard_intact, "the guard is damaged ({what})");
        assert_eq!(inspection.digest, Digest::of(bytes), "{what}");
    }

    pub fn compile(&mut self, code: &Code) -> Image {
        self.lane
            .programs()
            .compile(code, FOR_TEST_LANE)
            .unwrap_or_else(|failure| panic!("{failure}"))
    }

    /// Compiles and loads the portable kernel `entry`.
    pub fn build(&mut self, entry: &str, text: &str) -> Program {
        let image = self.compile(&portable(entry, text));
        self.lane.programs().load(&image).unwrap().0
    }

    pub fn variants(&mut self, code: &Code) -> Vec<Program> {
        let image = self.compile(code);
        self.load_variants(image)
    }

    /// Loads a kernel so that it always runs with every check; and then, if it has a proved variant,
    /// as usual.
    pub fn load_variants(&mut self, image: Image) -> Vec<Program> {
        let mut checked = image.clone();
        let proof = checked.launch.checks.as_mut().and_then(|checks| checks.proof.take());
        let images = [checked].into_iter().chain(proof.map(|_| image));
        images.map(|image| self.lane.programs().load(&image).unwrap().0).collect()
    }

    /// Like [`build`](Self::build), but the proved variant runs in every launch, as unedited code
    /// with the same mistakes would.
    pub fn build_unchecked(&mut self, entry: &str, text: &str) -> Program {
        let mut image = self.compile(&portable(entry, text));
        image.launch.checks.iter_mut().for_each(|checks| checks.proof = Some(Default::default()));
        self.lane.programs().load(&image).unwrap().0
    }

    /// Launches `items` work-items in one dimension.
    pub fn launch(&mut self, program: Program, items: usize, args: &[Binding<'_>]) {
        self.lane.launch(program, &range(&[items as u64], None), args).unwrap();
    }
}

/// Runs the calling test again, alone, and expects it to pass. Gives `false` in that process.
/// A fault poisons its whole process, and a stuck kernel holds up other tests' loading.
#[cfg(test)]
pub(crate) fn passed_in_its_own_process() -> bool {
    const ALONE: &str = "TERCET_TEST_ALONE";
    if std::env::var_os(ALONE).is_some() {
        return false;
    }
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again
        .args(["--include-ignored", "--exact", std::thread::current().name().unwrap()])
        .env(ALONE, "1");
    let said = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(said.contains(" 1 passed"), "{said}");
    true
}

pub(crate) fn range(global: &[u64], local: Option<&[u64]>) -> Range {
    Shape::items(global, local).unwrap().fit(&tercet_core::Limits::NONE).unwrap()
}

pub(crate) fn portable(entry: &str, text: &str) -> Code {
    Code {
        language: Language::Portable,
        entry: entry.into(),
        origin: "suite/case.cl".into(),
        text: text.into(),
        defines: Vec::new(),
        needs: Vec::new(),
        fast: false,
        device_floats: false,
    }
}

pub(crate) fn input(memory: Memory, element: Element) -> Binding<'static> {
    Binding::Buffer { memory, element, writable: false, operand: 0, padding: FIRST_PADDING }
}

pub(crate) fn output(memory: Memory, element: Element) -> Binding<'static> {
    Binding::Buffer { memory, element, writable: true, operand: 0, padding: FIRST_PADDING }
}

pub(crate) fn scalar(value: impl Into<tercet_core::Scalar>) -> Binding<'static> {
    Binding::Scalar(value.into())
}

/// Values with random bits, the same for the same seed.
pub(crate) fn noise<T: Pod>(seed: u32, count: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); count];
    let mut stream = blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof();
    stream.fill(bytemuck::cast_slice_mut(&mut values));
    values
}
