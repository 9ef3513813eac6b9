use tercet::{Caps, Runtime};

fn main() -> tercet::Result<()> {
    let _agent = Runtime::builder().nats("127.0.0.1:4333").agent("a", Caps::default())?;
    let rt = Runtime::builder().nats("127.0.0.1:4333").open()?;
    assert!(rt.inventory().devices.iter().any(|device| device.id == "a/cpu"));
    Ok(())
}
