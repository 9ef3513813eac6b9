use tercet::{Policy, Runtime, Source};

const SAXPY: &str = "
    __kernel void saxpy(float a, __global const float *x, __global float *y) {
        size_t i = get_global_id(0);
        y[i] = a * x[i] + y[i];
    }";

fn main() -> tercet::Result<()> {
    let rt = Runtime::open(Policy::default())?; // or Policy::load("policy.toml")?
    let saxpy = rt.kernel(Source::portable("saxpy", SAXPY))?;
    let (x, y) = (rt.upload(&[1.0f32, 2.0])?, rt.upload(&[10.0f32, 20.0])?.named("y"));
    let receipt = saxpy.launch([2]).scalar(2.0f32).input(&x).in_out(&y).run()?;
    assert_eq!(y.read()?, [12.0, 24.0]);
    println!("{}", receipt.report().verdict);
    Ok(())
}
