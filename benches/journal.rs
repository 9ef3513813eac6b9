//! What the journal costs a loop of 1 kHz: `cargo bench --bench journal`.

use std::error::Error;
use std::time::{Duration, Instant};
use tercet::{Policy, Runtime, Source};

const SAXPY: &str = "kernel void saxpy(float a, global const float *x, global float *y) {
    y[get_global_id(0)] += a * x[get_global_id(0)];
}";
const PERIOD: Duration = Duration::from_millis(1);
const LAUNCHES: u32 = 2000;
const ROUNDS: usize = 9;

/// The median and the mean time of a launch, in microseconds, in a runtime of its own.
fn round(policy: Policy) -> Result<[f64; 2], Box<dyn Error>> {
    let rt = Runtime::builder().policy(policy).stateless().open()?;
    let saxpy = rt.kernel(Source::portable("saxpy", SAXPY))?;
    let (x, y) = (rt.upload(&[1f32; 1024])?, rt.zeros::<f32>(1024)?);
    let (began, mut times) = (Instant::now(), Vec::new());
    for launch in 0..LAUNCHES {
        std::thread::sleep((began + PERIOD * launch).saturating_duration_since(Instant::now()));
        let called = Instant::now();
        saxpy.launch([1024]).scalar(2f32).input(&x).in_out(&y).run()?;
        times.push(called.elapsed().as_secs_f64() * 1e6);
    }
    let mean = times.iter().sum::<f64>() / f64::from(LAUNCHES);
    Ok([median(times), mean])
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let mut journaled = Policy::default();
    journaled.journal.path = folder.path().to_str().map(String::from);
    let (mut off, mut on) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        off.push(round(Policy::default())?);
        on.push(round(journaled.clone())?);
    }
    for (name, rounds) in [("without a journal", off), ("with a journal", on)] {
        let (medians, means): (Vec<_>, Vec<_>) = rounds.into_iter().map(|[a, b]| (a, b)).unzip();
        println!("{name}: the rounds' medians are {medians:.1?} µs");
        println!("  median {:.1} µs, mean {:.1} µs", median(medians), median(means));
    }
    let text = std::fs::read_to_string(folder.path().join("journal-00000001.jsonl"))?;
    let counts = text.lines().filter(|line| line.contains(r#""record":"counts""#));
    let longest = counts.map(|line| line.len() + 1).max().unwrap_or(0);
    println!("a second takes {longest} bytes, so an hour takes {:.2} MB", longest as f64 * 3.6e-3);
    Ok(())
}
