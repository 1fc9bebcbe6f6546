//! Whatever a file holds, its stretches tile it, and are the same for any range size.
#![no_main]

use tfdbg2parquet::testing::{frame_file, write_record};

// A fuzzer cannot guess checksums, so it chooses pieces, whether each is framed, and what to spoil afterwards.
libfuzzer_sys::fuzz_target!(|input: (u8, Vec<(u8, &[u8])>, Vec<(u16, u8)>)| {
    let (step, pieces, flips) = input;
    let mut bytes = Vec::new();
    for (depth, piece) in pieces {
        let frame = |inner: Vec<u8>, _| {
            let mut framed = Vec::new();
            write_record(&mut framed, &inner).unwrap();
            framed
        };
        bytes.extend((0..depth % 3).fold(piece.to_vec(), frame));
    }
    for (at, mask) in flips {
        bytes.get_mut(usize::from(at)).into_iter().for_each(|byte| *byte ^= mask);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &bytes).unwrap();
    let whole = frame_file(file.path(), 1 << 20).unwrap();
    let end = whole.iter().try_fold(0, |end, (offset, length, _)| (*offset == end).then_some(end + length));
    assert_eq!(end, Some(bytes.len() as u64));
    assert_eq!(frame_file(file.path(), u64::from(step) + 16).unwrap(), whole);
});
