mod helpers_ptx;
mod layouts;
mod needs_gpu;
mod needs_nvrtc;
mod variables;

use crate::conformance::rig::portable;
use crate::{Code, Language};

fn cuda(entry: &str, text: &str) -> Code {
    Code { language: Language::Cuda, origin: "dir/case.cu".into(), ..portable(entry, text) }
}
