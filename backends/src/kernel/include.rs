//! Reads a kernel file and the headers beside it into one text, so that the kernel's digest covers
//! them and workers read no files.

use rustix::fs::{Mode, OFlags};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use tercet_core::Failure;
use tercet_lang::lex::{line_marker, logical_lines, with_line_feeds};
use tercet_voter::Digest;

const MOST_DEPTH: usize = 32;
const MOST_INCLUDES: usize = 4096;
const MOST_BYTES: usize = 16 << 20;

/// Reads a kernel file in any language, with each `#include "x"` that names a file beside it
/// replaced by that file. Other includes are left to the compiler.
///
/// Headers may nest 32 deep and be included 4,096 times, and the whole may be 16 MiB long.
pub fn read_source(path: &Path) -> Result<String, Failure> {
    let mut source = Source::default();
    source.append(path).map_err(Failure::invalid)?;
    Ok(source.text)
}

#[derive(Default)]
struct Source {
    text: String,
    /// The files being read, the outermost first.
    open: Vec<PathBuf>,
    /// Every file seen, in the order of first sight.
    seen: Vec<PathBuf>,
    includes: usize,
}

impl Source {
    fn append(&mut self, path: &Path) -> Result<(), String> {
        let name = path.display().to_string();
        let cannot_read = |error| format!("cannot read {name}: {error}");
        let text = read_text(path).map_err(cannot_read)?;
        let identity = path.canonicalize().map_err(cannot_read)?;
        let lines = classify(&text);
        let once = lines.iter().any(Line::is_pragma_once);

        if self.open.contains(&identity) {
            // Only the compiler knows whether this line is reached, so it does the refusing.
            let first = lines.iter().find(|line| !line.directive.is_empty());
            if !once && !first.is_some_and(|line| line.directive.starts_with("if")) {
                self.text.push_str("#error this header includes itself and has no guard\n");
            }
            return Ok(());
        }
        if !self.seen.contains(&identity) {
            self.seen.push(identity.clone());
        }
        if once {
            let number = self.seen.iter().take_while(|seen| **seen != identity).count();
            let guard = format!("TERCET_ONCE_{number}_{:.8}", Digest::of(text.as_bytes()));
            self.text.push_str(&format!("#ifndef {guard}\n#define {guard}\n"));
        }
        if once || !self.open.is_empty() {
            self.text.push_str(&line_marker(1, &name));
        }
        self.open.push(identity);
        self.append_lines(path, &lines)?;
        self.open.pop();
        if once {
            self.text.push_str("#endif\n");
        }
        Ok(())
    }

    fn append_lines(&mut self, path: &Path, lines: &[Line<'_>]) -> Result<(), String> {
        let name = path.display().to_string();
        let mut has_included = false;
        for line in lines {
            let refuse = |problem| Err(format!("{name}:{}: {problem}", line.number));
            let header = line.header().map(|header| path.with_file_name("").join(header));
            let mut renumber = true;
            if let Some(header) = header.filter(|header| header.exists()) {
                self.includes += 1;
                if self.open.len() > MOST_DEPTH {
                    return refuse(format!("headers nest more than {MOST_DEPTH} deep"));
                }
                if self.includes > MOST_INCLUDES {
                    return refuse(format!("there are more than {MOST_INCLUDES} includes"));
                }
                self.append(&header)?;
                has_included = true;
            } else if !line.is_pragma_once() {
                self.text.push_str(line.text);
                // A marker in a branch that is not taken has no effect, so repeat it afterwards.
                let ends_branch = ["el", "endif"].iter().any(|d| line.directive.starts_with(d));
                renumber = has_included && ends_branch;
            }
            if renumber {
                let next = line.number + line.text.matches('\n').count();
                self.text.push_str(&line_marker(next, &name));
            }
            if self.text.len() > MOST_BYTES {
                return refuse(too_long());
            }
        }
        Ok(())
    }
}

fn too_long() -> String {
    format!("a kernel's source, with its headers, may be at most {} MiB", MOST_BYTES >> 20)
}

/// The file's text, with every line ended by a line feed.
fn read_text(path: &Path) -> io::Result<String> {
    // Opening a FIFO would otherwise wait for a writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    if file.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)? > MOST_BYTES {
        return Err(io::Error::other(too_long()));
    }
    if bytes.contains(&0) {
        return Err(io::Error::other("it holds NUL bytes; if it is UTF-16, save it as UTF-8"));
    }
    let text = String::from_utf8_lossy(&bytes);
    let mut text = with_line_feeds(text.trim_start_matches('\u{feff}'));
    if !text.ends_with('\n') {
        text.push('\n');
    }
    Ok(text)
}

/// A line as the preprocessor sees it: comments and backslashes may join several of the file's.
struct Line<'a> {
    number: usize,
    text: &'a str,
    /// What follows `#`, without comments; empty if the line is no directive.
    directive: String,
}

impl Line<'_> {
    fn is_pragma_once(&self) -> bool {
        self.directive.split_whitespace().eq(["pragma", "once"])
    }

    fn header(&self) -> Option<&str> {
        self.directive.strip_prefix("include")?.trim().strip_prefix('"')?.strip_suffix('"')
    }
}

fn classify(text: &str) -> Vec<Line<'_>> {
    logical_lines(text)
        .map(|line| {
            let directive = line.code.trim().strip_prefix('#').unwrap_or("").trim().to_owned();
            Line { number: line.number, text: line.text, directive }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conformance::rig::portable;
    use crate::kernel::portable::translate;
    use tercet_lang::Target;

    /// Reads the first of `files`.
    fn read<T: AsRef<[u8]>>(files: &[(&str, T)]) -> Result<String, Failure> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("lib")).unwrap();
        for (name, bytes) in files {
            std::fs::write(folder.path().join(name), bytes).unwrap();
        }
        read_source(&folder.path().join(files[0].0))
    }

    /// What the portable front end says of the files.
    fn message(files: &[(&str, &str)]) -> String {
        translate(&portable("k", &read(files).unwrap()), Target::C, "k").unwrap_err().message
    }

    #[test]
    fn files_are_read_as_users_save_them() {
        let text = read(&[("k.cl", b"\xef\xbb\xbfa\r\n// caf\xe9\r\nb")]).unwrap();
        assert_eq!(text, "a\n// caf\u{fffd}\nb\n");
        assert!(read(&[("k.cl", b"\xff\xfea\0")]).unwrap_err().message.contains("UTF-16"));
    }

    #[test]
    fn headers_nest_and_are_guarded() {
        let files = [
            (
                "k.cl",
                "#if 0\n#include \"once.h\"\n#endif\n#include \"lib/a.h\" // why\n # include \"once.h\"\noops",
            ),
            (
                "lib/a.h",
                "#ifndef A\n#define A\n#include \"../once.h\"\n#include \"a.h\"\nconstant int Y = X;\n#endif",
            ),
            ("once.h", "#pragma once\n#include \"lib/a.h\"\nenum { X };"),
        ];
        let message = message(&files);
        assert!(message.contains("k.cl:6: error: `oops`"), "{message}");
    }

    #[test]
    fn messages_point_into_headers_and_past_skipped_ones() {
        let header = ("a.h", "\n\nwrong");
        assert!(message(&[("k.cl", "#include \"a.h\""), header]).contains("a.h:3:"));
        assert!(
            message(&[("k.cl", "#if 0\n#include \"a.h\"\n#endif\noops"), header])
                .contains("k.cl:4:")
        );
        assert!(message(&[("k.cl", "#include \"k.cl\"")]).contains("includes itself"));
    }

    #[test]
    fn comments_and_other_headers_are_left_alone() {
        let text = "/*\n#include \"a.h\"\n*/\n#include <a.h>\n#include \"cuda_fp16.h\"\n";
        assert_eq!(read(&[("k.cu", text), ("a.h", "x")]).unwrap(), text);
    }

    #[test]
    fn limits_are_stated() {
        let chain = |levels, copies| {
            let names: Vec<_> = (0..levels).map(|level| format!("{level}.h")).collect();
            let text = |level| format!("#include \"{}.h\"\n", level + 1).repeat(copies);
            let files: Vec<_> =
                names.iter().zip(0..).map(|(name, at)| (&**name, text(at))).collect();
            read(&files).unwrap_err().message
        };
        assert!(chain(40, 1).contains("32 deep"));
        assert!(chain(30, 2).contains("4096 includes"));
        assert!(
            read(&[("k.cl", vec![b' '; MOST_BYTES + 1])]).unwrap_err().message.contains("16 MiB")
        );
    }

    #[test]
    fn a_fifo_is_refused_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let fifo = folder.path().join("k.cl");
        rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, Mode::RWXU).unwrap();
        assert!(read_source(&fifo).unwrap_err().message.contains("not a regular file"));
    }
}
