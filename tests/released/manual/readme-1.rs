use tercet::{Policy, Runtime, Source};

fn main() -> tercet::Result<()> {
    let rt = Runtime::open(Policy::default())?; // or Policy::load("policy.toml")?
    let source = "kernel void scale(float a, global float *y) { y[get_global_id(0)] *= a; }";
    let (scale, y) = (rt.kernel(Source::portable("scale", source))?, rt.upload(&[1.0f32, 2.0])?);
    scale.launch([2]).scalar(3.0f32).in_out(&y).run()?; // or .await; either gives a receipt
    assert_eq!(y.read()?, [3.0, 6.0]);
    Ok(())
}
