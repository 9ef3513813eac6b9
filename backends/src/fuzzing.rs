//! The fuzz targets' way to this crate's private parsers. No other build has it.

use crate::kernel::portable::translate;
use crate::{Cache, Code, Image, Language, MonitorSpec, NativeIds, Sensors};
use std::path::Path;
use tercet_lang::Target;

/// Translates a portable kernel into every dialect.
pub fn portable(text: &str, entry: &str) {
    let code = Code {
        language: Language::Portable,
        entry: entry.into(),
        origin: "fuzz.cl".into(),
        text: text.into(),
        defines: Vec::new(),
        needs: Vec::new(),
        fast: false,
        device_floats: false,
    };
    // OpenCL lacks nothing, so what it refuses is refused alike for the others.
    if translate(&code, Target::OpenCl, "k").is_ok() {
        let _ = [Target::C, Target::Cuda].map(|target| translate(&code, target, "k"));
    }
}

/// Reads `text` as CUDA source, and as a mangled signature.
pub fn cuda(text: &str, entry: &str) {
    crate::cuda::fuzz(text, entry);
}

/// Reads what an OpenCL driver said of `source` as a type's spelling, and as a build log.
pub fn opencl(said: &str, source: &str) {
    crate::opencl::fuzz(said, source);
}

/// Reads the host, its free memory and the card at `pci`, from the files under `root`.
pub fn sensors(root: &Path, pci: &str) {
    let card = Sensors::Card(NativeIds { pci: Some(pci.into()), ..NativeIds::default() });
    for sensors in [Sensors::Host, card] {
        let interval = std::time::Duration::ZERO;
        crate::sensors::fuzz(&MonitorSpec { sensors, interval, nvml: None, root: root.into() });
    }
    crate::host::available_under(root);
}

/// What the cache in `folder` gives for one fixed source, which builds to an empty image.
pub fn cached(folder: &Path) -> Option<Image> {
    Cache::at(folder).get_or_build(&blake3::hash(b""), || Ok(Image::default())).ok()
}
