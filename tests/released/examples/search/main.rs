//! A breadth-first search, which launches a kernel until a flag stays clear.
//!
//! `cargo run --release --example search`

mod graph;

use tercet::{Policy, Runtime};

fn main() -> tercet::Result<()> {
    let rt = Runtime::open(Policy::default())?;
    let distances = graph::distances(&rt, &graph::map(200))?;
    let reached = distances.iter().filter(|distance| **distance >= 0).count();
    let farthest = distances.iter().max().unwrap_or(&0);
    println!("reached {reached} of {} cells, the farthest in {farthest} steps", distances.len());
    Ok(())
}
