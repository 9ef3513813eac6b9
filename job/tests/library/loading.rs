//! Reading job files and array files, and the errors that this gives.

use crate::support::JobFolder;
use std::cell::RefCell;
use std::error::Error as _;
use std::io;
use tercet::{Element, ErrorKind};
use tercet_job::Job;
use tercet_job::array::{ArrayFile, Layout, Selection};

#[test]
fn an_error_points_into_the_job_file_and_keeps_its_cause() {
    let folder = JobFolder::new().edit("a.bin", "absent.bin");
    let error = Job::load(folder.path("job.toml")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    let location = error.location().unwrap();
    assert_eq!(&location.text[location.span.clone()], "\"absent.bin\"");
    assert_eq!(location.line_and_column(), (5, 14));
    let cause: &io::Error = error.source().unwrap().downcast_ref().unwrap();
    assert_eq!(cause.kind(), io::ErrorKind::NotFound);
    assert!(format!("{error:#}").contains(&format!("job.toml:5:14: {error}\n| a = ")), "{error:#}");
}

#[test]
fn a_warning_reaches_the_caller_even_if_the_job_is_then_refused() {
    let folder = JobFolder::new().edit("i32 = 10", "f32 = 16777217").edit("b.npy", "b.png");
    let warnings = RefCell::new(Vec::new());
    let collect = |warning: &str| warnings.borrow_mut().push(warning.to_owned());
    let error = Job::load_with_warnings(folder.path("job.toml"), collect).unwrap_err();
    assert!(error.to_string().contains("must end in .npy"), "{error}");
    let [warning] = &warnings.into_inner()[..] else { panic!("not one warning") };
    assert!(warning.contains("job.toml:11:38: f32 cannot hold 16777217"), "{warning}");
}

#[test]
fn threads_that_share_an_array_file_each_read_all_of_it() {
    let (folder, bytes) =
        (JobFolder::new(), Vec::from_iter((0..1 << 16).map(|at| (at % 251) as u8)));
    folder.write("bytes.bin", &bytes);
    let layout = Layout::new(Element::U8, &[1 << 16]).unwrap();
    let array = ArrayFile::open(folder.path("bytes.bin"), Selection::Raw(layout)).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..500).for_each(|_| assert!(array.read().unwrap() == bytes)));
        }
    });
}
