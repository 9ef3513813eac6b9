//! The files that the command reads. A refusal is rendered too, since it points into the file.

use crate::array::{ArrayFile, Wanted};
use crate::problem::Problem;
use crate::scratch;

fn show(problem: Problem) {
    problem.report();
    problem.render();
}

pub fn job(data: &[u8]) {
    let path = scratch::write("job.toml", scratch::without(b"/\\", data));
    crate::job::Job::load(&path).map_or_else(show, |job| drop(job.last_writers()));
}

pub fn claim(data: &[u8]) {
    crate::claim::load(&scratch::write("claim.toml", data)).map_or_else(show, drop);
}

pub fn array(name: &str, data: &[u8]) {
    let read = |array: ArrayFile| {
        assert_eq!(array.read()?.len() as u64, array.layout().len());
        Ok(())
    };
    let opened = ArrayFile::open(&scratch::write(name, data), Wanted::OnlyOr("b"));
    let _ = opened.and_then(read).map_err(|problem| problem.report());
}

pub fn receipt(data: &[u8]) {
    let _ = crate::receipt::audit(&scratch::write("receipt.json", data));
}
