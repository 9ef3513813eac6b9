//! Comparing two of a lane's values under a tolerance.

use super::shelf::Held;
use crate::lane::Lane;
use crate::link::PIECE;
use tercet_core::{Comparison, Failure};
use tercet_voter::Difference;

/// The device is asked first. Only if it has doubts are the values brought out and measured.
pub(super) fn compare(
    lane: &mut dyn Lane,
    a: Held,
    b: Held,
    how: &Comparison,
) -> Result<Difference, Failure> {
    let Comparison { element, fields, tolerance } = how;
    let mut difference = Difference::default();
    if a.len != b.len {
        return Err(Failure::invalid("values of different lengths cannot be compared"));
    }
    if let Some(float) = element.format()
        && lane.is_surely_close([a.memory, b.memory], float, *tolerance)?
    {
        return Ok(difference);
    }
    let stride = (element.size() as usize).max(1);
    let piece = PIECE.next_multiple_of(stride);
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for offset in (0..a.len).step_by(piece) {
        for (bytes, held) in [(&mut ours, a), (&mut theirs, b)] {
            bytes.resize((a.len - offset).min(piece as u64) as usize, 0);
            lane.read(held.memory, offset, bytes)?;
        }
        let Some(fields) = fields else {
            difference.compare(*tolerance, element.format(), &ours, &theirs);
            continue;
        };
        for (ours, theirs) in ours.chunks(stride).zip(theirs.chunks(stride)) {
            for field in fields.iter() {
                let (ours, theirs) = ours
                    .get(field.bytes())
                    .zip(theirs.get(field.bytes()))
                    .ok_or_else(|| Failure::invalid("a field lies outside its struct"))?;
                difference.compare(*tolerance, field.element.format(), ours, theirs);
            }
        }
    }
    Ok(difference)
}
