//! Drivers that refuse things, played by `tests/stand_in_cuda.c`.

use crate::cuda::device::Device;
use crate::cuda::heap::Heap;
use std::process::Command;
use tercet_core::Failure;
use tercet_policies::ErrorKind;

/// Runs the calling test again in a process whose driver has this flaw, and `body` there.
fn with_flaw(flaw: &str, body: impl FnOnce(Device)) {
    const FLAW: &str = "STAND_IN_CUDA_FLAW";
    if std::env::var_os(FLAW).is_some() {
        return body(Device::all().unwrap()[0]);
    }
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stand_in_cuda.c");
    let library = folder.path().join("libcuda.so.1");
    let built = Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(library).status();
    assert!(built.unwrap().success());
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args([std::thread::current().name().unwrap(), "--exact"]);
    let output = child.env(FLAW, flaw).env("LD_LIBRARY_PATH", folder.path()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && said.contains(" 1 passed"), "{said}");
}

fn assert_refused(device: Device, cause: &str) {
    for (lanes, partitioned) in [(1, false), (3, true)] {
        let Failure { kind, message, .. } = device.contexts(lanes, partitioned).err().unwrap();
        assert_eq!(kind, ErrorKind::NoDevice);
        assert!(message.contains(cause) && message.contains("nvidia-smi -c DEFAULT"), "{message}");
    }
}

#[test]
fn exclusive_process_mode_is_named() {
    with_flaw("exclusive", |device| assert_refused(device, "exclusive-process mode"));
}

#[test]
fn the_prohibited_mode_is_named() {
    with_flaw("prohibited", |device| assert_refused(device, "`prohibited`"));
}

#[test]
fn memory_is_exportable_where_the_driver_allows() {
    with_flaw("none", |device| {
        let mut heap = Heap::new(device);
        let block = heap.allocate(16 << 20).unwrap();
        assert!(heap.export(block).is_some() && heap.allocate_exported(1).is_some());
    });
}

#[test]
fn plain_memory_serves_where_exportable_memory_is_refused() {
    with_flaw("no-export", |device| {
        let mut heap = Heap::new(device);
        let block = heap.allocate(16 << 20).unwrap();
        assert!(heap.maps_read_only() && block.readable != block.writable);
        assert!(heap.export(block).is_none() && heap.allocate_exported(1).is_none());
        let too_much = Failure::from(heap.allocate(2 << 30).unwrap_err());
        assert_eq!((too_much.kind, too_much.fatal), (ErrorKind::Resources, false));
    });
}
