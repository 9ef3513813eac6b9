use tercet::{Language, Policy, Progress, Runtime, Source};

fn main() -> tercet::Result<()> {
    let rt = Runtime::open(Policy::default())?;
    let source = Source::named("relax").file(Language::Cuda, "relax.cu")?;
    let relax = rt.kernel(source.needs(Progress::CONCURRENT_WORK_GROUPS))?;
    let (blocks, field) = (relax.concurrent_groups(256, 0), rt.zeros::<f32>(1 << 20)?);
    relax.launch_grid([blocks], [256]).in_out(&field).run()?;
    Ok(())
}
