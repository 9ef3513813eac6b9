//! A small working job to start from.

use crate::error::{Error, Result};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

const FILES: [(&str, &str); 3] = [
    ("job.toml", include_str!("job.toml")),
    ("kernels.cl", include_str!("kernels.cl")),
    ("policy.toml", include_str!("policy.toml")),
];

/// Writes `job.toml`, its kernels and a policy into `folder`, and gives the files' names.
/// If one of the files exists, none is written, and the error is `invalid_input`.
pub fn write_template(folder: impl AsRef<Path>) -> Result<Vec<&'static str>> {
    let folder = folder.as_ref();
    fs::create_dir_all(folder).map_err(|error| not_written(folder, error))?;
    let mut created = Vec::new();
    for (name, text) in FILES {
        let path = folder.join(name);
        let file = File::create_new(&path).inspect(|_| created.push(path.clone()));
        if let Err(error) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
            created.iter().for_each(|path| _ = fs::remove_file(path));
            return Err(not_written(&path, error));
        }
    }
    Ok(FILES.map(|(name, _)| name).into())
}

fn not_written(path: &Path, cause: io::Error) -> Error {
    if cause.kind() != io::ErrorKind::AlreadyExists {
        return Error::cannot_write(path, cause);
    }
    Error::invalid(format!("{} exists, so nothing was written", path.display())).with_source(cause)
}
