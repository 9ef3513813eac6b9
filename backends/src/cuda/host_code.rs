//! Recognises a `.cu` file that also holds host code, and so needs nvcc.

use tercet_lang::lex::words_and_marks;

/// Common headers that only a host compiler has, by their names up to any `.h`.
const HOST_HEADERS: &str = "time unistd sys iostream fstream vector algorithm chrono random";

/// The first sign of host code in `text`, as it is written there.
pub(super) fn host_code(text: &str) -> Option<String> {
    let is_api =
        |word: &str| word.strip_prefix("cuda").is_some_and(|it| it.starts_with(char::is_uppercase));
    words_and_marks(text).windows(5).find_map(|five| match *five {
        ["#", "include", "<", name, end]
            if HOST_HEADERS.split_whitespace().any(|header| header == name) =>
        {
            let rest = match end {
                "." => ".h",
                "/" => "/...",
                _ => "",
            };
            Some(format!("#include <{name}{rest}>"))
        }
        [_, "int", "main", "(", _] | ["int", "main", "(", ..] => Some("main()".into()),
        [name, "<", "<", "<", _] => Some(format!("{name}<<<...>>>")),
        [call, "(", ..] if is_api(call) => Some(format!("{call}()")),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn host_code_is_told_from_device_code() {
        for (text, sign) in [
            ("#include <unistd.h>\nint x;", Some("#include <unistd.h>")),
            ("#include <stdio.h>\n#include \"cuda_runtime.h\"\n", None),
            ("#include <sys/time.h>\n", Some("#include <sys/...>")),
            ("int main() {}", Some("main()")),
            ("void go() { k<<<1, 2>>>(); }", Some("k<<<...>>>")),
            ("void go() { cudaMalloc(&p, 4); }", Some("cudaMalloc()")),
            (
                "#include <cuda/atomic>\n#include <cuda_fp16.h>\nint x; // int main() { k<<<1, 1>>>",
                None,
            ),
        ] {
            assert_eq!(super::host_code(text).as_deref(), sign, "{text}");
        }
    }
}
