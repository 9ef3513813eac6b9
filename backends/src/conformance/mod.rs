//! The test suite that every backend must pass. It runs in the test's own process, against the
//! [`Lane`](crate::Lane) trait, and needs the `conformance` feature outside this crate.
//!
//! [`suite!`] makes a `#[test]` of each case. The cases are in groups, one to a file:
//!
//! | Group | Checks |
//! |---|---|
//! | `buffers` | Allocating, copying and resetting |
//! | `digests` | Hashing, comparing and the known-answer test |
//! | `kernels` | Ranges, arguments, guards and strict floats |
//! | `language`, `builtins`, `maths` | That portable source means the same everywhere |
//! | `groups` | Barriers and work-group memory |
//! | `bounds` | A portable kernel's checks |
//! | `building` | Signatures, error messages and images |
//!
//! `rig` opens lanes for the cases. `compared/` runs kernels on several of this crate's backends,
//! and compares their results.

// A case reports a failure by panicking, as any test does.
#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

#[doc(hidden)]
pub mod bounds;
#[doc(hidden)]
pub mod buffers;
#[doc(hidden)]
pub mod building;
#[doc(hidden)]
pub mod builtins;
#[cfg(all(test, feature = "cuda", feature = "opencl"))]
pub(crate) mod compared;
#[doc(hidden)]
pub mod digests;
#[doc(hidden)]
pub mod groups;
#[doc(hidden)]
pub mod kernels;
#[doc(hidden)]
pub mod language;
#[doc(hidden)]
pub mod maths;
pub(crate) mod rig;

#[doc(inline)]
pub use crate::conformance_suite as suite;
pub use rig::TestSubject;

/// Defines the suite's tests for a backend's first device of one kind. Give it a module of its own.
///
/// ```text
/// tercet_backends::conformance::suite! {
///     backend: &Example,
///     device: Cpu,
///     ignore: "needs an example driver", // optional
///     skip: {                            // optional: a group or a case, and why
///         building => "closures compile no source",
///         work_group_memory_is_shared_within_a_group => "there are no barriers",
///     },
/// }
/// ```
///
/// A skipped case shows as `CASE::skipped`. It is run all the same and must fail, so that no skip
/// outlives its reason.
#[doc(hidden)]
#[macro_export]
macro_rules! conformance_suite {
    (
        backend: $backend:expr,
        device: $kind:ident
        $(, ignore: $needs:literal)?
        $(, skip: { $($skip:ident => $reason:literal),* $(,)? })?
        $(,)?
    ) => {
        fn subject() -> $crate::conformance::TestSubject {
            $crate::conformance::TestSubject::new($backend, $crate::DeviceKind::$kind)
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
                many_buffers_are_inspected_in_one_call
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
                a_copy_has_what_a_kernel_wrote_after_the_last_hash
                work_group_memory_is_shared_within_a_group
                multiply_and_add_are_not_fused
                f32_arithmetic_equals_the_hosts
                f64_arithmetic_equals_the_hosts
                three_lanes_run_at_once
            ]
            language: [
                constructs_have_one_meaning
                integer_vectors_mean_what_opencl_says
                float_vectors_mean_what_opencl_says
                pointers_with_bounds_behave_as_plain_ones
                habits_from_other_compilers_have_their_usual_meaning
                vectors_arrive_and_leave
                atomics_lose_no_update
            ]
            groups: [
                a_function_that_waits_can_be_called_within_an_expression
                private_values_outlast_a_barrier
                a_group_jumps_around_its_barriers_together
                a_loop_with_barriers_can_end_on_shared_data
                local_parameters_lie_apart_and_start_as_zeros
                a_required_group_size_is_a_limit
            ]
            bounds: [
                each_mistake_is_named_with_its_line_object_and_index
                a_launch_is_proved_anew_when_its_sizes_change
                the_first_launch_that_faults_is_the_one_reported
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
                super::super::subject().expect_failure($crate::conformance::$group::$case, $reason);
            }
        }
    };
}
