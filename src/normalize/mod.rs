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
mod summary;
pub mod tensors;
pub mod traces;
