//! The messages and gRPC services of package `neurochain.v1`.

mod size;

pub use size::decoded_list_bytes;

include!(concat!(env!("OUT_DIR"), "/neurochain.v1.rs"));

/// The .proto files in compiled form, for gRPC reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

#[cfg(feature = "grpc")]
mod channel;

#[cfg(feature = "grpc")]
pub use channel::{Channel, EndpointError, check_url, connect, describe};
