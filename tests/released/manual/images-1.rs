use tercet::{Image, Language, Policy, Runtime, Source};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let source = Source::named("blur").file(Language::Portable, "blur.cl")?;
    let image = Image::build(&source, &["sm_87", "x86-64-v3"], &Policy::default())?;
    std::fs::write("blur.image", image.to_bytes())?;

    // On the target. `Image::from_bytes` takes the result of `include_bytes!`.
    let rt = Runtime::open(Policy::default())?;
    let _blur = rt.kernel(Source::named("blur").image(Image::load("blur.image")?))?;
    Ok(())
}
