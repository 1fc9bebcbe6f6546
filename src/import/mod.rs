//! The inputs that are not Debugger V2 dumps.
//!
//! Each is translated into Debugger V2 records in a spool, which the one pipeline then converts. A new input
//! is a module here that writes to a [`Recorder`], and a rule in `discover::foreign`.

mod debug_info;
pub mod events;
mod hlo;
pub mod recorder;
mod v1;

use std::path::Path;

use tempfile::TempDir;

use self::recorder::Recorder;
use crate::discover::foreign::{Foreign, Form, V1_METADATA};
use crate::discover::sets::FileSet;
use crate::error::{At, Error, Result};
use crate::ids::{derive_id, key};
use crate::progress::Progress;

/// A translated input. Its files go when it is dropped.
pub struct Spool {
    pub set: FileSet,
    _directory: TempDir,
}

/// An ID that stays the same when the input is moved or copied.
pub fn run_id(input: &Foreign) -> Result<String> {
    let mut files: Vec<_> = input.files.iter().collect();
    // A v1 directory grows, and its first record holds a time. The others are known by all that they hold.
    if input.form == Form::V1Directory {
        files = files
            .iter()
            .copied()
            .min_by_key(|file| (!file.location.name().starts_with(V1_METADATA), v1::time_of(file)))
            .into_iter()
            .collect();
    }
    let digests: Result<Vec<_>> = files.iter().map(|file| Ok(key(&file.read_all()?).to_le_bytes())).collect();
    Ok(derive_id(digests?.as_flattened()))
}

/// Spools under `scratch`, or else in the system's temporary directory.
pub fn translate(input: &Foreign, run_id: &str, scratch: Option<&Path>, progress: &Progress) -> Result<Spool> {
    let scratch = scratch.map_or_else(std::env::temp_dir, Path::to_owned);
    let directory = std::fs::create_dir_all(&scratch).and_then(|()| TempDir::new_in(&scratch)).at(scratch.display())?;
    let recorder = Recorder::create(directory.path(), run_id, input.form.kind(), 0.0)?;
    match input.form {
        Form::V1Directory => v1::read(input, &recorder, progress),
        Form::SavedModel | Form::DebugFile => debug_info::read(input, &recorder),
        Form::Hlo => hlo::read(input, &recorder, progress),
    }?;
    recorder.flush()?;
    let unreadable =
        || Error::Io { path: directory.path().display().to_string(), source: std::io::ErrorKind::NotFound.into() };
    let spooled = FileSet::reopen(&recorder.prefix()).ok_or_else(unreadable)?;
    let root = input.root.resolve()?;
    Ok(Spool { set: FileSet { path: root.to_string(), directory_name: root.name(), ..spooled }, _directory: directory })
}
