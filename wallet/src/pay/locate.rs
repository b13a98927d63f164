//! Finding an account's journal, whatever has become of its key file's name.
//!
//! A journal stays where it was made, beside the key: that is what people back up and mount, and it goes when a
//! devnet is deleted. A link in the user's state folder leads back to it.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use neurochain_files::FileError;
use neurochain_shared::{Address, Genesis, Hash};

use super::Journal;
use super::disk::{self, At};
use super::journal::{folder_name, is_used};

const EXTENSION: &str = "journal";

pub struct JournalPlaces<'a> {
    pub key: &'a Path,
    /// A root that the user named. No other is then looked at.
    pub named: Option<&'a Path>,
    /// The folder for links to the journals in use.
    pub links: Option<&'a Path>,
    pub network_file: &'a Path,
}

impl JournalPlaces<'_> {
    /// The first that the account has paid from: `KEY.journal`, the one that it used last, or another beside the
    /// key. If there is none, a new `KEY.journal`.
    pub fn open(&self, genesis: &Genesis, sender: Address) -> Result<Journal, FileError> {
        let name = folder_name(genesis, sender);
        // Copies of a devnet's folder share a genesis, but are different chains.
        let network = self.network_file.canonicalize().at(self.network_file)?.with_file_name("");
        let link_name = format!("{name}-{:.16}", Hash::of(network.as_os_str().as_bytes()));
        let link = self.links.map(|links| links.join(link_name));
        let journal = match self.named {
            Some(root) => Journal::open(root, genesis, sender)?,
            None => {
                let key = self.key.canonicalize().at(self.key)?;
                let own = key.with_added_extension(EXTENSION);
                let mut used = Vec::new();
                let last = link.iter().filter_map(|link| fs::read_link(link).ok());
                for root in [own.clone()].into_iter().chain(last).chain(roots_beside(&key, &name)) {
                    let root = root.canonicalize().ok().filter(|root| !used.contains(root));
                    used.extend(root.filter(|root| is_used(&root.join(&name))));
                }
                let mut journal = Journal::open(used.first().unwrap_or(&own), genesis, sender)?;
                journal.others = used.iter().skip(1).map(|root| root.join(&name)).collect();
                journal
            }
        };
        // A look at an empty journal must not hide the one in use.
        let is_better = |link: &&PathBuf| is_used(&journal.dir) || !is_used(&link.join(&name));
        if let (Some(link), Some(root)) = (link.as_ref().filter(is_better), journal.dir.parent()) {
            // A service may have no home folder. It then does without, as a key that came from another machine does.
            let _ = point(link, root);
        }
        Ok(journal)
    }
}

/// The last changed first. Another user's could claim payments that were never made.
fn roots_beside(key: &Path, name: &str) -> Vec<PathBuf> {
    let owner = |path: &Path| path.symlink_metadata().map(|file| file.uid()).ok();
    let mut roots = key.parent().and_then(|folder| disk::list(folder).ok()).unwrap_or_default();
    roots.retain(|root| root.extension().is_some_and(|extension| extension == EXTENSION) && owner(root) == owner(key));
    roots.sort_by_cached_key(|root| std::cmp::Reverse(root.join(name).metadata().and_then(|dir| dir.modified()).ok()));
    roots
}

fn point(link: &Path, root: &Path) -> io::Result<()> {
    if fs::read_link(link).is_ok_and(|target| target == root) {
        return Ok(());
    }
    let links = link.parent().unwrap_or(link);
    DirBuilder::new().recursive(true).mode(0o700).create(links)?;
    Ok(tempfile::Builder::new().make_in(links, |path| symlink(root, path))?.persist(link)?)
}
