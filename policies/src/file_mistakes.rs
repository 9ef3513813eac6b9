//! Names two mistakes with files that the system's own error would not show.

/// What is wrong with a file that starts with these bytes, if it is a Git LFS pointer.
pub fn lfs_pointer(start: &[u8]) -> Option<&'static str> {
    start.starts_with(b"version https://git-lfs.github.com/spec/").then_some(
        "it is a Git LFS pointer, and not the file itself; install Git LFS and run `git lfs pull`",
    )
}

/// Advice for a path from a TOML file that leads nowhere, if it was written with backslashes.
pub fn backslash_advice(path: &str) -> Option<&'static str> {
    if path.contains('\\') {
        Some("a backslash does not separate folders on Linux; write the path with `/`")
    } else {
        path.contains(char::is_control).then_some(
            "TOML reads a backslash in double quotes as an escape, such as `\\t` for a tab; write \
             the path with `/`",
        )
    }
}
