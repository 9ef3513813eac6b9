//! Comments whose last character ends in the byte of a backslash.

use crate::support::*;
use tercet::dynamic::{Contents, Foreign};
use tercet::{ErrorKind, Image, Language, Policy, Source};

on_every_local_backend!(the_next_line_runs, errors_keep_their_line_numbers);

/// In Shift-JIS, Big5 and GBK; then Shift-JIS whose bytes are also valid UTF-8.
const COMMENTS: [&[u8]; 4] = [b"\x8b\x40\x94\x5c", b"\xa5\x5c", b"\xd5\x5c", b"\xe3\x81\x95\x5c"];
const ENDINGS: [&str; 4] = ["\n", "\r\n", " \t\r\n", "\r"];

/// It writes 7 if no line is lost. Each `@` stands for a comment and the end of its line.
const BODY: &str = "#define ONE 1 @#define TWO 2\n{ y[0] = ONE; @y[0] += TWO; @@y[0] += FOUR; }\n";
const FOUR: &str = "@#define FOUR 4 @";

fn languages(devices: &str) -> Vec<Language> {
    match devices {
        "native" => vec![Language::Portable],
        "cuda" => vec![Language::Portable, Language::Cuda],
        _ => vec![Language::Portable, Language::OpenCl],
    }
}

fn head(language: Language) -> &'static str {
    match language {
        Language::Cuda => "__global__ void k(unsigned *y)\n",
        _ => "kernel void k(global uint *y)\n",
    }
}

fn encode(text: &str, comment: &[u8], ending: &str) -> Vec<u8> {
    let pieces: Vec<_> = text.split('@').map(str::as_bytes).collect();
    pieces.join(&[b"// ", comment, ending.as_bytes()].concat()[..])
}

/// The kernel from memory, and from a file that includes a header.
fn sources(language: Language, body: &str, comment: &[u8], ending: &str) -> [Source; 2] {
    let encode = |text: String| encode(&text, comment, ending);
    let (folder, head) = (tempfile::tempdir().unwrap(), head(language));
    let (path, whole) = (folder.path().join("k"), encode(format!("{FOUR}{head}{body}")));
    std::fs::write(&path, encode(format!("@#include \"four.h\" @{head}{body}"))).unwrap();
    std::fs::write(folder.path().join("four.h"), encode(FOUR.into())).unwrap();
    [Contents::Bytes(&whole), Contents::File(&path)]
        .map(|contents| Source::named("k").form(language.name(), contents, Foreign::default()))
        .map(Result::unwrap)
}

fn the_next_line_runs(devices: &str) {
    let rt = open(devices, "");
    for language in languages(devices) {
        for (comment, ending) in COMMENTS.into_iter().zip(ENDINGS) {
            for source in sources(language, BODY, comment, ending) {
                let y = rt.zeros::<u32>(1).unwrap();
                rt.kernel(source).unwrap().launch_grid([1], [1]).output(&y).run().unwrap();
                assert_eq!(y.read().unwrap(), [7], "{language}, {comment:x?}, {ending:?}");
            }
        }
    }
}

/// Kernels with a mistake in line 6, which follows such a comment.
fn mistaken(language: Language) -> [Source; 2] {
    sources(language, "{ @@y[0] = undeclared;\n}\n", COMMENTS[0], "\r\n")
}

fn errors_keep_their_line_numbers(devices: &str) {
    let rt = open(devices, "");
    for language in languages(devices) {
        let place = if language == Language::Cuda { "k(6)" } else { "k:6" };
        for source in mistaken(language) {
            refused(rt.kernel(source), ErrorKind::Build, &[place, "undeclared"]);
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn cuda_source_keeps_the_next_line_and_its_number_needs_nvrtc() {
    for source in mistaken(Language::Cuda) {
        let built = Image::build(&source, &["sm_90"], &Policy::default());
        refused(built, ErrorKind::Build, &["k(6)", "undeclared"]);
    }
}

const NO_BREAK_SPACE: &str = "k:2: this line has a no-break space (U+00A0)";

#[test]
#[ignore = "needs PoCL"]
fn a_no_break_space_is_named_in_opencl_needs_pocl() {
    let source = Source::opencl("k", "// \u{a0}\n#define\u{a0}A 1\nkernel void k() {}");
    refused(open("cpu,!native", "").kernel(source), ErrorKind::Build, &[NO_BREAK_SPACE]);
}

#[test]
#[ignore = "needs NVRTC"]
fn a_no_break_space_is_named_in_cuda_needs_nvrtc() {
    let source = Source::cuda("k", "// \u{a0}\n__global__ void k() {\u{a0}}");
    let built = Image::build(&source, &["sm_90"], &Policy::default());
    refused(built, ErrorKind::Build, &[NO_BREAK_SPACE]);
}

#[test]
fn a_source_with_no_such_comment_keeps_the_digest_of_its_text_as_given() {
    let text = "/* é\\\r\n */ // é \\\r\n\r\nkernel void k(global uint *y) { y[0] = 1; }\r\n";
    let kernel = open("native", "").kernel(Source::portable("k", text)).unwrap();
    assert_eq!(
        kernel.digests()["portable"].to_string(),
        "41ead75381713162ce692c70c0e7a2de99219fc427685d3b3d969b00ae3f5e4b"
    );
}
