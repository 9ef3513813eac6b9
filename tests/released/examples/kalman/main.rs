//! A bank of Kalman filters in a 100 Hz control loop. Each cycle gives a verified answer within
//! its period, or an error.
//!
//! `cargo run --release --example kalman`

mod tracker;

use std::time::{Duration, Instant};
use tercet::{Policy, Runtime};
use tracker::{PERIOD, TARGETS, Tracker, sense, true_position};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // This policy allows a cycle 10 ms.
    let policy = Policy::from_toml(include_str!("../../policies/presets/control-loop.toml"))?;
    let rt = Runtime::open(policy)?;
    let mut tracker = Tracker::new(&rt)?;

    let start = Instant::now();
    for tick in 1..=300 {
        match tracker.step(rt.cycle(), tick, &sense(tick)) {
            Ok([.., last]) if tick % 50 == 0 => {
                let truth = true_position(TARGETS - 1, tick);
                println!("tick {tick}: the last target is at {truth:.2}, and tracked at {last:.2}");
            }
            Ok(_) => {}
            // A real controller would hold its last output here, or go to its safe state.
            Err(error) => println!("tick {tick}: no answer: {error}"),
        }
        let next = start + Duration::from_secs_f32(PERIOD) * tick.into();
        std::thread::sleep(next.saturating_duration_since(Instant::now()));
    }
    Ok(())
}
