//! Builds and runs oracle.c. Rust has no type that is wide enough to judge a double.

use super::{Format, Function, functions};
use std::io::Write;
use std::process::{Command, Stdio};
use tempfile::TempDir;

/// The largest error among some results.
#[derive(Clone, Default)]
pub(in crate::conformance) struct Worst {
    pub ulp: f64,
    pub arguments: String,
}

pub(in crate::conformance) struct Oracle {
    folder: TempDir,
    format: Format,
}

impl Oracle {
    pub fn new(format: Format) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("oracle.c"), include_str!("oracle.c")).unwrap();
        let cases =
            functions().enumerate().map(|(at, one)| format!("case {at}: return {};", one.call));
        let built = Command::new("cc")
            .current_dir(&folder)
            .arg(format!("-Dreal={}", format.real))
            .arg(format!("-Dwide={}", format.wide))
            .arg(format!("-DCALLS={}", cases.collect::<String>()))
            .args(["-std=c11", "-O1", "oracle.c", "-o", "oracle", "-lm"])
            .status();
        assert!(built.expect("the oracle needs `cc`").success());
        Self { folder, format }
    }

    /// `pairs` and `results` are the bytes of numbers of the oracle's format.
    pub fn judge(&self, function: &Function, pairs: &[u8], results: &[u8]) -> Worst {
        let case = functions().position(|one| one.call == function.call).unwrap();
        let mut child = Command::new(self.folder.path().join("oracle"))
            .args([case, results.len() / self.format.size()].map(|number| number.to_string()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        for bytes in [pairs, results] {
            child.stdin.as_mut().unwrap().write_all(bytes).unwrap();
        }
        let said = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        let (ulp, arguments) = said.split_once(' ').expect("the oracle failed");
        Worst { ulp: ulp.parse().unwrap(), arguments: arguments.into() }
    }
}
