//! Runs the conformance suite and the OpenCL cases on PoCL, on rusticl and on a GPU.

mod needs_rusticl;
mod on_any_driver;
mod stand_in;

pub(crate) use needs_rusticl::Rusticl;

use super::OpenCl;
use crate::conformance::rig::portable;
use crate::lane::{Backend, Lane};
use crate::test_kernel::defects::each_defect_is_caught;
use crate::{Code, Language, Offer, WorkerSpec};
use std::env::var_os;
use std::ffi::OsString;
use std::process::Command;
use std::sync::LazyLock;
use tercet_core::Failure;

fn unedited(entry: &str, text: &str) -> Code {
    Code { language: Language::OpenCl, ..portable(entry, text) }
}

/// The list of drivers, from before Khronos's loader splits it in place in the environment.
static DRIVERS: LazyLock<Option<OsString>> = LazyLock::new(|| var_os("OCL_ICD_FILENAMES"));

#[used]
// SAFETY: the C runtime calls it once, before `main`, and it ignores any arguments.
#[unsafe(link_section = ".init_array")]
static BEFORE_ANY_TEST: extern "C" fn() = {
    extern "C" fn note_drivers() {
        LazyLock::force(&DRIVERS);
    }
    note_drivers
};

/// Runs the calling test again, alone in a process that `prepare` has set up, and only there runs
/// `body`. A loader reads its settings once, and a fault spoils its whole process.
fn in_child(prepare: impl FnOnce(&mut Command), body: impl FnOnce()) {
    const MARK: &str = "TERCET_TEST_CHILD";
    if var_os(MARK).is_some() {
        return body();
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args([std::thread::current().name().unwrap(), "--exact", "--include-ignored"]);
    child.envs(DRIVERS.iter().map(|list| ("OCL_ICD_FILENAMES", list)));
    prepare(child.env(MARK, "1"));
    let output = child.output().unwrap();
    let [out, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success() && out.contains(" 1 passed"),
        "{}\n{out}{errors}",
        output.status
    );
    assert_eq!(errors, "", "nothing may reach standard error");
}

/// Hashes with the helper kernels even on a CPU, so that they are tested where there is no GPU.
struct AsOnGpu;

impl Backend for AsOnGpu {
    fn name(&self) -> &'static str {
        OpenCl.name()
    }

    fn probe(&self) -> Result<Vec<Offer>, String> {
        OpenCl.probe()
    }

    fn open(&self, spec: &WorkerSpec) -> Result<Vec<Box<dyn Lane>>, Failure> {
        super::open(spec, true)
    }
}

macro_rules! on_this_driver {
    ($needs:literal: $($case:ident),+) => {$(
        #[test]
        #[ignore = $needs]
        fn $case() {
            on_any_driver::$case(&subject());
        }
    )+};
    ($needs:literal) => {
        on_this_driver!($needs:
            unedited_source_is_strict_too,
            the_drivers_own_errors_name_the_place,
            a_portable_kernel_may_have_a_built_ins_name,
            vectors_enums_and_pointer_typedefs_are_seen_through,
            members_come_from_the_compiler,
            a_struct_that_breaks_the_probe_still_builds,
            images_and_samplers_are_unsupported,
            only_source_that_can_drop_const_is_marked,
            the_limits_are_the_kernels_own_and_can_be_reached
        );
    };
}

mod needs_pocl {
    use super::*;

    crate::conformance::suite! { backend: &OpenCl, device: Cpu, ignore: "needs PoCL" }
    on_this_driver!("needs PoCL");

    #[test]
    #[ignore = "needs PoCL"]
    #[cfg(target_arch = "x86_64")]
    fn a_broken_fpu_fails_the_known_answer_test() {
        // PoCL sets the control register before each launch, so the kernel itself spoils it.
        let [round_up, flush_to_zero] = [0x5f80, 0x9f80].map(|bits| {
            let spoil = format!("__builtin_ia32_ldmxcsr({bits})");
            format!("#undef ITEM\n#define ITEM ({spoil}, (uint)get_local_id(0))")
        });
        let own = [(&*round_up, "`f32`"), (&*flush_to_zero, "`f32`")];
        in_child(|_| {}, || each_defect_is_caught(&mut subject().lane(), Language::OpenCl, &own));
    }

    #[test]
    #[ignore = "needs PoCL"]
    fn a_users_option_that_changes_floats_is_no_fault_of_the_hardware() {
        in_child(
            |child| _ = child.env("POCL_EXTRA_BUILD_FLAGS", "-cl-denorms-are-zero"),
            || {
                let mut lane = subject().lane().lane;
                let kernels = lane.programs().test_kernels();
                assert_eq!(kernels.iter().map(|it| it.parts).collect::<Vec<_>>(), [1, 3]);
                crate::checks::known_answer::test(&mut *lane).unwrap();
            },
        );
    }

    #[test]
    #[ignore = "needs PoCL"]
    fn three_pocl_devices_are_one_cpu() {
        in_child(
            |child| _ = child.env("POCL_DEVICES", "pthread pthread pthread"),
            || {
                let offers = OpenCl.probe().unwrap();
                assert_eq!(offers.iter().filter(|offer| offer.id == "cpu").count(), 1);
            },
        );
    }

    #[test]
    #[ignore = "needs PoCL"]
    fn a_lane_has_a_thread_per_core_of_its_own() {
        has_one_thread(WorkerSpec { cores: vec![0], ..subject().spec(1, false) });
    }

    #[test]
    #[ignore = "needs PoCL"]
    fn a_lane_has_no_more_threads_than_its_quota() {
        let spec = WorkerSpec { cores: vec![0, 1], cpu_quota: Some(1), ..subject().spec(1, false) };
        assert_eq!(spec.threads_per_lane(), 1);
        has_one_thread(spec);
    }

    fn has_one_thread(spec: WorkerSpec) {
        in_child(
            |child| _ = child.envs(OpenCl.environment(&spec)),
            || {
                let found = crate::opencl::devices::find(Some(&spec.offer.locator)).unwrap();
                let units = found[0].device.info(opencl3::device::CL_DEVICE_MAX_COMPUTE_UNITS);
                assert_eq!(units.unwrap().value::<u32>(), 1);
            },
        );
    }

    #[test]
    #[ignore = "needs PoCL"]
    fn a_real_loader_without_an_icd_is_explained() {
        let empty = tempfile::tempdir().unwrap();
        in_child(
            |child| _ = child.env("OCL_ICD_VENDORS", empty.path()).env_remove("OCL_ICD_FILENAMES"),
            || assert!(OpenCl.probe().unwrap_err().contains("ICD")),
        );
    }
}

mod needs_pocl_with_helper_kernels {
    crate::conformance::suite! { backend: &super::AsOnGpu, device: Cpu, ignore: "needs PoCL" }
}

mod needs_gpu {
    use super::*;
    use crate::conformance::rig::{noise, output, scalar};
    use crate::lane::{Hashing, Inspection};
    use tercet_core::Element;
    use tercet_policies::ErrorKind;

    crate::conformance::suite! { backend: &OpenCl, device: Gpu, ignore: "needs a GPU" }
    on_this_driver!("needs a GPU");

    #[test]
    #[ignore = "needs a GPU"]
    fn a_broken_fpu_fails_the_known_answer_test() {
        let own = [("#undef sqrt\n#define sqrt(x) sqrt((float)(x))", "`f64`")];
        each_defect_is_caught(&mut subject().lane(), Language::OpenCl, &own);
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_buffer_over_4_gib_is_copied_and_hashed() {
        let mut rig = subject().lane();
        let piece = noise::<u8>(1, (64 << 20) + 1);
        let len = 65 * piece.len() as u64;
        let [from, to] = [(); 2].map(|()| rig.lane.allocate(len).unwrap());
        let mut expected = blake3::Hasher::new();
        for offset in (0..len).step_by(piece.len()) {
            rig.lane.write(from, offset, &piece).unwrap();
            expected.update_rayon(&piece);
        }
        rig.lane.reset(to, Some(from)).unwrap();
        let inspection = rig.inspect(to, Hashing::AsIs);
        assert_eq!(
            (inspection.digest, inspection.guard_intact),
            (expected.finalize().into(), true)
        );
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_bad_address_is_a_fatal_kernel_fault() {
        let body = || {
            let mut rig = subject().lane();
            let text = "__kernel void stray(__global uint* out, ulong at) { out[at] = 1u; }";
            let (stray, out) = (rig.build("stray", text), rig.zeros::<u32>(1));
            rig.launch(stray, 1, &[output(out, Element::U32), scalar(1_u64 << 44)]);
            let failure = rig.lane.inspect(&mut [Inspection::new(out, Hashing::AsIs)]).unwrap_err();
            assert_eq!((failure.kind, failure.fatal), (ErrorKind::KernelFault, true), "{failure}");
            rig.lane.free(out);
        };
        in_child(|_| {}, body);
    }
}
