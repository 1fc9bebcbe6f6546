//! The tests that need no Python. They are one binary, because linking is most of their cost.

mod analyses;
mod command;
mod damage;
mod growth;
mod handling;
mod real_dumps;
mod stored;
mod support;
mod writer;
