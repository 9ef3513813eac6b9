//! Arrays in files: `.npy`, `.npz`, `.safetensors` and raw binary.
//!
//! In memory an array is always in C order and little-endian.

mod byte_order;
mod file;
mod format;
mod fortran;
mod layout;
mod npy;
mod npy_dtype;
mod npz;
mod safetensors;
mod selection;
mod storage;

pub use file::ArrayFile;
pub use layout::Layout;
pub use selection::Selection;

pub(crate) use file::upload_checked;
pub(crate) use format::Format;
pub(crate) use npy::header as npy_header;
