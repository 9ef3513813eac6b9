//! Each workload's result as the host computes it, to check what was timed.
#![expect(clippy::indexing_slicing, reason = "a mistake here should stop the benchmark")]

use crate::error::Result;
use crate::work::{HEAT_RATE, MATRIX_SIDE, PERIOD, STENCIL_WIDTH, Task, Work, churn, noise};

/// The sum of the values' bits.
pub fn checksum<'a>(values: impl IntoIterator<Item = &'a f32>) -> u64 {
    values.into_iter().map(|value| u64::from(value.to_bits())).sum()
}

/// Fails unless `found` is the checksum of the result after this many operations.
pub fn check(work: &Work, found: u64, operations: usize) -> Result<()> {
    let expected = checksum_after(work, operations);
    let wrong = || format!("the result's checksum is {found}, and should be {expected}").into();
    (found == expected).then_some(()).ok_or_else(wrong)
}

fn checksum_after(work: &Work, operations: usize) -> u64 {
    let [x, y] = noise();
    let with = |y: Vec<f32>, formula: &dyn Fn(f32, f32) -> f32| -> Vec<f32> {
        x.iter().zip(y).map(|(&x, y)| formula(x, y)).collect()
    };
    let repeat = |times, step: &dyn Fn(_) -> _| (0..times).fold(y.clone(), |y, _| step(y));
    let saxpy = |y| with(y, &|x, y| 0.25 * x + y);
    let period = match work.task {
        Task::Saxpy => repeat(1, &saxpy),
        Task::Chain => repeat(operations, &saxpy),
        Task::Churn => (0..work.depth).fold(y.clone(), |mut y, _| {
            // A step for all values at once, which is many times quicker than value by value.
            y.iter_mut().zip(&x).take(work.count).for_each(|(y, &x)| *y = churn(x, *y, 1));
            y
        }),
        Task::Stencil => repeat(operations * work.depth as usize, &stencil_step),
        Task::Diagonal => repeat(operations, &|y| with(y, &|_, y| y + 1.0)),
        Task::Sobel => return checksum(&sobel(work)),
        Task::Heat => return checksum(&heat(work, operations)),
        Task::Matmul => return checksum(&matmul(work)),
    };
    let is_written = |at: usize| {
        work.task != Task::Diagonal || (at - at / MATRIX_SIDE) % MATRIX_SIDE < work.depth as usize
    };
    let values = (0..work.count).zip(period.iter().zip(&y).cycle());
    checksum(values.map(|(at, (new, old))| if is_written(at) { new } else { old }))
}

fn stencil_step(ring: Vec<f32>) -> Vec<f32> {
    let ahead = |by: usize| ring.iter().cycle().skip(by % PERIOD);
    let [left, up] = [1, STENCIL_WIDTH].map(|by| ahead(PERIOD - by % PERIOD));
    let around = ahead(1).zip(left).zip(ahead(STENCIL_WIDTH)).zip(up);
    let cell = |(here, (((right, left), down), up)): (&f32, (((&f32, _), _), _))| {
        0.96 * here + 0.01 * (right + left + down + up)
    };
    ring.iter().zip(around).map(cell).collect()
}

fn sobel(work: &Work) -> Vec<f32> {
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

fn heat(work: &Work, operations: usize) -> Vec<f32> {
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

fn matmul(work: &Work) -> Vec<f32> {
    let ([a, b], side, mut c) = (work.inputs(), work.width, vec![0.0; work.count]);
    for (sums, factors) in c.chunks_mut(side).zip(a.chunks(side)) {
        for (factor, row) in factors.iter().zip(b.chunks(side)) {
            sums.iter_mut().zip(row).for_each(|(sum, item)| *sum += factor * item);
        }
    }
    c
}
