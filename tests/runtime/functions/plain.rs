//! Plain Rust `fn`s, which run in workers.

use super::*;
use tercet::Invocation;

/// Repeats its input, and then goes wrong if the count is one of a few.
fn repeat(call: &mut Invocation<'_>) -> Result<(), Box<dyn std::error::Error>> {
    let (x, times) = (call.input::<u8>(0)?, call.scalar::<u32>(2)?);
    call.set_shape(1, &[times.into(), call.shape(0)[0]])?;
    call.output::<u8>(1)?.chunks_mut(x.len()).for_each(|row| row.copy_from_slice(x));
    match times {
        10 => Err("ten is too many".into()),
        11 => panic!("eleven"),
        12 => loop {
            std::thread::park();
        },
        _ => Ok(()),
    }
}

#[test]
fn a_plain_fn_runs_in_workers_where_it_can_fail_and_be_killed() {
    let rt = open("native", "[kernels.repeat.deadline]\nattempt = '2s'\nlaunch = '60s'");
    let repeat = rt.kernel(Source::function("repeat", repeat).unwrap()).unwrap();
    let (x, y) = (rt.upload(&[1u8, 2]).unwrap(), rt.resizable::<u8>());
    let run = |times: u32| repeat.call().input(&x).output(&y).scalar(times).run();
    assert!(!run(2).unwrap().report().unidentified_code);
    refused(run(10), ErrorKind::KernelReported, &["ten is too many"]);
    refused(run(11), ErrorKind::KernelFault, &["panicked: eleven"]);
    refused(run(12), ErrorKind::Timeout, &[]);
    let mistyped = repeat.call().input(&x).output(&y).scalar(1.0).run();
    refused(mistyped, ErrorKind::InvalidInput, &["scalar u32 at position 2"]);
    assert_eq!((y.shape(), y.read().unwrap()), (vec![2, 2], vec![1, 2, 1, 2]));
}

#[test]
fn a_closures_receipt_says_that_it_identifies_no_code() {
    let rt = open("rust", "");
    let closure =
        rt.kernel(Source::rust("nothing", |call| call.output::<u8>(0).map(drop))).unwrap();
    let y = rt.zeros::<u8>(1).unwrap();
    assert!(closure.launch([1]).output(&y).run().unwrap().report().unidentified_code);
}
