fn main() -> tercet::Result<()> {
    let rt = tercet::Runtime::builder().devices("native").stateless().open()?;
    let mut request = tercet::diagnose::Request::default();
    request.only = Some("cpu".into());
    for check in rt.diagnose(&request)?.problems() {
        eprintln!("{}: {} {}", check.id, check.test, check.outcome);
    }
    Ok(())
}
