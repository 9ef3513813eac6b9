//! The committed header is the one that the code gives.

#[test]
fn the_header_has_not_drifted() {
    let (config, mut header) = (cbindgen::Config::from_file("cbindgen.toml").unwrap(), Vec::new());
    let builder = cbindgen::Builder::new().with_config(config).with_src("src/lib.rs");
    builder.generate().unwrap().write(&mut header);
    if std::env::var_os("TERCET_BLESS").is_some() {
        std::fs::write("include/tercet.h", &header).unwrap();
    }
    assert!(
        std::fs::read("include/tercet.h").unwrap() == header,
        "include/tercet.h is out of date: run `TERCET_BLESS=1 cargo test -p tercet-c`"
    );
}
