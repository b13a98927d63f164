//! The wallets' journals, which go back with the chain. One that stayed would skip nonces, and call payments done
//! that no block holds.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use neurochain_files::FileError;

/// Each folder comes before what it holds.
#[derive(Default)]
pub(super) struct Journals(Vec<(PathBuf, Entry)>);

enum Entry {
    Folder,
    /// A journal reads the time of a command's last run from its files.
    File(Vec<u8>, SystemTime),
}

impl Journals {
    pub fn read(root: &Path) -> Result<Self, FileError> {
        let mut journals = Self::default();
        missing_is_fine(journals.add_folder(root)).map_err(|cause| FileError::new(root, cause))?;
        Ok(journals)
    }

    /// Follows no link.
    fn add_folder(&mut self, folder: &Path) -> io::Result<()> {
        let entries = fs::read_dir(folder)?;
        self.0.push((folder.into(), Entry::Folder));
        for entry in entries {
            let entry = entry?;
            // A wallet that still runs may have renamed it.
            missing_is_fine(entry.metadata().and_then(|metadata| self.add(entry.path(), &metadata)))?;
        }
        Ok(())
    }

    fn add(&mut self, path: PathBuf, metadata: &fs::Metadata) -> io::Result<()> {
        if metadata.is_dir() {
            self.add_folder(&path)?;
        } else if metadata.is_file() {
            let file = Entry::File(fs::read(&path)?, metadata.modified()?);
            self.0.push((path, file));
        }
        Ok(())
    }

    /// Replaces all that `root` holds.
    pub fn restore(&self, root: &Path) -> Result<(), FileError> {
        missing_is_fine(fs::remove_dir_all(root)).map_err(|cause| FileError::new(root, cause))?;
        for (path, entry) in &self.0 {
            let written = match entry {
                Entry::Folder => DirBuilder::new().recursive(true).mode(0o700).create(path),
                Entry::File(bytes, modified) => File::create(path)
                    .and_then(|mut file| file.write_all(bytes).and_then(|()| file.set_modified(*modified))),
            };
            written.map_err(|cause| FileError::new(path, cause))?;
        }
        Ok(())
    }
}

fn missing_is_fine(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}
