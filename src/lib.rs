//! Turns TensorFlow debugger dumps into Parquet.

mod convert;
mod decode;
mod discover;
mod error;
mod import;
mod names;
mod normalize;
mod read;
mod sink;
mod store;
mod tables;
mod tensor;
mod writer;

pub use crate::convert::follow::follow;
pub use crate::convert::options::{Options, Progress};
pub use crate::convert::summary::{Failure, Outcome, ProblemSummary, RunSummary, Summary};
pub use crate::convert::{convert, read_batches};
pub use crate::error::{Error, Result};
pub use crate::normalize::problems::Severity;
pub use crate::tables::{FORMAT_VERSION, Table};
