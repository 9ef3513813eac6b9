//! The one suite that every backend must pass, run in-process against [`Lane`](crate::lane::Lane).
//!
//! A backend instantiates it in a test module of its own:
//!
//! ```ignore
//! crate::conformance::suite! {
//!     backend: &super::Example,
//!     device: Cpu,
//!     ignore: "needs an example driver", // optional
//!     skip: {                            // optional: a group or a case, and why
//!         building => "closures compile no source",
//!         work_group_memory_is_shared_within_a_group => "there are no barriers",
//!     },
//! }
//! ```
//!
//! A skipped case shows as `CASE::skipped`, and must still fail, so that no
//! skip outlives its reason.

pub(crate) mod buffers;
pub(crate) mod building;
pub(crate) mod builtins;
#[cfg(all(feature = "cuda", feature = "opencl"))]
pub(crate) mod compared;
pub(crate) mod digests;
pub(crate) mod kernels;
pub(crate) mod language;
pub(crate) mod maths;
pub(crate) mod rig;

pub(crate) use rig::Subject;

macro_rules! suite {
    (
        backend: $backend:expr,
        device: $kind:ident
        $(, ignore: $needs:literal)?
        $(, skip: { $($skip:ident => $reason:literal),* $(,)? })?
        $(,)?
    ) => {
        fn subject() -> $crate::conformance::Subject {
            $crate::conformance::Subject::new($backend, $crate::DeviceKind::$kind)
        }
        $crate::conformance::suite!(@define ($) [$($needs)?] $($($skip $reason)*)?);
        $crate::conformance::suite!(@cases
            buffers: [
                round_trips_at_offsets
                reset_gives_zeros
                reset_gives_a_copy
                resets_stay_right_when_they_repeat
                freeing_one_buffer_leaves_the_others
                an_absurd_allocation_is_resources
            ]
            digests: [
                equal_blake3_around_every_boundary
                many_buffers_in_one_seal
                nans_keep_their_bits
                three_lanes_hash_at_once
                the_device_never_finds_close_what_the_host_does_not
                the_known_answer_test_passes
            ]
            kernels: [
                an_overrun_by_one_element_is_seen
                work_item_functions_in_one_to_three_dimensions
                every_scalar_type_arrives
                structs_arrive_by_value
                a_buffer_can_be_bound_twice
                empty_buffers_can_be_bound
                queued_work_runs_in_order
                a_copy_has_what_a_kernel_wrote_after_the_last_seal
                work_group_memory_is_shared_within_a_group
                nothing_is_fused_field_case_8
                f32_arithmetic_equals_the_hosts
                f64_arithmetic_equals_the_hosts
                three_lanes_run_at_once
            ]
            language: [
                constructs_have_one_meaning
                atomics_lose_no_update
            ]
            builtins: [
                signed_integers_equal_rusts
                unsigned_integers_equal_rusts
                f32_equals_rusts
                f64_equals_rusts
            ]
            maths: [
                errors_are_in_bounds_and_bits_are_the_same_everywhere
                the_users_names_and_macros_leave_it_alone
            ]
            building: [
                signatures_see_through_typedefs_and_defines
                a_cast_that_drops_const_is_guarded_against
                a_compile_error_names_origin_and_line
                a_missing_entry_point_is_named
                an_image_loads_on_a_fresh_lane
                unloading_one_kernel_leaves_the_others
            ]
        );
    };
    // `$d` is a dollar sign, which a macro has no other way to put into a macro that it defines.
    (@define ($d:tt) $needs:tt $($skip:ident $reason:literal)*) => {
        macro_rules! case {
            $(
                ($skip $d case:ident) => {
                    $crate::conformance::suite!(@skip $needs $reason $skip $d case);
                };
                ($d group:ident $skip) => {
                    $crate::conformance::suite!(@skip $needs $reason $d group $skip);
                };
            )*
            ($d group:ident $d case:ident) => {
                $crate::conformance::suite!(@run $needs $d group $d case);
            };
        }
    };
    (@cases $($group:ident: [$($case:ident)+])+) => {
        $(mod $group { $(case!($group $case);)+ })+
    };
    (@run [$($needs:literal)?] $group:ident $case:ident) => {
        #[test]
        $(#[ignore = $needs])?
        fn $case() {
            $crate::conformance::$group::$case(&super::subject());
        }
    };
    (@skip [$($needs:literal)?] $reason:literal $group:ident $case:ident) => {
        mod $case {
            #[test]
            $(#[ignore = $needs])?
            fn skipped() {
                super::super::subject().cannot($crate::conformance::$group::$case, $reason);
            }
        }
    };
}
pub(crate) use suite;
