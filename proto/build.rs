//! Generates the Rust code from the .proto files, with no `protoc` installed.

use protox::prost_reflect::{Kind, MessageDescriptor};

const FILES: [&str; 5] = [
    "neurochain/v1/transaction.proto",
    "neurochain/v1/shard.proto",
    "neurochain/v1/relay.proto",
    "neurochain/v1/restart.proto",
    "neurochain/v1/records.proto",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=neurochain");
    let grpc = std::env::var_os("CARGO_FEATURE_GRPC").is_some();
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_source_info(true).include_imports(true).open_files(FILES)?;
    let out = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    let mut requests = String::new();
    for service in compiler.descriptor_pool().services() {
        for method in service.methods() {
            requests += &format!("(\"/{}/{}\", &[{}]),", service.full_name(), method.name(), lists(&method.input()));
        }
    }
    std::fs::write(out.join("request_lists.rs"), format!("&[{requests}]"))?;
    tonic_prost_build::configure().build_client(grpc).build_server(grpc).compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}

/// A `Field` of src/size.rs for each field that is a list or leads to one.
fn lists(message: &MessageDescriptor) -> String {
    let fields = message.fields().filter_map(|field| {
        let (item, inner) = match field.kind() {
            Kind::Message(item) => (format!("crate::{}", item.name()), lists(&item)),
            _ => ("String".into(), String::new()),
        };
        let item_bytes = if field.is_list() { format!("size_of::<{item}>()") } else { "0".into() };
        let code = format!("Field {{ number: {}, item_bytes: {item_bytes}, inner: &[{inner}] }},", field.number());
        (field.is_list() || !inner.is_empty()).then_some(code)
    });
    fields.collect()
}
