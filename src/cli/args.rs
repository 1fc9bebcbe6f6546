//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::{Mapping, Options, TracebackOptions};

const EPILOGUE: &str = "\
Example:
  tfdbg2parquet convert logs/ -o out/
  tfdbg2parquet nan out/

RUN is a run ID, a label, or the start of an ID. Paths may be s3://, gs:// or az:// URLs.

Exit codes: 0 done, 1 failed, 2 wrong usage, 3 damage under --strict, 4 a finding under --exit-code or --until-nan.";

/// Turn TensorFlow debugger dumps into Parquet, and find where a NaN began.
#[derive(Parser)]
#[command(name = "tfdbg2parquet", bin_name = "tfdbg2parquet", version, after_help = EPILOGUE, arg_required_else_help = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result as one JSON document
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Convert every dump under the inputs. Stored runs are skipped, or updated if they have grown
    Convert(Convert),
    /// List the stored runs
    Runs {
        /// A directory that `convert` wrote
        out: PathBuf,
    },
    /// Name the op and line where each run's NaN or infinity began
    Nan {
        /// A directory that `convert` wrote
        out: PathBuf,
        /// Look at this run only
        #[arg(long)]
        run: Option<String>,
        /// Exit with 4 if a harmful value is found
        #[arg(long)]
        exit_code: bool,
        #[command(flatten)]
        traceback: Traceback,
    },
    /// Name where two runs first part
    Diff {
        /// A directory that `convert` wrote
        out: PathBuf,
        /// The run to compare with, such as a good one
        run_a: String,
        /// The run in question
        run_b: String,
        /// Let FULL_TENSOR values differ by this much
        #[arg(long, visible_alias = "tolerance", default_value_t = 0.0)]
        atol: f64,
        /// Let FULL_TENSOR values differ by this share of their size
        #[arg(long, default_value_t = 0.0)]
        rtol: f64,
        /// Exit with 4 if the runs differ
        #[arg(long)]
        exit_code: bool,
    },
    /// Show an op's inputs, consumers and traceback
    Stack {
        /// A directory that `convert` wrote
        out: PathBuf,
        /// The op's name, such as dense/MatMul
        op_name: String,
        /// The run; needed when there are several
        #[arg(long)]
        run: Option<String>,
        /// Look only in the graph with this name or ID
        #[arg(long)]
        graph: Option<String>,
        #[command(flatten)]
        traceback: Traceback,
    },
    /// Write one offline HTML page with the verdict and plots
    Report {
        /// A directory that `convert` wrote
        out: PathBuf,
        /// The page to write
        #[arg(short, long, value_name = "FILE.html")]
        output: PathBuf,
        /// Show this run only
        #[arg(long)]
        run: Option<String>,
        #[command(flatten)]
        traceback: Traceback,
    },
    /// Receive tensors from tfdbg v1 clients over gRPC, until interrupted
    #[cfg(feature = "listen")]
    Listen {
        /// The address to serve. Anyone who can reach it can write to OUT: there is no authentication
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:6064")]
        bind: String,
        #[command(flatten)]
        storing: Storing,
    },
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Convert {
    /// A dump, a directory with many, or one file of a dump. tfdbg v1 directories, SavedModels with debug
    /// information and XLA HLO dumps are recognised too
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    #[command(flatten)]
    pub storing: Storing,
    /// Exit with 3 if a dump is damaged. What is intact is converted either way
    #[arg(long)]
    pub strict: bool,
    /// Discard what is stored for these runs and convert them afresh
    #[arg(long)]
    pub replace: bool,
    /// Keep OUT current while the dumps grow, until interrupted
    #[arg(long)]
    pub follow: bool,
    /// Stop following once `nan` has a cause, print it, and exit with 4
    #[arg(long, requires = "follow")]
    pub until_nan: bool,
}

#[derive(Args)]
pub struct Storing {
    /// The directory for the tables. It can hold many runs
    #[arg(short, long = "output", visible_alias = "out", value_name = "OUT")]
    pub out: PathBuf,
    /// Name the runs [default: the dump's directory name]
    #[arg(long)]
    label: Option<String>,
    /// Count matching files as your code although they are installed, such as '*/mylib/*'. Can be repeated
    #[arg(long, value_name = "GLOB")]
    user_code: Vec<String>,
    /// Store no whole tensors. Their statistics stay
    #[arg(long)]
    no_values: bool,
    /// Store no source text. Paths and line numbers stay
    #[arg(long)]
    no_source: bool,
    /// How many threads to use [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl Storing {
    pub fn options(&self) -> Options {
        let Self { no_values, no_source, .. } = *self;
        let (label, user_code, threads) =
            (self.label.clone(), self.user_code.clone(), self.threads.map(NonZeroUsize::get));
        Options { threads, label, user_code, no_values, no_source, ..Options::default() }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Tracebacks")]
pub struct Traceback {
    /// Show the frames of libraries too
    #[arg(long)]
    all_frames: bool,
    /// Leave out the frames of the file with exactly this path. Can be repeated
    #[arg(long, value_name = "FILE")]
    hide: Vec<String>,
    /// Show the frames at one line as being at another. Can be repeated
    #[arg(long, value_name = "FILE:LINE=FILE:LINE[:FUNCTION]")]
    map: Vec<Mapping>,
    /// Show the innermost frame first
    #[arg(long)]
    reverse: bool,
    /// Show at most this many frames
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl From<Traceback> for TracebackOptions {
    fn from(Traceback { all_frames, hide, map, reverse, limit }: Traceback) -> Self {
        Self { all_frames, hide, map, reverse, limit: limit.unwrap_or(0) }
    }
}
