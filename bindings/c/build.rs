//! Names the shared library as `install` does. Before 1.0, each minor version is an ABI of its own.

fn main() {
    let abi = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libtercet.so.{abi}");
    println!("cargo::rerun-if-changed=build.rs");
}
