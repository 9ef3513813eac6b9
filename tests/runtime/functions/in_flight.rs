//! Functions, and the shapes that they take and give, beside other calls.

use super::*;
use crate::concurrency::Spin;
use tercet::{Invocation, Sequence};

/// Gives an output of zeros with the shape of its input.
fn zeros_like(call: &mut Invocation<'_>) -> Result<(), Box<dyn std::error::Error>> {
    let shape = call.shape(0).to_vec();
    call.input::<u32>(0)?;
    call.set_shape(1, &shape)?;
    Ok(call.output::<u32>(1).map(drop)?)
}

#[test]
fn shapes_are_set_and_read_in_the_order_of_the_calls() {
    let rt = open("native", "");
    let like = rt.kernel(Source::function("like", zeros_like).unwrap()).unwrap();
    let (spin, x, y) = (Spin::new(&rt), rt.zeros::<u32>(6).unwrap(), rt.resizable::<u32>());
    let submit = || [spin.launch(&x, 0.2), like.call().input(&x).output(&y)].map(|it| it.submit());
    x.set_shape(&[2, 3]).unwrap();
    let first = submit();
    x.set_shape(&[3, 2]).unwrap();
    first.into_iter().for_each(|pending| drop(pending.unwrap().wait().unwrap()));
    assert_eq!(y.read_bytes().unwrap().shape(), Some(&[2, 3][..]));
    let second = submit();
    assert_eq!(y.shape(), [3, 2]);
    second.into_iter().for_each(|pending| drop(pending.unwrap().wait().unwrap()));
}

#[test]
fn a_sequence_cannot_mix_functions_of_two_priorities() {
    let rt = open("native", "[kernels.fast.schedule]\npriority = 'urgent'");
    let [fast, slow] = ["fast", "slow"]
        .map(|name| rt.kernel(Source::function(name, zeros_like).unwrap()).unwrap());
    let (x, y) = (rt.zeros::<u32>(6).unwrap(), rt.resizable::<u32>());
    let both = Sequence::of([&fast, &slow].map(|it| it.call().input(&x).output(&y))).unwrap();
    refused(
        both.run(),
        ErrorKind::InvalidInput,
        &["same priority", "`fast` urgent and not `slow`"],
    );
}

#[test]
#[ignore = "needs a GPU"]
fn an_urgent_function_passes_a_long_kernel_needs_gpu() {
    let rt = open("cuda", "[kernels.first.schedule]\npriority = 'urgent'");
    let (spin, library) = (Spin::new(&rt), Library::of(include_str!("on_gpu.c")));
    let signature = ["call", "const u32* x", "u32* y", "u64 n", "stream"];
    let first = Source::cuda_library("first", library.path(), &signature).unwrap();
    let first = rt.kernel(first).unwrap();
    let (x, y) = (rt.upload(&[1u32, 2, 3]).unwrap(), rt.resizable::<u32>());
    let run = |n: u64| first.call().input(&x).output(&y).scalar(n).run().unwrap();
    run(2);
    let long = spin.submit(3.0);
    (0..20).for_each(|_| drop(run(2)));
    assert_eq!(y.read().unwrap(), [1, 2]);
    assert!(!long.is_done());
    long.wait().unwrap();
}
