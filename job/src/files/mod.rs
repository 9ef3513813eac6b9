//! Reading text files, and writing files so that a crash leaves no half of one.

mod atomic;
mod names;
mod output_folder;
mod text;

pub use atomic::AtomicFile;
pub use names::{FAILED_RECEIPT, RECEIPT, SavedName};
pub use output_folder::{NewFile, OutputFolder};
pub use text::TextFile;
