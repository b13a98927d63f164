//! What the node takes of its host: open files, memory and disk.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

/// Each may be a link to another disk.
const DATA_FOLDERS: [&str; 7] = ["blocks", "catalog", "certificates", "journal", "receipts", "snapshots", "state"];

/// Whatever the system does not tell is left out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage {
    pub open_files: Option<u64>,
    pub open_files_limit: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub folders: Vec<Folder>,
}

#[derive(Clone, Debug)]
pub(crate) struct Folder {
    pub name: &'static str,
    pub bytes: u64,
    pub disk: DiskSpace,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct DiskSpace {
    /// For a user who is not root.
    pub free_bytes: u64,
    pub size_bytes: u64,
}

impl DiskSpace {
    pub fn of(path: &Path) -> Option<Self> {
        let disk = rustix::fs::statvfs(path).ok()?;
        let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
        Some(Self { free_bytes: bytes(disk.f_bavail), size_bytes: bytes(disk.f_blocks) })
    }
}

impl Usage {
    /// Looks at every file in `data_dir`.
    pub fn measure(data_dir: &Path) -> Self {
        let folder = |name| {
            let path = data_dir.join(name);
            Some(Folder { name, disk: DiskSpace::of(&path)?, bytes: bytes_in(&path) })
        };
        Self {
            open_files: fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as u64),
            open_files_limit: getrlimit(Resource::Nofile).current,
            memory_bytes: resident_bytes(),
            folders: DATA_FOLDERS.into_iter().filter_map(folder).collect(),
        }
    }
}

/// Files come and go meanwhile. Links inside the folder are not followed.
fn bytes_in(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some(if metadata.is_dir() { bytes_in(&entry.path()) } else { metadata.len() })
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(size).sum()
}

fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    Some(kib.trim().parse::<u64>().ok()? << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_linked_folder_is_measured_where_it_lies_and_a_missing_one_is_left_out() {
        let [data, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        fs::create_dir(elsewhere.path().join("blobs")).unwrap();
        fs::write(elsewhere.path().join("blobs/1"), [0; 300]).unwrap();
        fs::write(elsewhere.path().join("db"), [0; 20]).unwrap();
        std::os::unix::fs::symlink(elsewhere.path(), data.path().join("state")).unwrap();

        let usage = Usage::measure(data.path());
        let [Folder { name: "state", bytes: 320, disk }] = usage.folders[..] else { panic!("{usage:?}") };
        assert!(disk.free_bytes < disk.size_bytes);
        assert!(usage.open_files > Some(2) && usage.memory_bytes > Some(1 << 20), "{usage:?}");
    }
}
