//! From Fortran order to C order.

use super::layout::Layout;
use std::io;

/// Elements in a block that is small enough to be read and written within the cache.
const BLOCK: usize = 1024;

/// One dimension of a block, with its strides in elements.
#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    from: usize,
    to: usize,
}

/// `bytes` must be the whole of an array with this layout.
pub(super) fn to_c_order(bytes: Vec<u8>, layout: &Layout) -> io::Result<Vec<u8>> {
    let lens = layout.shape().iter().map(|&len| len as usize).filter(|&len| len > 1);
    if bytes.is_empty() || lens.clone().count() < 2 {
        return Ok(bytes);
    }
    let (mut from, mut to) = (1, layout.count() as usize);
    let axes = lens.map(|len| {
        to /= len;
        let axis = Axis { len, from, to };
        from *= len;
        axis
    });
    let axes = &mut axes.collect::<Vec<_>>();

    let mut reordered = layout.allocate()?;
    reordered.resize(bytes.len(), 0);
    // A size that the compiler knows makes each copy one move.
    match layout.element().size() as usize {
        1 => split(axes, 0, 0, &mut line_copier(&bytes, &mut reordered, || 1)),
        2 => split(axes, 0, 0, &mut line_copier(&bytes, &mut reordered, || 2)),
        4 => split(axes, 0, 0, &mut line_copier(&bytes, &mut reordered, || 4)),
        8 => split(axes, 0, 0, &mut line_copier(&bytes, &mut reordered, || 8)),
        size => split(axes, 0, 0, &mut line_copier(&bytes, &mut reordered, || size)),
    }
    Ok(reordered)
}

/// A function that copies one line of elements, given its axis and where it starts on each side.
fn line_copier(
    source: &[u8],
    target: &mut [u8],
    size: impl Fn() -> usize,
) -> impl FnMut(Axis, usize, usize) {
    move |axis, from, to| {
        let element = |at: usize| at * size()..at * size() + size();
        for step in 0..axis.len {
            let old = source.get(element(from + step * axis.from));
            if let (Some(old), Some(new)) = (old, target.get_mut(element(to + step * axis.to))) {
                new.copy_from_slice(old);
            }
        }
    }
}

/// Halves the longest axis until a block fits the cache, and then copies each block.
fn split(axes: &mut [Axis], from: usize, to: usize, line: &mut impl FnMut(Axis, usize, usize)) {
    let large = axes.iter().map(|axis| axis.len).product::<usize>() > BLOCK;
    let longest = axes.iter().copied().enumerate().max_by_key(|(_, axis)| axis.len);
    let Some((at, whole)) = longest.filter(|_| large) else { return walk(axes, from, to, line) };
    let resize = |axes: &mut [Axis], len| axes.get_mut(at).map(|axis| axis.len = len);
    let half = whole.len / 2;
    for (start, len) in [(0, half), (half, whole.len - half)] {
        resize(axes, len);
        split(axes, from + start * whole.from, to + start * whole.to, line);
    }
    resize(axes, whole.len);
}

/// Calls `line` for each line of a block.
fn walk(axes: &[Axis], from: usize, to: usize, line: &mut impl FnMut(Axis, usize, usize)) {
    match axes {
        [] => {}
        [last] => line(*last, from, to),
        [axis, rest @ ..] => {
            (0..axis.len).for_each(|at| walk(rest, from + at * axis.from, to + at * axis.to, line));
        }
    }
}
