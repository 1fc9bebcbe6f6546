//! What a killed listener left in its spool.

use std::path::{Path, PathBuf};

use crate::convert::options::{Content, Options};
use crate::convert::summary::Summary;
use crate::error::{At, Error, Result};

/// Converts and removes the spools of listeners that were killed.
pub fn finish_leftovers(spools: &Path, out: &Path) -> Result<Summary> {
    let mut all = Summary::default();
    let directories: Vec<PathBuf> =
        std::fs::read_dir(spools).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    for directory in directories {
        // A listener that is still running holds its lock.
        let Some(_lock) = std::fs::File::open(directory.join("lock")).ok().filter(|lock| lock.try_lock().is_ok())
        else {
            continue;
        };
        let saved = std::fs::read(directory.join("options")).ok().and_then(|saved| serde_json::from_slice(&saved).ok());
        let Some((label, Content { user_code, no_values, no_source })) = saved else {
            continue;
        };
        let summary = match crate::convert(
            [&directory],
            out,
            &Options { label, user_code, no_values, no_source, ..Options::default() },
        ) {
            Err(Error::NoDump { .. }) => Summary::default(),
            other => other?,
        };
        if summary.failures.is_empty() {
            std::fs::remove_dir_all(&directory).at(directory.display())?;
        }
        all.runs.extend(summary.runs);
        all.failures.extend(summary.failures);
    }
    Ok(all)
}
