//! Making and reading the arrays and the JSON that tests use.

use serde_json::Value;
use std::fs;
use std::path::Path;

/// An `.npy` file of version 1. `descr` and `shape` are Python literals.
pub fn npy(descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

pub fn load<T: npyz::Deserialize>(path: impl AsRef<Path>) -> Vec<T> {
    npyz::NpyFile::new(&*fs::read(path).unwrap()).unwrap().into_vec().unwrap()
}

/// One field of each item of a JSON array of objects.
pub fn column<'a>(items: &'a Value, field: &str) -> Vec<&'a Value> {
    items.as_array().unwrap().iter().map(|item| &item[field]).collect()
}
