//! Kernels, as source and compiled, and what compilers say of them.

use crate::scratch;
use tercet::{Digest, Format, Image};
use tercet_backends::fuzzing;

/// The word after the first `marker`.
fn entry<'a>(text: &'a str, marker: &str) -> &'a str {
    text.split_once(marker).and_then(|(_, rest)| rest.split('(').next()).unwrap_or("k").trim()
}

pub fn portable(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    fuzzing::portable(&text, entry(&text, "kernel void"));
}

pub fn cuda(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    fuzzing::cuda(&text, entry(&text, "__global__ void"));
}

/// A line from the driver, and then the source.
pub fn opencl(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (said, source) = text.split_once('\n').unwrap_or((&text, ""));
    fuzzing::opencl(said, source);
    fuzzing::opencl(&format!("<kernel>:{said}"), source);
    let path = scratch::write("k.cl", source);
    let log = format!("{}:{said}", path.display());
    if let Some(location) = tercet_job::first_compiler_error(&log, &path) {
        crate::diagnostic::render(&tercet_job::Error::invalid("").at(location));
    }
}

/// The files `a`, `b` and `c`, with a NUL between them.
pub fn include(data: &[u8]) {
    let joined = data.iter().filter(|byte| byte.is_ascii_graphic() && **byte != b'\\');
    if joined.copied().collect::<Vec<_>>().windows(2).any(|two| two == b"\"/") {
        return; // It might name a file outside the folder.
    }
    let data = scratch::without(b".", data);
    let mut files = data.split(|byte| *byte == 0);
    let [first, ..] = ["a", "b", "c"].map(|name| scratch::write(name, files.next().unwrap_or(b"")));
    let _ = tercet_backends::read_source(&first);
}

/// The input is also tried under a right checksum, which no fuzzer would find.
pub fn image(data: &[u8]) {
    let first = format!("{} 1 {}\n", Image::MAGIC, Digest::of(data));
    for bytes in [data, &[first.as_bytes(), data].concat()] {
        if let Ok(image) = Image::from_bytes(bytes) {
            let saved = image.to_bytes();
            assert!(Image::from_bytes(&saved).unwrap().to_bytes() == saved);
        }
    }
}

pub fn foreign(data: &[u8]) {
    for format in [Format::Cubin, Format::Ptx, Format::SpirV, Format::Native] {
        let _ = Image::foreign(format, data, &["u32 n"]);
    }
}
