//! The messages and gRPC services of package `neurochain.v1`.

include!(concat!(env!("OUT_DIR"), "/neurochain.v1.rs"));
