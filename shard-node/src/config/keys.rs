//! Reading a home's `keys/`.

use std::path::{Path, PathBuf};

use neurochain_files::{FileError, read_key};
use neurochain_shared::SecretKey;

use super::{NODE_KEY_FILE, RemoteSigner, SignerEndpoint};

/// Every `*.key` of a folder, by name.
pub fn key_paths(dir: &Path) -> Result<Vec<PathBuf>, FileError> {
    let listing = dir.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listing.map_err(|cause| FileError::new(dir, cause))?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "key"));
    paths.sort();
    Ok(paths)
}

pub(super) fn read_keys(dir: &Path) -> Result<Vec<SecretKey>, FileError> {
    let paths = key_paths(dir)?;
    if paths.is_empty() {
        return Err(FileError::new(dir, "it holds no *.key file, and every node needs a key to meet its peers"));
    }
    paths.iter().map(|path| read_key(path)).collect()
}

/// A consensus key that stayed behind could be stolen, or sign beside the signer.
pub(super) fn with_node_key(signer: SignerEndpoint, dir: &Path) -> Result<RemoteSigner, FileError> {
    let path = dir.join(NODE_KEY_FILE);
    if !path.exists() {
        return Err(FileError::new(&path, "a node with a signer needs this key: `neurochain init --signer` makes it"));
    }
    if let Some(other) = key_paths(dir)?.iter().find(|other| **other != path) {
        let problem = format!("a node with a signer holds only {NODE_KEY_FILE}: take this key off its host");
        return Err(FileError::new(other, problem));
    }
    Ok(RemoteSigner { address: signer.address, key: signer.key, node_key: read_key(&path)? })
}
