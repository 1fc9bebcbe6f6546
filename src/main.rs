//! The `tfdbg2parquet` command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
fn main() {
    let a: Vec<String> = std::env::args().collect();
    let s = tfdbg2parquet::convert([&a[1]], &a[2], &Default::default()).unwrap();
    println!("{}", serde_json::to_string(&s).unwrap());
}
