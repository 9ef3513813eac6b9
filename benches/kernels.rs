//! The source of every kernel that is timed.

pub const GPU: &str = include_str!("kernels/gpu.cu");
pub const CPU: &str = include_str!("kernels/cpu.cl");
pub const SOBEL: &str = include_str!("../examples/edges/sobel.cl");
pub const HEAT: &str = include_str!("../examples/heat/heat.cl");
pub const MATMUL: &str = include_str!("../examples/matmul/matmul.cu");
pub const GROUPS: &str = include_str!("kernels/groups.cl");
