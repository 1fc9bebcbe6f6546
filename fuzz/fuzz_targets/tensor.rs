//! No `TensorProto` makes decoding panic, or allocate more than its own size allows.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some((mode, message)) = bytes.split_first() {
        let mode = [1, 2, 3, 4, 5, 7, 7, 7, 8, 1000, 1001][usize::from(*mode) % 11];
        let count = tfdbg2parquet::testing::describe_tensor(mode, message);
        assert!(mode != 7 || count.is_none_or(|count| count >= 0));
    }
});
