//! The process of `neurochain signer`: its folder and its server, around the rules in [`crate::signer`].

mod home;
mod serve;

pub use self::home::{OpenHome, SignerHome, SignerSettings};
pub use self::serve::{SignerError, serve};
