//! Comparing two of a lane's values under a tolerance.

use super::values::StoredValue;
use crate::link::DATA_FRAME_LEN;
use tercet_backends::Lane;
use tercet_core::{Comparison, Failure};
use tercet_voter::Difference;

/// Asks the device first. Unless it finds the values close, they are compared on the host.
pub(super) fn compare(
    lane: &mut dyn Lane,
    a: StoredValue,
    b: StoredValue,
    how: &Comparison,
) -> Result<Difference, Failure> {
    let Comparison { element, tolerance, .. } = how;
    let mut difference = Difference::default();
    if a.len != b.len {
        return Ok(Difference { unbridgeable: a.len.abs_diff(b.len), ..difference });
    }
    if let Some((float, tolerance)) = element.format().zip(*tolerance)
        && lane.is_surely_close([a.memory, b.memory], float, tolerance)?
    {
        return Ok(difference);
    }
    let piece = DATA_FRAME_LEN.next_multiple_of((element.size() as usize).max(1));
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for offset in (0..a.len).step_by(piece) {
        for (bytes, stored) in [(&mut ours, a), (&mut theirs, b)] {
            bytes.resize((a.len - offset).min(piece as u64) as usize, 0);
            lane.read(stored.memory, offset, bytes)?;
        }
        how.apply(&mut difference, &ours, &theirs);
    }
    Ok(difference)
}
