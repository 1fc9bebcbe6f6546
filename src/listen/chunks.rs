//! Puts graphs and tensors that were sent in pieces back together.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tonic::Status;

/// A protocol buffer cannot be larger, so neither can a graph or a tensor.
const MAX_BYTES: usize = 2 << 30;
const MAX_UNFINISHED: usize = 1024;

/// The unfinished payloads of one stream.
pub struct Chunks<T> {
    unfinished: HashMap<String, BTreeMap<usize, (usize, T)>>,
    bytes: usize,
}

impl<T> Default for Chunks<T> {
    fn default() -> Self {
        Self { unfinished: HashMap::default(), bytes: 0 }
    }
}

impl<T> Chunks<T> {
    /// Returns all `count` pieces, in order, once this one completes them.
    pub fn add(
        &mut self,
        key: &str,
        index: usize,
        count: usize,
        bytes: usize,
        piece: T,
    ) -> Result<Option<Vec<T>>, Status> {
        if count <= 1 {
            return Ok(Some(vec![piece]));
        }
        // Even an empty piece takes room.
        let bytes = bytes + 1024;
        self.bytes += bytes;
        let pieces = self.unfinished.entry(key.into()).or_default();
        self.bytes -= pieces.insert(index, (bytes, piece)).map_or(0, |(replaced, _)| replaced);
        if pieces.len() >= count && pieces.keys().copied().eq(0..count) {
            let (sizes, pieces): (Vec<usize>, _) =
                self.unfinished.remove(key).unwrap_or_default().into_values().unzip();
            self.bytes -= sizes.iter().sum::<usize>();
            return Ok(Some(pieces));
        }
        if self.bytes > MAX_BYTES || self.unfinished.len() > MAX_UNFINISHED {
            let limit = format!("a stream may have {MAX_UNFINISHED} unfinished graphs or tensors, of 2 GiB in all");
            return Err(Status::resource_exhausted(limit));
        }
        Ok(None)
    }

    pub fn unfinished_count(&self) -> usize {
        self.unfinished.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_come_back_in_order_however_they_interleave() {
        let mut chunks = Chunks::default();
        let mut add = |key, index, piece| chunks.add(key, index, 2, 1, piece).unwrap();
        assert_eq!([add("a", 1, 'y'), add("b", 0, 'p'), add("a", 0, 'x')], [None, None, Some(vec!['x', 'y'])]);
        assert_eq!(chunks.unfinished_count(), 1);
    }

    #[test]
    fn too_many_unfinished_payloads_are_refused() {
        let mut chunks = Chunks::default();
        let refused = (0..=MAX_UNFINISHED).find_map(|key| chunks.add(&key.to_string(), 0, 2, 0, ()).err());
        assert_eq!(refused.unwrap().code(), tonic::Code::ResourceExhausted);
    }
}
