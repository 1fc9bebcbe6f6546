//! From payloads to messages.
//!
//! Records that come by the million, or that hold megabytes of text, are decoded by [`event`] without
//! allocating. prost decodes all the others, and is the oracle that `event` is tested against.

pub mod event;
#[cfg(test)]
mod tests;
mod wire;

/// The messages of `proto/`.
#[allow(missing_docs, clippy::pedantic, clippy::enum_variant_names, clippy::large_enum_variant)]
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/tensorflow.rs"));

    pub mod xla {
        include!(concat!(env!("OUT_DIR"), "/xla.rs"));
    }
}
