use tercet::{Digest, ErrorKind, Guarantee, Policy, Runtime};

fn main() -> tercet::Result<()> {
    let rt = Runtime::open(Policy::default())?;
    let mut frame = [10u8, 20, 30, 40];
    let digest = Digest::of(&frame); // taken by the producer
    let image = rt.upload_checked(&frame, digest)?;

    frame[2] ^= 1; // damaged on the way
    let error = image.write_checked(&frame, digest).unwrap_err();
    assert_eq!((error.kind(), error.guarantee()), (ErrorKind::Mismatch, Guarantee::Strong));
    assert_eq!(image.read()?, [10, 20, 30, 40]);
    Ok(())
}
