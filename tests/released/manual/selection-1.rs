fn main() -> tercet::Result<()> {
    // The device with the most memory first.
    let _rt = tercet::Runtime::builder().selector(|device| device.memory as i64).open()?;
    Ok(())
}
