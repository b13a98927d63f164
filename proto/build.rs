//! Generates the Rust code from the .proto files, with no `protoc` installed.

const FILES: [&str; 3] = ["neurochain/v1/transaction.proto", "neurochain/v1/shard.proto", "neurochain/v1/relay.proto"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=neurochain");
    let grpc = std::env::var_os("CARGO_FEATURE_GRPC").is_some();
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_source_info(true).include_imports(true).open_files(FILES)?;
    let descriptors = std::path::Path::new(&std::env::var("OUT_DIR")?).join("descriptors.bin");
    std::fs::write(descriptors, compiler.encode_file_descriptor_set())?;
    tonic_prost_build::configure().build_client(grpc).build_server(grpc).compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
