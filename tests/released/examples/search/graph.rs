//! The search, and a map to run it on.

use tercet::{Result, Runtime, Source};

/// The steps from node 0 to each node, or -1. `neighbours` lists every edge at both of its ends.
pub fn distances(rt: &Runtime, neighbours: &[Vec<u32>]) -> Result<Vec<i32>> {
    let expand = rt.kernel(Source::portable("expand", include_str!("expand.cl")))?;
    let mut starts = vec![0];
    starts.extend(neighbours.iter().scan(0, |end, list| {
        *end += list.len() as u32;
        Some(*end)
    }));
    let (starts, edges) = (rt.upload(&starts)?, rt.upload(&neighbours.concat())?);
    let first: Vec<_> = (0..neighbours.len()).map(|node| if node == 0 { 0 } else { -1 }).collect();
    let (mut before, mut after) = (rt.upload(&first)?, rt.zeros::<i32>(first.len())?);
    let changed = rt.zeros::<u32>(1)?;

    loop {
        // An output starts as zeros, which clears the flag. Only the flag comes back each round,
        // and it has been voted on like any result, so a faulty lane cannot end the search early.
        let round = expand.launch([first.len()]).input(&starts).input(&edges).input(&before);
        round.output(&after).output(&changed).run()?;
        if changed.read()? == [0] {
            return after.read();
        }
        std::mem::swap(&mut before, &mut after);
    }
}

/// A square map in which about a fifth of the cells are blocked.
pub fn map(side: u32) -> Vec<Vec<u32>> {
    let is_free = |cell: u32| cell.pow(2).wrapping_mul(2_654_435_761) >> 24 < 205;
    let around = |cell: u32| {
        let (x, y) = (cell % side, cell / side);
        let near = [(x.wrapping_sub(1), y), (x + 1, y), (x, y.wrapping_sub(1)), (x, y + 1)];
        let near = near.into_iter().filter(|&(x, y)| x < side && y < side);
        near.map(|(x, y)| y * side + x).filter(|&other| is_free(cell) && is_free(other)).collect()
    };
    (0..side * side).map(around).collect()
}
