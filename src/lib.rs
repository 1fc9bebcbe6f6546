//! Turns TensorFlow debugger dumps into Parquet tables, and finds where a NaN began.
//!
//! ```
//! use tfdbg2parquet::{Dataset, Options, TracebackOptions, Verdict};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let out = tempfile::tempdir()?;
//! let summary = tfdbg2parquet::convert(["data/sample"], &out, &Options::default())?;
//! assert!(summary.failures.is_empty());
//!
//! let report = Dataset::open(&out)?.nan(Some("bad"), &TracebackOptions::default())?;
//! assert_eq!(report.runs[0].verdict, Verdict::Origin);
//! println!("{report}");
//! # Ok(())
//! # }
//! ```
//!
//! [`read_batches`] gives the same rows as Arrow batches, without writing files:
//!
//! ```
//! use tfdbg2parquet::{Options, Table};
//!
//! let mut traces = 0;
//! tfdbg2parquet::read_batches(["data/sample"], &Options::default(), |table, batch| {
//!     traces += if table == Table::Traces { batch.num_rows() } else { 0 };
//!     Ok(())
//! })?;
//! assert!(traces > 0);
//! # Ok::<(), tfdbg2parquet::Error>(())
//! ```

mod analyze;
#[doc(hidden)]
pub mod cli;
mod convert;
mod decode;
mod discover;
mod error;
mod ids;
mod import;
#[cfg(feature = "listen")]
mod listen;
mod names;
mod normalize;
mod progress;
#[cfg(feature = "python")]
mod python;
mod read;
mod sink;
mod store;
mod tables;
mod tensor;
#[doc(hidden)]
pub mod testing;
mod text;
mod writer;

pub use arrow_array::RecordBatch;

pub use crate::analyze::dataset::{Dataset, Run};
pub use crate::analyze::diff::magnitude::{Magnitude, Tolerance};
pub use crate::analyze::diff::outcome::{DiffReport, Difference, DifferenceKind};
pub use crate::analyze::health::Health;
pub use crate::analyze::nan::finding::{Cause, Finding, Harmless, InputHealth, NanReport, PathStep, Verdict};
pub use crate::analyze::site::{Site, UserLine};
pub use crate::analyze::stack::{Neighbour, OpStack, StackReport};
pub use crate::analyze::traceback::{Frame, Mapping, TracebackOptions};
pub use crate::convert::follow::follow;
pub use crate::convert::options::Options;
pub use crate::convert::summary::{Failure, Outcome, ProblemSummary, RunSummary, Summary};
pub use crate::convert::{convert, read_batches};
pub use crate::error::{Error, Result};
#[cfg(feature = "listen")]
pub use crate::listen::Listener;
pub use crate::normalize::problems::Severity;
pub use crate::progress::Progress;
pub use crate::tables::{FORMAT_VERSION, Table};
