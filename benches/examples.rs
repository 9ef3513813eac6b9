//! The examples that serve as workloads: their kernels, and their results as the host computes them.
#![expect(clippy::indexing_slicing, reason = "a mistake here should stop the benchmark")]

use crate::work::{HEAT_RATE, Work};

pub const SOBEL: &str = include_str!("../examples/edges/sobel.cl");
pub const HEAT: &str = include_str!("../examples/heat/heat.cl");
pub const MATMUL: &str = include_str!("../examples/matmul/matmul.cu");

pub fn sobel(work: &Work) -> Vec<f32> {
    let ([noise, _], width, height) = (work.inputs(), work.width, work.height());
    let image: &[u8] = bytemuck::cast_slice(&noise);
    let around = |at: usize, size: usize| [at.saturating_sub(1), at, (at + 1).min(size - 1)];
    let edge = |at: usize| {
        let (rows, columns) = (around(at / width, height), around(at % width, width));
        let [[a, b, c], [d, _, f], [g, h, i]] =
            rows.map(|y| columns.map(|x| i32::from(image[y * width + x])));
        let (across, down) = (c + 2 * f + i - a - 2 * d - g, g + 2 * h + i - a - 2 * b - c);
        ((across * across + down * down) as f32).sqrt()
    };
    (0..work.count).map(edge).collect()
}

pub fn heat(work: &Work, operations: usize) -> Vec<f32> {
    let ([mut after, mut before], width) = (work.inputs(), work.width);
    for _ in 0..operations * work.depth as usize {
        for (rows, new) in
            before.windows(3 * width).step_by(width).zip(after[width..].chunks_mut(width))
        {
            let [up, here, down] = [0, 1, 2].map(|row| &rows[row * width..][..width]);
            let cells = here.array_windows().zip(&up[1..]).zip(&down[1..]);
            for (new, (([left, here, right], up), down)) in new[1..].iter_mut().zip(cells) {
                *new = here + HEAT_RATE * (left + right + up + down - 4.0 * here);
            }
        }
        std::mem::swap(&mut before, &mut after);
    }
    before
}

pub fn matmul(work: &Work) -> Vec<f32> {
    let ([a, b], side, mut c) = (work.inputs(), work.width, vec![0.0; work.count]);
    for (sums, factors) in c.chunks_mut(side).zip(a.chunks(side)) {
        for (factor, row) in factors.iter().zip(b.chunks(side)) {
            sums.iter_mut().zip(row).for_each(|(sum, item)| *sum += factor * item);
        }
    }
    c
}
