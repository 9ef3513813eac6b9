//! The files that `tercet-job` reads. An error is rendered too, since it points into the file.

use crate::{diagnostic, scratch};
use tercet_job::array::{ArrayFile, Selection};
use tercet_job::campaign::load_claim;
use tercet_job::{Error, Job, verify};

fn show(error: Error) {
    error.report();
    diagnostic::render(&error);
}

pub fn job(data: &[u8]) {
    Job::load(scratch::write("job.toml", scratch::without(b"/\\", data))).map_or_else(show, drop);
}

pub fn claim(data: &[u8]) {
    load_claim(scratch::write("claim.toml", data)).map_or_else(show, drop);
}

pub fn array(name: &str, data: &[u8]) {
    let read = |array: ArrayFile| {
        assert_eq!(array.read()?.len() as u64, array.layout().byte_len());
        Ok(())
    };
    let opened = ArrayFile::open(scratch::write(name, data), Selection::OnlyOr("b"));
    let _ = opened.and_then(read).map_err(|error| error.report());
}

pub fn receipt(data: &[u8]) {
    let _ = verify(scratch::write("receipt.json", data));
}
