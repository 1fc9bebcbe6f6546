//! From messages to rows. Nothing here touches a file.
//!
//! The [`catalog`] is what a run says about its program, and is held in memory. Executions and traces are
//! streamed past it, one byte range at a time.

pub mod absence;
pub mod calls;
pub mod catalog;
pub mod catalog_rows;
pub mod executions;
pub mod facts;
mod gradients;
pub mod graphs;
pub mod items;
mod numbering;
pub mod paths;
pub mod problems;
pub mod stacks;
pub mod tensors;
pub mod traces;

use twox_hash::XxHash3_64;

/// The ID of a set's `index`th record of some kind. It depends on nothing later, so it holds as the dump grows.
pub fn assign_id(file_set: usize, index: usize) -> i64 {
    (file_set as i64) << 40 | index as i64
}

/// Stands for one of TensorFlow's UUIDs, in memory and in checkpoints.
#[inline]
pub fn key(uuid: &[u8]) -> u64 {
    XxHash3_64::oneshot(uuid)
}
