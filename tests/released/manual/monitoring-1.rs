fn main() -> tercet::Result<()> {
    let on_beat = |count| println!("beat {count}"); // or toggle a pin
    let rt = tercet::Runtime::builder().heartbeat(on_beat).open()?;
    rt.settle()
}
