//! The Rust examples, against independent references.

#[path = "../../examples/search/graph.rs"]
mod graph;
#[path = "../../examples/kalman/tracker.rs"]
mod tracker;

use crate::support::{inject, open};
use std::collections::VecDeque;
use std::time::Instant;
use tercet::{Cycle, ErrorKind, Guarantee};
use tracker::{PERIOD, TARGETS, Tracker, sense, true_position};

type Matrix = [[f64; 2]; 2];

fn product(a: Matrix, b: Matrix) -> Matrix {
    a.map(|row| [0, 1].map(|column| row[0] * b[0][column] + row[1] * b[1][column]))
}

/// One step of the filter as textbooks write it, with whole matrices.
fn kalman_step((state, covariance): &mut ([f64; 2], Matrix), dt: f64, reading: f64) {
    let moved = product([[1.0, dt], [0.0, 1.0]], *covariance);
    let mut predicted = product(moved, [[1.0, 0.0], [dt, 1.0]]);
    predicted[1][1] += 0.5 * dt;
    let gain = predicted.map(|row| row[0] / (predicted[0][0] + 0.1));
    let prior = [state[0] + dt * state[1], state[1]];
    *state = [0, 1].map(|i| prior[i] + gain[i] * (reading - prior[0]));
    *covariance = product([[1.0 - gain[0], 0.0], [-gain[1], 1.0]], predicted);
}

fn kalman_tracks_through_a_fault_and_a_missed_cycle(devices: &str) {
    let rt = open(devices, "[deadline]\ncycle = '60s'");
    let mut tracker = Tracker::new(&rt).unwrap();
    let mut filters = [([0.0; 2], [[100.0, 0.0], [0.0, 100.0]]); TARGETS];
    inject(&rt, &["bitflip:lane=1,launch=20"]);
    for tick in 1..=100 {
        let readings = sense(tick);
        if tick == 50 {
            let error = tracker.step(Cycle::until(Instant::now()), tick, &readings).unwrap_err();
            assert_eq!((error.kind(), error.guarantee()), (ErrorKind::Timeout, Guarantee::Strong));
            continue;
        }
        let positions = tracker.step(rt.cycle(), tick, &readings).unwrap();
        let dt = f64::from(PERIOD) * if tick == 51 { 2.0 } else { 1.0 };
        for (target, filter) in filters.iter_mut().enumerate() {
            kalman_step(filter, dt, readings[target].into());
            let (found, expected) = (positions[target], filter.0[0]);
            assert!((f64::from(found) - expected).abs() < 1e-4, "tick {tick}: {found}, {expected}");
            assert!(tick < 90 || (found - true_position(target, tick)).abs() < 0.1);
        }
    }
    assert_eq!(rt.faults_fired(), [1]);
}

fn search_equals_a_queues(devices: &str) {
    let neighbours = graph::map(40);
    let mut expected = vec![-1; neighbours.len()];
    let mut queue = VecDeque::from([(0, 0)]);
    while let Some((node, distance)) = queue.pop_front() {
        if expected[node] < 0 {
            expected[node] = distance;
            queue.extend(neighbours[node].iter().map(|&next| (next as usize, distance + 1)));
        }
    }
    assert!(expected.contains(&70) && expected.contains(&-1));
    assert_eq!(graph::distances(&open(devices, ""), &neighbours).unwrap(), expected);
}

on_every_backend!(kalman_tracks_through_a_fault_and_a_missed_cycle, search_equals_a_queues);
