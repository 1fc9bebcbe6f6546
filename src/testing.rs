//! What the tests, benchmarks and fuzz targets need from inside the crate. None of it is a stable API.

use crate::decode::event;
pub use crate::decode::proto;
use crate::normalize::problems::Problems;
use crate::normalize::tensors::Tensors;
pub use crate::read::frame::{masked_crc, write_record};
use crate::read::ranges::read_files;
use crate::read::scan::{Loss, Malformed, Records};
use crate::store::Location;
pub use crate::writer::DumpWriter;

/// The offset and length of each stretch of a file, and whether it is an intact record.
#[derive(Default)]
struct Stretches(Vec<(u64, u64, bool)>);

impl Records for Stretches {
    fn record(&mut self, offset: u64, payload: &[u8]) -> Result<(), Malformed> {
        self.0.push((offset, payload.len() as u64 + 16, true));
        Ok(())
    }

    fn is_opaque(head: &[u8], length: u64) -> bool {
        event::Event::spans(head, length)
    }

    fn skipped(&mut self, _loss: Loss, offset: u64, length: u64) {
        self.0.push((offset, length, false));
    }
}

/// Frames a file in ranges of `step` bytes. Returns each stretch's offset and length, and whether it is intact.
pub fn frame_file(path: &std::path::Path, step: u64) -> crate::Result<Vec<(u64, u64, bool)>> {
    let ranges = read_files(Location::local(path).entry()?.iter(), step, Stretches::default, |_| Ok(()))?;
    Ok(ranges.into_iter().flatten().flat_map(|range| range.0).collect())
}

/// Decodes and measures an encoded `TensorProto` as a record of this mode would be, and returns its element count.
pub fn describe_tensor(mode: i32, message: &[u8]) -> Option<i64> {
    let tensor = event::Tensor::decode(message).ok()?;
    Tensors::new(false).describe(mode, &tensor, 0, &mut Problems::default()).element_count
}

/// Makes property tests repeat exactly.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
