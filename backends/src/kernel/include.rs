//! Reads a kernel's source and its own headers into one text, so that the kernel's digest covers
//! them and workers read no files.

use super::guards::{Guard, Included};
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
    SourceReader::new(&[], &[]).file(path)
}

/// As [`read_source`], with folders that are searched for both `<x>` and `"x"`.
#[derive(Default)]
pub struct SourceReader<'a> {
    folders: &'a [PathBuf],
    text: String,
    /// The files being read, the outermost first.
    open: Vec<PathBuf>,
    /// Every file seen, in the order of first sight.
    seen: Vec<PathBuf>,
    included: Included,
    includes: usize,
}

impl<'a> SourceReader<'a> {
    /// For source that will be compiled with these macros.
    pub fn new(folders: &'a [PathBuf], defines: &[(String, String)]) -> Self {
        Self { folders, included: Included::new(defines), ..Self::default() }
    }

    /// The file's text, with its headers in place.
    pub fn file(mut self, path: &Path) -> Result<String, Failure> {
        self.append(path).map_err(Failure::invalid)?;
        Ok(self.text)
    }

    /// Source from memory, which messages call `name`, with its headers in place.
    pub fn text(mut self, name: &str, text: &str) -> Result<String, Failure> {
        self.open.push(PathBuf::new());
        self.append_lines(name, None, &classify(&normalised(text)), None)
            .map_err(Failure::invalid)?;
        Ok(self.text)
    }

    fn append(&mut self, path: &Path) -> Result<(), String> {
        let name = path.display().to_string();
        let cannot_read = |error| format!("cannot read {name}: {error}");
        let identity = path.canonicalize().map_err(cannot_read)?;
        // With no folders every copy stays, since stored digests cover those copies.
        if !self.folders.is_empty() && self.included.has(&identity) {
            return Ok(());
        }
        self.includes += usize::from(!self.open.is_empty());
        let text = read_text(path).map_err(cannot_read)?;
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
        let code = lines.iter().filter(|line| !line.is_blank);
        let guard = Guard::of(code.map(|line| (line.number, line.directive.as_str())));
        let guard = self.included.add(&identity, once, guard);
        self.open.push(identity);
        self.append_lines(&name, Some(&path.with_file_name("")), &lines, guard)?;
        self.open.pop();
        if once {
            self.text.push_str("#endif\n");
        }
        Ok(())
    }

    /// `folder` is the file's own. The lines of `guard` open and close no branch.
    fn append_lines(
        &mut self,
        name: &str,
        folder: Option<&Path>,
        lines: &[Line<'_>],
        guard: Option<Guard>,
    ) -> Result<(), String> {
        let mut has_markers = false;
        for line in lines {
            let refuse = |problem| Err(format!("{name}:{}: {problem}", line.number));
            if let Some(file) = self.open.last()
                && guard.as_ref().is_none_or(|guard| !guard.lines.contains(&line.number))
            {
                self.included.follow(&line.directive, file);
            }
            let header = line.directive.strip_prefix("include");
            let mut renumber = true;
            if let Some(header) = header.and_then(|header| self.find(header, folder)) {
                if self.open.len() > MOST_DEPTH {
                    return refuse(format!("headers nest more than {MOST_DEPTH} deep"));
                }
                if self.includes >= MOST_INCLUDES {
                    return refuse(format!("there are more than {MOST_INCLUDES} includes"));
                }
                self.append(&header)?;
                has_markers = true;
            } else if let Some(directive) = self.answer_has_include(&line.directive, folder) {
                self.text.push_str(&format!("#{directive}\n"));
                has_markers = true;
            } else if !line.is_pragma_once() {
                self.text.push_str(line.text);
                // A marker in a branch that is not taken has no effect, so repeat it afterwards.
                let ends_branch = ["el", "endif"].iter().any(|d| line.directive.starts_with(d));
                renumber = has_markers && ends_branch;
            }
            if renumber {
                let next = line.number + line.text.matches('\n').count();
                self.text.push_str(&line_marker(next, name));
            }
            if self.text.len() > MOST_BYTES {
                return refuse(too_long());
            }
        }
        Ok(())
    }

    /// The file for `"x"` or `<x>`, as written in a file of `folder`.
    fn find(&self, header: &str, folder: Option<&Path>) -> Option<PathBuf> {
        let within = |open, close| header.trim().strip_prefix(open)?.strip_suffix(close);
        let (name, beside) = match within('"', '"') {
            Some(name) => (name, folder),
            None => (within('<', '>')?, None),
        };
        let folders = beside.into_iter().chain(self.folders.iter().map(PathBuf::as_path));
        // A project may well have a folder called `memory` or `vector`.
        folders.map(|it| it.join(name)).find(|it| it.metadata().is_ok_and(|it| !it.is_dir()))
    }

    /// The directive with 1 for each `__has_include` of a header that is found, if it has any. The
    /// compiler sees no folders, and would answer 0.
    fn answer_has_include(&self, directive: &str, folder: Option<&Path>) -> Option<String> {
        const OPERATOR: &str = "__has_include";
        let mut pieces = directive.split(OPERATOR);
        let mut answered = pieces.next().filter(|_| !self.folders.is_empty())?.to_owned();
        for piece in pieces {
            let call = piece.trim_start().strip_prefix('(').and_then(|it| it.split_once(')'));
            answered.extend(match call.filter(|(header, _)| self.find(header, folder).is_some()) {
                Some((_, rest)) => [" 1 ", rest],
                None => [OPERATOR, piece],
            });
        }
        (answered != directive).then_some(answered)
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
    Ok(normalised(&String::from_utf8_lossy(&bytes)))
}

fn normalised(text: &str) -> String {
    let mut text = with_line_feeds(text.trim_start_matches('\u{feff}'));
    if !text.ends_with('\n') {
        text.push('\n');
    }
    text
}

/// A line as the preprocessor sees it: comments and backslashes may join several of the file's.
struct Line<'a> {
    number: usize,
    text: &'a str,
    /// What follows `#`, without comments; empty if the line is no directive.
    directive: String,
    is_blank: bool,
}

impl Line<'_> {
    fn is_pragma_once(&self) -> bool {
        self.directive.split_whitespace().eq(["pragma", "once"])
    }
}

fn classify(text: &str) -> Vec<Line<'_>> {
    logical_lines(text)
        .map(|line| {
            let directive = line.code.trim().strip_prefix('#').unwrap_or("").trim().to_owned();
            Line {
                number: line.number,
                text: line.text,
                directive,
                is_blank: line.code.trim().is_empty(),
            }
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

    /// Reads the first of `files`, with the folders `inc` and `lib`.
    fn with_folders(files: &[(&str, &str)], defines: &[(String, String)]) -> String {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let folders = ["inc", "lib"].map(|name| root.path().join(name));
        SourceReader::new(&folders, defines).file(&root.path().join(files[0].0)).unwrap()
    }

    /// What is left of the files after the preprocessor.
    fn words(files: &[(&str, &str)], defines: &[(String, String)]) -> String {
        let text = &with_folders(files, defines);
        let source = tercet_lang::Source { text, origin: "k", defines, entry: "k" };
        let expanded = tercet_lang::expand_macros(&source).unwrap();
        expanded.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn quotes_look_beside_the_file_first_and_then_both_look_in_each_folder() {
        let files = [
            ("src/k.cl", "#include \"a.h\"\n#include<a.h>\n#include \"sub/b.h\"\n#include <c>"),
            ("src/a.h", "beside"),
            ("inc/a.h", "first"),
            ("lib/a.h", "second"),
            ("lib/sub/b.h", "#include \"d.h\"\n#include <d.h>"),
            ("lib/sub/d.h", "sibling"),
            ("inc/d.h", "top"),
            ("inc/c/in_a_folder", ""),
            ("lib/c", "file"),
        ];
        assert_eq!(words(&files, &[]), "beside first sibling top file");
    }

    #[test]
    fn a_header_that_no_folder_has_is_left_to_the_compiler() {
        let text = "#ifdef _WIN32\n#include \"windows.h\"\n#endif\n#include <stdio.h>\n";
        assert_eq!(with_folders(&[("k.cu", text)], &[]), text);
    }

    #[test]
    fn has_include_sees_the_folders() {
        let text = "#if __has_include (<a.h>) && !__has_include(<b.h>)\n#endif";
        let read = with_folders(&[("k.cu", text), ("inc/a.h", "")], &[]);
        assert!(read.starts_with("#if  1  && !__has_include(<b.h>)\n"), "{read}");
    }

    #[test]
    fn headers_that_all_include_each_other_are_read_once() {
        let header = |at: usize| {
            let earlier: String = (0..at).map(|it| format!("#include <{it}.h>\n")).collect();
            match at % 3 {
                0 => format!("#pragma once\n{earlier}w{at}"),
                1 => format!("// Why.\n#ifndef H{at}\n#define H{at}\n{earlier}w{at}\n#endif\n\n"),
                _ => format!("#if !defined(H{at})\n#define H{at} 1\n{earlier}w{at}\n#endif"),
            }
        };
        let files: Vec<_> = (0..120).rev().map(|at| (format!("inc/{at}.h"), header(at))).collect();
        let files: Vec<_> = files.iter().map(|(name, text)| (&**name, &**text)).collect();
        let expected: Vec<_> = (0..120).map(|at| format!("w{at}")).collect();
        assert_eq!(words(&files, &[]), expected.join(" "));
    }

    #[test]
    fn a_header_is_read_again_wherever_the_compiler_could_need_it() {
        let headers = [
            ("inc/a.h", "#ifndef A\n#define A\n#include <b.h>\na\n#endif"),
            ("inc/b.h", "#pragma once\nb"),
            ("inc/else.h", "#ifndef E\n#define E\nfirst\n#else\nlater\n#endif"),
            ("inc/tail.h", "#ifndef T\n#define T\n#endif\ntail"),
        ];
        let after = |text: &str, defines: &[(String, String)]| {
            let text = text.replace('<', "#include <").replace(';', "\n");
            words(&[&[("k.cl", &*text)][..], &headers].concat(), defines)
        };
        for (text, expected) in [
            ("#if 0;<a.h>;#endif;<a.h>;<b.h>", "b a"),
            ("#if 0;<a.h>;#else;<b.h>;#endif", "b"),
            ("<a.h>;#undef A;<a.h>", "b a a"),
            ("#define A;<a.h>;<b.h>", "b"),
            ("<else.h>;<else.h>;<tail.h>;<tail.h>", "first later tail tail"),
        ] {
            assert_eq!(after(text, &[]), expected, "{text}");
        }
        assert_eq!(after("<a.h>;<b.h>", &[("A".into(), "1".into())]), "b");
    }

    #[test]
    fn with_no_folders_a_guarded_header_keeps_each_copy_and_so_the_digest() {
        let files = [("k.cl", "#include \"a.h\"\n#include \"a.h\""), ("a.h", "#pragma once\nword")];
        assert_eq!(read(&files).unwrap().matches("word").count(), 2);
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
