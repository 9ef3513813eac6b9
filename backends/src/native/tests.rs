crate::conformance::suite! {
    backend: &super::Native,
    device: Cpu,
    skip: { work_group_memory_is_shared_within_a_group => "there are no barriers" },
}
