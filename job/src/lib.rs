//! Job files, array files and run receipts.
#![forbid(unsafe_code)]
