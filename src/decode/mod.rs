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

/// Text from a dump. TensorFlow writes only UTF-8, and anything else should not cost a row.
pub fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}

/// Protocol buffers write an absent string as an empty one.
pub fn stated(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}
