//! Mesa's rusticl, which has neither strict floats nor doubles. `scripts/test` makes it the only
//! driver for these tests.

use super::{AsOnGpu, OpenCl, in_child, on_any_driver, unedited};
use crate::conformance::rig::{FOR_TEST_LANE, input, output, portable};
use crate::lane::{Backend, Hashing, Lane};
use crate::{Code, Offer, WorkerSpec};
use std::process::Command;
use tercet_core::Element::F32;
use tercet_core::Failure;

/// The devices of rusticl alone, so that no test passes on another driver.
pub(crate) struct Rusticl(pub &'static dyn Backend);

impl Backend for Rusticl {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn probe(&self) -> Result<Vec<Offer>, String> {
        Ok(self.0.probe()?.into_iter().filter(|offer| offer.locator == "rusticl").collect())
    }

    fn open(&self, spec: &WorkerSpec) -> Result<Vec<Box<dyn Lane>>, Failure> {
        self.0.open(spec)
    }
}

macro_rules! suite_for_integers {
    ($backend:expr) => {
        crate::conformance::suite! {
            backend: &Rusticl($backend),
            device: Cpu,
            ignore: "needs rusticl",
            skip: {
                every_scalar_type_arrives => "it has doubles",
                structs_arrive_by_value => "it has floats",
                multiply_and_add_are_not_fused => "it has floats",
                f32_arithmetic_equals_the_hosts => "it has floats",
                f64_arithmetic_equals_the_hosts => "it has doubles",
                constructs_have_one_meaning => "it has doubles",
                float_vectors_mean_what_opencl_says => "it has floats",
                pointers_with_bounds_behave_as_plain_ones => "it copies a struct of pointers",
                habits_from_other_compilers_have_their_usual_meaning => "it has floats",
                f32_equals_rusts => "it has floats",
                f64_equals_rusts => "it has doubles",
                maths => "it has floats",
                signatures_see_through_typedefs_and_defines => "it has floats",
            },
        }
    };
}

mod with_helper_kernels {
    use super::{AsOnGpu, Rusticl};

    suite_for_integers!(&AsOnGpu);
}

suite_for_integers!(&OpenCl);

#[test]
#[ignore = "needs rusticl and PoCL"]
fn pocl_is_preferred_where_both_show_the_processor() {
    let both = |child: &mut Command| _ = child.env_remove("OCL_ICD_VENDORS");
    in_child(both, || {
        assert!(crate::opencl::devices::find(Some("rusticl")).is_ok());
        let offers = OpenCl.probe().unwrap();
        let drivers = offers.iter().filter(|it| it.id == "cpu").map(|it| &it.locator);
        assert_eq!(drivers.collect::<Vec<_>>(), ["Portable Computing Language"]);
    });
}

#[test]
#[ignore = "needs rusticl"]
fn the_drivers_own_errors_name_the_place() {
    on_any_driver::the_drivers_own_errors_name_the_place(&subject());
}

#[test]
#[ignore = "needs rusticl"]
fn unedited_integer_source_runs_with_its_own_types() {
    const TEXT: &str = "
typedef uint word;
typedef struct { uchar tag; word value; } Cell;
kernel void k(global const word* x, global Cell* y) { y->tag = 1; y->value = rotate(*x, 4u) / 3; }";
    let mut rig = subject().lane();
    let image = rig.compile(&unedited("k", TEXT));
    assert_eq!(crate::kernel::members::listed(&image), ["", "tag u8@0, value u32@4"]);
    let (kernel, _) = rig.lane.programs().load(&image).unwrap();
    let (x, y, element) = (rig.upload(&[6_u32]), rig.zeros::<u32>(2), tercet_core::Element::U32);
    rig.launch(kernel, 1, &[input(x, element), output(y, element)]);
    rig.expect(y, Hashing::AsIs, &[1_u32, 32]);
}

#[test]
#[ignore = "needs rusticl"]
fn floats_run_only_where_the_devices_own_are_accepted() {
    const TEXT: &str = "kernel void k(global const float* x, global float* y) { *y = *x / 4 + 1; }";
    let mut rig = subject().lane();
    for code in [portable("k", TEXT), unedited("k", TEXT)] {
        let refusal = rig.lane.programs().compile(&code, FOR_TEST_LANE).unwrap_err();
        assert!(refusal.message.contains("`float = \"device\"`"), "{refusal}");
        let image = rig.compile(&Code { device_floats: true, ..code });
        let (kernel, _) = rig.lane.programs().load(&image).unwrap();
        let (x, y) = (rig.upload(&[6.0_f32]), rig.zeros::<f32>(1));
        rig.launch(kernel, 1, &[input(x, F32), output(y, F32)]);
        rig.expect(y, Hashing::AsIs, &[2.5_f32]);
    }
}

#[test]
#[ignore = "needs rusticl"]
fn doubles_are_refused() {
    const TEXT: &str = "kernel void k(global int* y) { double d = *y; *y = d / 3; }";
    let mut rig = subject().lane();
    for code in [Code { device_floats: true, ..portable("k", TEXT) }, unedited("k", TEXT)] {
        let refusal = rig.lane.programs().compile(&code, FOR_TEST_LANE).unwrap_err();
        assert!(refusal.message.contains("lacks fp64"), "{refusal}");
    }
}

#[test]
#[ignore = "needs rusticl"]
fn a_struct_is_copied_rightly_or_not_at_all() {
    const TEXT: &str = "typedef struct { uchar a; ushort b, c; } S;
kernel void k(global ushort* y) { S s = {y[0], y[1], y[2]}, t = s; y[0] = t.c; y[2] = t.a; }";
    let mut rig = subject().lane();
    match rig.lane.programs().compile(&portable("k", TEXT), FOR_TEST_LANE) {
        Err(refusal) => assert!(refusal.message.contains("copies a struct wrongly"), "{refusal}"),
        Ok(image) => {
            let (kernel, y) =
                (rig.lane.programs().load(&image).unwrap().0, rig.upload(&[1_u16, 2, 3]));
            rig.launch(kernel, 1, &[output(y, tercet_core::Element::U16)]);
            rig.expect(y, Hashing::AsIs, &[3_u16, 2, 1]);
        }
    }
}
