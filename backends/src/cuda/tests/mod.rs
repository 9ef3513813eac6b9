//! The CUDA backend's tests, and the sources that they share.

mod helpers_ptx;
mod layouts;
mod needs_gpu;
mod needs_nvrtc;
mod ordinary;
mod stand_in;
mod variables;

use crate::conformance::rig::portable;
use crate::{Code, Language};

fn cuda(entry: &str, text: &str) -> Code {
    Code { language: Language::Cuda, origin: "dir/case.cu".into(), ..portable(entry, text) }
}

/// Makes an f32 `fma` round down on the multiprocessors whose `id` meets the condition.
fn rounding_down(condition: &str) -> String {
    format!(
        r#"FUNCTION double faulty_fma(double a, double b, double c) {{ return fma(a, b, c); }}
FUNCTION float faulty_fma(float a, float b, float c) {{
    uint id;
    asm("mov.u32 %0, %%smid;" : "=r"(id));
    return {condition} ? __fmaf_rd(a, b, c) : __fmaf_rn(a, b, c);
}}
#define fma faulty_fma"#
    )
}
