//! Digests from a frame's producer, and the workers' cores, priority and memory.

use crate::support::*;
use tercet::{Digest, ErrorKind};

#[test]
fn a_frame_that_lacks_its_producers_digest_is_refused() {
    let mut chain = Chain::new(open("native", ""));
    chain.step();
    let (rt, state) = (chain.rt.clone(), chain.state.clone());
    let frame: Vec<u32> = (0..3000).collect();
    let digest = Digest::of(bytemuck::cast_slice(&frame));
    let mut damaged = frame.clone();
    damaged[2999] ^= 1 << 31;

    let executor = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let write_each_way = |values| {
        [
            state.write_checked(values, digest),
            rt.cycle().write_checked(&state, values, digest),
            rt.upload_checked(values, digest).map(drop),
            executor.block_on(state.write_checked_async(values, digest)),
            executor.block_on(rt.upload_checked_async(values, digest)).map(drop),
        ]
    };
    for result in write_each_way(&damaged) {
        chain.verify_strong(&result.unwrap_err(), ErrorKind::Mismatch);
    }
    write_each_way(&frame).into_iter().for_each(Result::unwrap);
    chain.expected.clone_from(&frame);
    chain.step();
    chain.verify();
}
