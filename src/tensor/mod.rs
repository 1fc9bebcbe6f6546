//! What a tensor record says: a mode's summary vector, or whole values and their statistics.

pub mod dtype;
mod floats;
pub mod stats;
pub mod summary;
pub mod value;
