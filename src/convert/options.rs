//! What the caller can choose.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::progress::Progress;

/// The choices of a conversion.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// How many threads to use. The default is one per core. The rows do not depend on it.
    pub threads: Option<usize>,
    /// The runs' name. The default is the stored one, or else that of the dump's directory.
    pub label: Option<String>,
    /// Globs of files that count as the user's code although they are installed as a library.
    pub user_code: Vec<String>,
    /// Keep whole tensors out of the tables. Their statistics stay.
    pub no_values: bool,
    /// Keep source text out of the tables.
    pub no_source: bool,
    /// Discard what is stored for these runs, rather than refuse when it would change.
    pub replace: bool,
    /// Lets another thread watch or stop the conversion.
    pub progress: Arc<Progress>,
    /// Convert only the run with this ID, so that runs can be shared out among machines.
    pub(crate) only_run: Option<String>,
    /// For tests: how many bytes a worker reads at a time.
    #[doc(hidden)]
    pub range_bytes: Option<u64>,
}

impl Options {
    pub(crate) fn content(&self) -> Content {
        let mut user_code = self.user_code.clone();
        user_code.sort();
        user_code.dedup();
        Content { user_code, no_values: self.no_values, no_source: self.no_source }
    }

    /// One range of executions or traces becomes one row group.
    pub(crate) fn range_bytes(&self) -> u64 {
        self.range_bytes.unwrap_or(16 << 20).max(1)
    }

    pub(crate) fn pool(&self) -> Result<rayon::ThreadPool> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads.unwrap_or(0)).build();
        pool.map_err(|error| Error::InvalidOption(format!("--threads: {error}")))
    }
}

/// The options that change rows, which are stored with each run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub user_code: Vec<String>,
    pub no_values: bool,
    pub no_source: bool,
}

impl std::fmt::Display for Content {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let flags = [(self.no_values, "--no-values"), (self.no_source, "--no-source")];
        let flags = flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag.to_owned());
        let words: Vec<_> = flags.chain(self.user_code.iter().map(|glob| format!("--user-code {glob:?}"))).collect();
        if words.is_empty() { f.write_str("the default options") } else { f.write_str(&words.join(" ")) }
    }
}
