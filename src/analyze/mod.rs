//! Questions about converted runs. They read the tables only, so they work after the dump is gone.

pub mod dataset;
pub mod diff;
pub mod health;
pub mod nan;
mod program;
mod report;
pub mod scan;
pub mod site;
pub mod stack;
mod timeline;
pub mod traceback;
pub mod values;
