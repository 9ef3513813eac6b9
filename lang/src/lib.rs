//! The portable kernel language. Text goes in; text and facts come out.
#![forbid(unsafe_code)]
