//! The `tfdbg2parquet` command.

use std::process::ExitCode;

// Workers free and reuse megabytes per range, which the system's allocator would hand back to the kernel.
#[cfg(not(feature = "python"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    tfdbg2parquet::cli::run(std::env::args_os()).into()
}
