use tercet::campaign::{Campaign, Mix, Run, Workload};
use tercet::{Builder, Error, Runtime, Source};

struct Double;

impl Workload for Double {
    type Error = Error;

    fn builder(&self) -> Builder {
        Runtime::builder()
    }

    fn prepare<'a>(&'a self, rt: &'a Runtime) -> Result<Run<'a, Error>, Error> {
        let source = "kernel void double_it(global int *x) { x[get_global_id(0)] *= 2; }";
        let (kernel, x) = (rt.kernel(Source::portable("double_it", source))?, rt.zeros(4)?);
        Ok(Box::new(move || {
            x.write(&[1, 2, 3, 4])?; // every run starts from the same inputs
            kernel.launch([4]).in_out(&x).run()?;
            Ok(x.read_bytes()?.to_vec())
        }))
    }
}

fn main() -> tercet::Result<()> {
    let summary = Campaign { mix: Mix::named("data")?, ..Campaign::new(20) }.run(&Double)?;
    assert_eq!(summary.protected.counts.silent, 0);
    assert!(summary.unprotected.counts.silent > 0);
    Ok(())
}
