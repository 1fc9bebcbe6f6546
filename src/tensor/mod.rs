//! Tensors: their element types, their values, and the statistics of those.

pub mod dtype;
mod floats;
pub mod mode;
pub mod stats;
pub mod value;
