//! Reading text files, and writing files so that a crash leaves no half of one.

mod atomic;
mod output_folder;
mod text;

pub use atomic::AtomicFile;
pub use output_folder::{FAILED_RECEIPT, NewFile, OutputFolder, RECEIPT, SavedName};
pub use text::TextFile;
