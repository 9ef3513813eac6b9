use tercet::{ErrorKind, Guarantee, Policy, Runtime, Source};

fn main() -> tercet::Result<()> {
    let rt = Runtime::open(Policy::default())?;
    let invert = rt.kernel(Source::portable("invert", "
        __kernel void invert(__global float *x, __global uint *status) {
            size_t i = get_global_id(0);
            if (x[i] == 0.0f) *status = 7; else x[i] = 1.0f / x[i];
        }"))?;
    let x = rt.upload(&[4.0f32, 0.0])?;
    let error = invert.launch([2]).in_out(&x).status().run().unwrap_err();
    assert_eq!((error.kind(), error.code()), (ErrorKind::KernelReported, Some(7)));
    assert_eq!(error.guarantee(), Guarantee::Strong);
    assert_eq!(x.read()?, [4.0, 0.0]);
    Ok(())
}
