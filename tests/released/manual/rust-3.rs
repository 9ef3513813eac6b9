use std::time::{Duration, Instant};
use tercet::{Cycle, Policy, Runtime, Source};

fn main() -> tercet::Result<()> {
    let mut policy = Policy::default();
    policy.rules.redundancy.replicas = 2;
    let rt = Runtime::builder().policy(policy).listener(|event| eprintln!("{event:?}")).open()?;
    let gain = rt.kernel(Source::rust("gain", |call| {
        let (error, command) = (call.input::<f32>(0)?, call.output::<f32>(1)?);
        command[0] = -0.5 * error[0];
        Ok(())
    }))?;
    let (error, command) = (rt.zeros::<f32>(1)?, rt.zeros::<f32>(1)?);

    let (cycle, watched) = (Cycle::until(Instant::now() + Duration::from_secs(5)), command.clone());
    let in_range = move |outputs: &tercet::Outputs| match outputs.of(&watched) {
        Some([value]) if value.abs() <= 1.0 => Ok(()),
        other => Err(format!("the command is {other:?}")),
    };
    let mut result = [0.0];
    cycle.write(&error, &[0.8])?;
    cycle.run(gain.launch([1]).input(&error).output(&command).accept(in_range))?;
    cycle.read_into(&command, &mut result)?;
    assert_eq!(result, [-0.4]);
    Ok(())
}
