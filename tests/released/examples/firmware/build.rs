//! Links with cortex-m-rt's script, which reads `memory.x` from this folder.

fn main() {
    println!("cargo::rustc-link-search={}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rustc-link-arg-examples=-Tlink.x");
    println!("cargo::rerun-if-changed=memory.x");
}
