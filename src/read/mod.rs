//! From bytes to checked records: TFRecord framing, recovery after damage, and reading one file on many cores.

pub mod frame;
pub mod ranges;
pub mod relay;
pub mod scan;
mod window;
