//! The IDs that the converter assigns.

use twox_hash::XxHash3_64;

/// With more sets than this in a run, IDs would pass 2^53.
pub const MAX_FILE_SETS: usize = 1 << 13;

/// The ID of a set's `index`th record of some kind. It depends on nothing later, so it holds as the dump grows.
pub fn assign_id(file_set: usize, index: usize) -> i64 {
    (file_set as i64) << 40 | index as i64
}

/// Stands for one of TensorFlow's UUIDs, in memory and in checkpoints.
#[inline]
pub fn key(uuid: &[u8]) -> u64 {
    XxHash3_64::oneshot(uuid)
}

/// An ID for something that TensorFlow gave none.
pub fn derive_id(content: &[u8]) -> String {
    format!("{:016x}", key(content))
}
