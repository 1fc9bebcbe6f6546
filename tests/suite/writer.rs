//! `DumpWriter` behaves like TensorFlow's writer.

use proptest::prelude::*;
use tfdbg2parquet::Table;

use crate::support::*;

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_circular_buffer_keeps_the_newest_records_of_each_flush(size in -1i64..6, counts in [0usize..9, 0usize..9]) {
        let dump = scratch();
        let (writer, mut want) = (writer(&dump, "run", size), Vec::new());
        for (island, count) in counts.into_iter().enumerate() {
            let names: Vec<String> = (0..count).map(|at| format!("{island}.{at}")).collect();
            names.iter().for_each(|name| writer.write(2.0, trace(name, 1, bytes_tensor(Vec::new()))).unwrap());
            writer.flush_non_execution_files().unwrap();
            assert_eq!(Out::of(&dump).rows(Table::Traces, "op_name"), want, "nothing is written before the flush");
            writer.flush_execution_files().unwrap();
            want.extend_from_slice(&names[if size > 0 { count.saturating_sub(size as usize) } else { 0 }..]);
        }
        assert_eq!(Out::of(&dump).rows(Table::Traces, "op_name"), want);
    }

    #[test]
    fn threads_lose_nothing_and_keep_their_own_order(threads in 2usize..6, count in 1usize..60) {
        let dump = scratch();
        let writer = writer(&dump, "run", 0);
        let work = |thread: usize| (0..count).for_each(|at| {
            assert!((1..=2).contains(&writer.device_id(["cpu", "gpu"][at % 2]).unwrap()));
            writer.write(2.0, trace(&format!("{thread}.{at}"), 1, bytes_tensor(Vec::new()))).unwrap();
        });
        std::thread::scope(|scope| (0..threads).for_each(|thread| _ = scope.spawn(move || work(thread))));
        drop(writer);
        let out = Out::of(&dump);
        assert_eq!(out.rows(Table::Devices, "device_id device_name"), ["1|cpu", "2|gpu"][..count.min(2)]);
        let names = out.rows(Table::Traces, "op_name");
        for thread in 0..threads {
            let own = names.iter().filter_map(|name| name.strip_prefix(&format!("{thread}."))?.parse::<usize>().ok());
            assert!(own.eq(0..count));
        }
    }
}

#[test]
fn a_full_default_buffer_is_reported() {
    let dump = scratch();
    let writer = writer(&dump, "run", 1000);
    (0..1500).for_each(|_| writer.write(2.0, trace("op", 1, bytes_tensor(Vec::new()))).unwrap());
    drop(writer);
    assert_eq!(Out::of(&dump).rows(Table::Problems, "kind"), ["circular_buffer"]);
}
