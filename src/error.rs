//! The ways in which a command can fail. Damage that can be skipped is not one: it becomes a `problems` row.

use std::fmt::Display;
use std::io;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a conversion or an analysis failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or object could not be read or written.
    #[error("{path}: {source}")]
    Io {
        /// The path or URL.
        path: String,
        /// What the system said.
        source: io::Error,
    },
    /// An input holds nothing that can be converted.
    #[error("{path}: {reason}")]
    NoDump {
        /// The input as it was given.
        path: String,
        /// What is there instead, and what to do about it.
        reason: String,
    },
    /// Converting would drop or change rows that are already stored.
    #[error("{0}; pass --replace to convert it afresh")]
    Conflict(String),
    /// A directory is not an output that this release can open.
    #[error("{path}: {reason}")]
    BadOutput {
        /// The directory or file.
        path: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A name matches no run, op or value, or matches several.
    #[error("{0}")]
    NotFound(String),
    /// An option has a value that cannot be used.
    #[error("{0}")]
    InvalidOption(String),
    /// The caller asked to stop.
    #[error("interrupted; convert again to finish")]
    Interrupted,
    /// Arrow data could not be encoded as Parquet.
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
    /// Arrow data could not be assembled.
    #[error(transparent)]
    Arrow(#[from] arrow_schema::ArrowError),
}

impl Error {
    /// A name for the kind of failure, which scripts can match.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Io { source, .. } if source.kind() == io::ErrorKind::NotFound => "missing_path",
            Self::Io { .. } => "storage",
            Self::NoDump { .. } => "no_dump",
            Self::Conflict(_) => "conflict",
            Self::BadOutput { .. } => "bad_output",
            Self::NotFound(_) => "not_found",
            Self::InvalidOption(_) => "invalid_option",
            Self::Interrupted => "interrupted",
            Self::Parquet(_) | Self::Arrow(_) => "encoding",
        }
    }
}

/// Names the path that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: impl Display) -> Result<T> {
        self.map_err(|source| Error::Io { path: path.to_string(), source: source.into() })
    }
}
