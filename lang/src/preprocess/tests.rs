use super::preprocess;

fn expanded(text: &str) -> String {
    let tokens = preprocess(&[("k.cl", text)], &[("GIVEN".into(), "4".into())]).unwrap();
    tokens.iter().map(|token| &*token.text).collect::<Vec<_>>().join(" ")
}

#[test]
fn macros_expand_as_in_c() {
    for (text, tokens) in [
        ("#define TWICE(a) a + a\nTWICE(\nGIVEN) TWICE", "4 + 4 TWICE"),
        ("#define A A B\n#define B A\nA", "A A"),
        ("#define JOIN(a, b) a ## b\nJOIN(GIV, EN) JOIN(, x) JOIN(<, <)", "4 x <<"),
        (
            "#define CALL(f, ...) f(__VA_ARGS__)\nCALL(g, 1, (2, 3)) CALL(h)",
            "g ( 1 , ( 2 , 3 ) ) h ( )",
        ),
        ("#define A (1)\nA\n#undef A\nA __LINE__", "( 1 ) A 4"),
    ] {
        assert_eq!(expanded(text), tokens, "{text}");
    }
}

#[test]
fn only_the_first_branch_that_holds_is_kept() {
    let text = "#if defined(NONE) || UNKNOWN\na\n#if 1 +\n#endif\n#elif GIVEN << 32 > 0\nb\n#elif 1\nc\n#else\nd\n#endif";
    assert_eq!(expanded(text), "b");
}

#[test]
fn a_paste_that_would_start_a_comment_is_refused() {
    let error = preprocess(&[("k.cl", "#define C / ## /\nC")], &[]).unwrap_err();
    assert_eq!(error.to_string(), "k.cl:2: error: pasting gives `//`, which is not a valid token");
}
