//! After warm-up a whole cycle allocates nothing, on any thread. The allocator counts for the whole
//! process, so this file holds one test.
#![allow(clippy::unwrap_used, clippy::indexing_slicing)]

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use std::alloc::System;
use tercet::{Policy, Priority, Runtime, Source};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// Reading sensors and scrubbing idle buffers allocate on their own schedule, so both are off.
const POLICY: &str = "[health]\ninterval = 'off'\n[scrub]\nbuffers = 'off'";

const FILTER: &str = "
    typedef struct { uint level; } Pixel;
    kernel void filter(global const Pixel *frame, global uint *state, global uint *command,
                       uint gain, global uint *status) {
        size_t i = get_global_id(0);
        state[i] = state[i] / 2 + frame[i].level;
        command[i] = state[i] * gain;
    }";

#[derive(Clone, Copy, Debug)]
enum Form {
    Calls,
    Submitted,
    UrgentTransaction,
}

/// Runs batches of cycles until one allocates nothing, and asserts that the next does not either.
fn assert_settles(form: Form, len: usize, batch: u32, reads_state: bool) {
    let builder = Runtime::builder().policy(Policy::from_toml(POLICY).unwrap());
    let rt = builder.devices("native").stateless().open().unwrap();
    let filter = rt.kernel(Source::portable("filter", FILTER)).unwrap();
    let [frame, state, command] = [(); 3].map(|()| rt.zeros::<u32>(len).unwrap());
    let (mut pixels, mut result, mut expected) = (vec![0; len], vec![0; len], 0u32);
    let mut allocations_in_a_batch = || {
        let (region, mut most_logged) = (Region::new(ALLOCATOR), 0);
        for round in 0..batch {
            pixels[len - 1] = round;
            let cycle = rt.cycle();
            let launch = filter.launch([len]).input(&frame).in_out(&state).output(&command);
            let launch = launch.scalar(3u32).status();
            if let Form::UrgentTransaction = form {
                let transaction = cycle.priority(Priority::Urgent).transaction(launch);
                transaction.write(&frame, &pixels).read_into(&command, &mut result).run().unwrap();
            } else {
                cycle.write(&frame, &pixels).unwrap();
                let pending = match form {
                    Form::Submitted => Some(cycle.within(launch).submit().unwrap()),
                    _ => cycle.run(launch).map(|_| None).unwrap(),
                };
                cycle.read_into(&command, &mut result).unwrap();
                pending.map(|pending| pending.wait().unwrap());
            }
            expected = expected / 2 + round;
            assert_eq!(result[len - 1], 3 * expected);
            if reads_state {
                cycle.read_into(&state, &mut result).unwrap();
            }
            most_logged = most_logged.max(rt.usage().logged_launches);
        }
        assert!(most_logged <= if reads_state { 4 } else { 4096 }, "{most_logged} are logged");
        region.change().allocations + region.change().reallocations
    };
    // Warm-up ends when every queue and pool has met its busiest moment, which timing decides.
    let counts: Vec<_> = std::iter::repeat_with(&mut allocations_in_a_batch)
        .take(30)
        .scan(0, |clean, count| {
            let over = *clean == 2;
            *clean = if count == 0 { *clean + 1 } else { 0 };
            (!over).then_some(count)
        })
        .collect();
    assert!(counts[0] > 0 && counts.ends_with(&[0, 0]), "{form:?}, {len} elements: {counts:?}");
}

#[test]
fn a_warm_cycle_allocates_nothing_and_the_log_does_not_grow() {
    for form in [Form::Calls, Form::Submitted, Form::UrgentTransaction] {
        assert_settles(form, 1000, 300, true);
    }
    // A frame of several pieces, which queues up behind the link.
    assert_settles(Form::Calls, 600_000, 15, true);
    // State that is never read takes a checkpoint in each batch.
    assert_settles(Form::Calls, 64, 2100, false);
}
