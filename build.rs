//! Compiles `proto/` with protox, so that building needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = ["debug_event.proto", "event_listener.proto", "graph.proto", "hlo.proto"];
    let mut config = prost_build::Config::new();
    // Ordered maps make an import the same on every run.
    config.btree_map(["."]);
    #[cfg(feature = "listen")]
    config.service_generator(tonic_prost_build::configure().build_client(false).service_generator());
    Ok(config.compile_fds(protox::compile(files, ["proto"])?)?)
}
