//! Recognises the limits of the host, so that neither a kernel nor its caller is blamed for one.
//!
//! This goes by text, since most limits strike in a compiler or a driver, which only prints.

use rustix::process::{Resource, getrlimit};
use std::fmt::Display;
use std::io;
use std::path::Path;
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

/// Precedes a limit's name in a message.
const LABEL: &str = "; host limit: ";

/// Something that the host may refuse a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostLimit {
    name: &'static str,
    errno: Option<i32>,
    /// What programs print when they hit the limit, in lower case.
    phrases: &'static [&'static str],
}

impl HostLimit {
    pub(crate) const PROCESSES: Self = Self {
        name: "processes and threads (ulimit -u, the cgroup's pids.max, or ulimit -v for stacks)",
        errno: Some(libc::EAGAIN),
        phrases: &["resource temporarily unavailable", "cannot fork", "can't fork"],
    };
    const SYSTEM_FILES: Self = Self {
        name: "open files of the whole system (fs.file-max)",
        errno: Some(libc::ENFILE),
        phrases: &["too many open files in system"],
    };
    const FILES: Self = Self {
        name: "open files (ulimit -n)",
        errno: Some(libc::EMFILE),
        phrases: &["too many open files", "shared object file: error 24"],
    };
    /// Memory or address space.
    pub const MEMORY: Self = Self {
        name: "memory (ulimit -v, the cgroup's limit, or the machine's)",
        errno: Some(libc::ENOMEM),
        phrases: &[
            "cannot allocate memory",
            "out of memory",
            "memory exhausted",
            "memory allocation failure",
            "memory allocation of",
            "std::bad_alloc",
        ],
    };
    const DISK: Self = Self {
        name: "disk space",
        errno: Some(libc::ENOSPC),
        phrases: &["no space left on device"],
    };
    const QUOTA: Self =
        Self { name: "disk quota", errno: Some(libc::EDQUOT), phrases: &["quota exceeded"] };
    /// The size of one file.
    pub const FILE_SIZE: Self = Self {
        name: "file size (ulimit -f)",
        errno: Some(libc::EFBIG),
        phrases: &["file too large", "file size limit exceeded"],
    };
    /// The processor time of one process.
    pub const CPU_TIME: Self =
        Self { name: "CPU time (ulimit -t)", errno: None, phrases: &["cpu time limit exceeded"] };
    pub(crate) const MAPPINGS: Self =
        Self { name: "memory mappings (vm.max_map_count)", errno: None, phrases: &[] };
    const FOLDER: Self = Self { name: "a writable temporary folder", errno: None, phrases: &[] };
    /// What `cc` reports when one of its subprocesses is killed.
    pub(crate) const SIGNAL: Self = Self {
        name: "probably memory, since a signal ended the compiler",
        errno: None,
        phrases: &["signal terminated program", "terminated with signal", "due to signal"],
    };

    /// Where several match, the first counts.
    const ALL: [Self; 11] = [
        Self::PROCESSES,
        Self::SYSTEM_FILES,
        Self::FILES,
        Self::MEMORY,
        Self::DISK,
        Self::QUOTA,
        Self::FILE_SIZE,
        Self::CPU_TIME,
        Self::MAPPINGS,
        Self::FOLDER,
        Self::SIGNAL,
    ];

    /// The limit that a message of Tercet's names, or whose `io::Error` it quotes.
    pub fn in_message(message: &str) -> Option<Self> {
        let is_quoted = |errno| message.contains(&format!("(os error {errno})"));
        let is_named = |limit: &Self| message.contains(&format!("{LABEL}{}", limit.name));
        Self::ALL.into_iter().find(|limit| is_named(limit) || limit.errno.is_some_and(is_quoted))
    }

    /// The limit that another program's output complains of. Lines that only quote the kernel's
    /// source are ignored.
    pub fn in_log(log: &str) -> Option<Self> {
        let is_quotation = |line: &str| {
            line.starts_with(char::is_whitespace)
                || ["#error", "static assert", "printf(", "// ", "/*"]
                    .iter()
                    .any(|sign| line.contains(sign))
        };
        let log = log.to_lowercase();
        let says = |phrase: &&str| log.lines().any(|it| it.contains(phrase) && !is_quotation(it));
        // These have other causes too, such as a `noexec` mount.
        let hints = ["failed to map segment", "internal compiler error, please report"];
        let is_capped = || getrlimit(Resource::As).current.is_some();
        let named = Self::ALL.into_iter().find(|limit| limit.phrases.iter().any(says));
        named.or_else(|| (hints.iter().any(says) && is_capped()).then_some(Self::MEMORY))
    }

    /// Whether any process may hit this limit, and not only one that writes files.
    pub fn stops_any_process(self) -> bool {
        [Self::PROCESSES, Self::SYSTEM_FILES, Self::FILES, Self::MEMORY].contains(&self)
    }

    /// A `resources` failure that blames the host, and names this limit once.
    pub fn failure(self, what: impl Display) -> Failure {
        let what = what.to_string();
        let name = if what.contains(LABEL) { ["", ""] } else { [LABEL, self.name] };
        Failure::new(ErrorKind::Resources, Blame::Host, [what.trim_end(), &name.concat()].concat())
    }
}

/// `failure`, unless its message shows that a limit of the host caused it.
pub fn or_host_limit(failure: Failure) -> Failure {
    match HostLimit::in_message(&failure.message) {
        Some(limit) => Failure { fatal: failure.fatal, ..limit.failure(failure) },
        None => failure,
    }
}

/// Why a compiler that printed `log` failed.
pub(crate) fn build_failure(log: &str) -> Failure {
    HostLimit::in_log(log).map_or_else(
        || Failure::build(log),
        |limit| limit.failure(format_args!("the compiler could not finish: {log}")),
    )
}

/// The failure to keep temporary files in `folder`, which the environment's `variable` moves.
pub(crate) fn folder_failure(folder: &Path, variable: &str, cause: &io::Error) -> Failure {
    let message =
        format!("cannot keep temporary files in {} ({variable}): {cause}", folder.display());
    HostLimit::in_message(&message).unwrap_or(HostLimit::FOLDER).failure(message)
}

/// The failure to start a thread, which only a limit of the host can cause.
pub fn thread_failure(what: &str, cause: &dyn Display) -> Failure {
    HostLimit::PROCESSES.failure(format_args!("cannot start {what}: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_code_is_known_from_rust_and_from_c_and_named_once() {
        for limit in HostLimit::ALL {
            let Some(errno) = limit.errno else { continue };
            let cause = io::Error::from_raw_os_error(errno).to_string();
            assert_eq!(HostLimit::in_log(cause.split(" (os").next().unwrap()), Some(limit));
            let failure = or_host_limit(or_host_limit(Failure::invalid(cause)));
            assert!(failure.is_host_limit());
            assert_eq!(failure.message.matches(limit.name).count(), 1, "{failure}");
        }
        let missing = Failure::invalid(io::Error::from_raw_os_error(libc::ENOENT).to_string());
        assert_eq!(or_host_limit(missing.clone()), missing);
    }

    #[test]
    fn a_limit_named_in_quoted_source_is_ignored() {
        for log in [
            "k.cu(3): error: expected a \";\"\n  puts(\"out of memory\")\n  ^",
            "k.cl:1:2: error: #error No space left on device",
            "k.cu(1): error: static assertion failed with \"file too large\"",
        ] {
            assert_eq!(build_failure(log), Failure::build(log));
        }
    }
}
