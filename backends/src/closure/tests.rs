crate::conformance::suite! {
    backend: &super::Rust,
    device: Cpu,
    skip: {
        kernels => "closures compile no source",
        building => "closures compile no source",
    },
}
