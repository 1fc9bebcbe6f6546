//! Every intact record is recovered, and none is invented.

use std::fs;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use tfdbg2parquet::Table;
use tfdbg2parquet::testing::{frame_file, masked_crc, write_record};

use crate::support::*;

const TRACES: &str = "graph_execution_traces";

/// Tensor contents, some of which are themselves the records of a dump.
fn contents() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let inner = dump_of(&[vec![1], vec![2], vec![3]]);
    let records = fs::read(file_with(&inner, TRACES)).unwrap();
    vec(prop_oneof![3 => vec(any::<u8>(), 1..200), 1 => Just(records)], 1..12)
}

fn record_ends(file: &std::path::Path) -> Vec<u64> {
    frame_file(file, 1 << 20).unwrap().into_iter().map(|(offset, length, _)| offset + length).collect()
}

fn names(positions: impl Iterator<Item = usize>) -> Vec<String> {
    positions.map(|at| at.to_string()).collect()
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn any_range_size_gives_back_what_was_written(contents in contents(), range in 1u64..900) {
        let dump = dump_of(&contents);
        let out = Out::with(&dump, &options(|options| options.range_bytes = Some(range)));
        assert_eq!(out.rows(Table::Traces, "op_name"), names(0..contents.len()));
        assert_eq!(out.rows(Table::Traces, "trace_index"), names(0..contents.len()));
        let values = out.rows(Table::TensorValues, "value_id data");
        for (id, content) in out.rows(Table::Traces, "value_id").iter().zip(&contents) {
            let hex: String = content.iter().map(|byte| format!("{byte:02x}")).collect();
            assert!(values.contains(&format!("{id}|{hex}")));
        }
    }

    #[test]
    fn any_cut_keeps_the_records_before_it(contents in contents(), cut: Index, range in 1u64..900) {
        let dump = dump_of(&contents);
        let (file, ends) = (file_with(&dump, TRACES), record_ends(&file_with(&dump, TRACES)));
        let cut = 1 + cut.index(*ends.last().unwrap() as usize) as u64;
        edit(&file, |bytes| bytes.truncate(cut as usize));
        let out = Out::with(&dump, &options(|options| options.range_bytes = Some(range)));
        let whole = ends.iter().filter(|end| **end <= cut).count();
        assert_eq!(out.rows(Table::Traces, "op_name"), names(0..whole));
        let start = if whole == 0 { 0 } else { ends[whole - 1] };
        let torn = format!("torn_tail|{start}|{}", cut - start);
        assert_eq!(out.rows(Table::Problems, "kind byte_offset byte_length").contains(&torn), start < cut);
    }

    #[test]
    fn any_flipped_bit_costs_one_record(contents in contents(), bit: Index, range in 1u64..900) {
        let dump = dump_of(&contents);
        let (file, ends) = (file_with(&dump, TRACES), record_ends(&file_with(&dump, TRACES)));
        let bit = bit.index(8 * *ends.last().unwrap() as usize);
        edit(&file, |bytes| bytes[bit / 8] ^= 1 << (bit % 8));
        let out = Out::with(&dump, &options(|options| options.range_bytes = Some(range)));
        let lost = ends.iter().position(|end| *end > bit as u64 / 8).unwrap();
        assert_eq!(out.rows(Table::Traces, "op_name"), names((0..contents.len()).filter(|at| *at != lost)));
        let start = if lost == 0 { 0 } else { ends[lost - 1] };
        assert!(out.rows(Table::Problems, "severity byte_offset byte_length").contains(&format!("error|{start}|{}", ends[lost] - start)));
    }

    #[test]
    fn garbage_between_records_costs_none(garbage in vec(vec(any::<u8>(), 0..40), 8), range in 1u64..900) {
        let dump = dump_of(&vec![vec![7; 30]; 8]);
        let (file, ends) = (file_with(&dump, TRACES), record_ends(&file_with(&dump, TRACES)));
        edit(&file, |bytes| ends.iter().zip(garbage).rev().for_each(|(end, garbage)| _ = bytes.splice(*end as usize..*end as usize, garbage)));
        assert_eq!(Out::with(&dump, &options(|options| options.range_bytes = Some(range))).rows(Table::Traces, "op_name"), names(0..8));
    }
}

#[test]
fn a_huge_length_or_shape_is_damage_and_is_not_allocated() {
    let dump = scratch();
    let writer = writer(&dump, "run", 0);
    writer.write(2.0, trace("huge", FULL_TENSOR, tensor(1, &[1 << 40], Vec::new()))).unwrap();
    writer.write(3.0, trace("overflowing", FULL_TENSOR, tensor(1, &[1 << 62, 8], vec![0; 4]))).unwrap();
    drop(writer);
    let length = (1u64 << 50).to_le_bytes();
    edit(&file_with(&dump, TRACES), |bytes| {
        _ = bytes.splice(..0, length.into_iter().chain(masked_crc(&length).to_le_bytes()))
    });
    let out = Out::of(&dump);
    assert_eq!(out.rows(Table::Traces, "op_name element_count"), ["huge|-", "overflowing|-"]);
    assert_eq!(out.rows(Table::Problems, "kind"), ["bad_length", "bad_tensor", "bad_tensor"]);
}

#[test]
fn many_like_problems_are_summed() {
    let dump = dump_of(&[vec![1]]);
    edit(&file_with(&dump, TRACES), |bytes| (0..500).for_each(|_| write_record(bytes, &[0xff]).unwrap()));
    let rows = Out::with(&dump, &options(|options| options.range_bytes = Some(999)))
        .rows(Table::Problems, "byte_length message");
    assert_eq!(rows.len(), 101);
    assert!(rows[100].starts_with("6800|") && rows[100].ends_with("400 more like these."), "{}", rows[100]);
}

#[test]
fn a_lost_source_record_never_shifts_frames_to_another_file() {
    let want = Out::of(data("sample/bad")).rows(Table::StackFrames, "file_path");
    let ends = record_ends(&file_with(data("sample/bad"), "source_files"));
    for end in ends.iter().step_by(5) {
        let dump = copy_of("sample/bad");
        edit(&file_with(&dump, "source_files"), |bytes| bytes[*end as usize - 1] ^= 1);
        let got = Out::of(&dump).rows(Table::StackFrames, "file_path");
        let lost: std::collections::BTreeSet<_> = got.iter().zip(&want).filter(|(got, want)| got != want).collect();
        assert!(lost.len() == 1 && lost.iter().all(|(got, _)| *got == "-"), "{lost:?}");
    }
}
