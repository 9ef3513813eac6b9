//! Makes a build log point at the user's files. NVIDIA's compiler ignores `#line` when it reports.

/// What that compiler calls the source.
const SOURCE_NAME: &str = "<kernel>:";

/// `log`, with each location in `source` replaced by the one that its `#line` directives give.
pub(super) fn relocate(log: &str, source: &str) -> String {
    let markers: Vec<_> =
        (1..).zip(source.lines()).filter_map(|(at, line)| Some((at, marker(line)?))).collect();
    let relocated = |entry: &str| {
        let (line, rest) = entry.strip_prefix(SOURCE_NAME)?.split_once(':')?;
        let line: usize = line.parse().ok()?;
        let before = markers.partition_point(|(at, _)| *at < line);
        let (at, (first, file)) = markers.get(before.checked_sub(1)?)?;
        Some(format!("{file}:{}:{rest}", first.saturating_add(line - at - 1)))
    };
    log.split_inclusive('\n').map(|entry| relocated(entry).unwrap_or(entry.into())).collect()
}

fn marker(line: &str) -> Option<(usize, &str)> {
    let (number, file) = line.strip_prefix("#line ")?.split_once(' ')?;
    Some((number.parse().ok()?, file.trim_matches('"')))
}

#[cfg(test)]
mod tests {
    #[test]
    fn locations_follow_the_nearest_directive_above() {
        let source = "#define A\n#line 1 \"my k.cl\"\na\n#line 40 \"h.h\"\nb\nc\n";
        let log = "<kernel>:1:2: note\n<kernel>:3:1: error: a\n  ^\n<kernel>:6:9: error: c";
        let expected = "<kernel>:1:2: note\nmy k.cl:1:1: error: a\n  ^\nh.h:41:9: error: c";
        assert_eq!(super::relocate(log, source), expected);
    }
}
