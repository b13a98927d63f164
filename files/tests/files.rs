//! Key, genesis and network files, as programs write them and as people save them again.

use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use neurochain_files::{NetworkFile, read_bytes, read_genesis, read_key, write_genesis, write_key};
use neurochain_testkit::fixture::{self, Fixture};
use tempfile::TempDir;

const NETWORK: &str = r#"genesis = "genesis.json"

[[shards]]
id = 1
grpc = ["http://127.0.0.1:4202"]

[[shards]]
id = 0
grpc = ["http://127.0.0.1:4102"]
peers = ["127.0.0.1:4100"]
"#;

/// A folder with a key, a genesis and a network file, and their paths.
fn folder() -> (TempDir, [PathBuf; 3]) {
    let folder = TempDir::new().unwrap();
    let paths = ["alice.key", "genesis.json", "network.toml"].map(|name| folder.path().join(name));
    write_key(&paths[0], &fixture::key("alice")).unwrap();
    write_genesis(&paths[1], &Fixture::new(2, 1).genesis).unwrap();
    fs::write(&paths[2], NETWORK).unwrap();
    (folder, paths)
}

fn edit(path: &Path, change: impl FnOnce(&str) -> String) {
    fs::write(path, change(&fs::read_to_string(path).unwrap())).unwrap();
}

#[test]
fn files_read_the_same_however_an_editor_saved_them() {
    let saves: [fn(&str) -> String; 5] = [
        str::to_owned,
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| text.trim_end().into(),
        |text| format!("\n\n{}", text.replace('\n', " \t\n\n")),
        |text| text.replace("  ", "\t"),
    ];
    for save in saves {
        let (_folder, paths) = folder();
        paths.iter().for_each(|path| edit(path, save));
        assert_eq!(read_key(&paths[0]).unwrap().seed(), fixture::key("alice").seed());
        let network = NetworkFile::read(&paths[2]).unwrap();
        assert_eq!(network.genesis.hash(), Fixture::new(2, 1).genesis.hash());
        assert_eq!(network.genesis_path, paths[1]);
        assert_eq!(network.shards[0].grpc, ["http://127.0.0.1:4102"]);
        assert_eq!(network.shards[1].peers, [""; 0]);
    }
}

#[test]
fn a_written_network_file_reads_back() {
    let (folder, [_, _, path]) = folder();
    let (shards, copy) = (NetworkFile::read(&path).unwrap().shards, folder.path().join("copy.toml"));
    NetworkFile::write(&copy, Path::new("genesis.json"), shards.clone()).unwrap();
    assert_eq!(NetworkFile::read(&copy).unwrap().shards, shards);
}

#[test]
fn a_key_is_private_and_never_overwritten() {
    let (_folder, [path, ..]) = folder();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(write_key(&path, &fixture::key("bob")).unwrap_err().problem.contains("never overwritten"));
    assert_eq!(read_key(&path).unwrap().address(), fixture::key("alice").address());
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    assert!(read_key(&path).unwrap_err().problem.contains("chmod 600"));
}

#[test]
fn a_faulty_file_is_named_with_its_fault() {
    let seed = hex::encode(fixture::key("alice").seed());
    for (file, from, to, cause) in [
        (0, &seed[..8], "00000000", "its seed does not give its address"),
        (0, &seed[..8], "", "not 64 hex digits"),
        (0, "\"format\": 1", "\"format\": 2", "format 2, and this release reads format 1"),
        (1, "\"jail_blocks\"", "\"jail_block\"", "unknown field `jail_block`"),
        (1, "\"shards\": 2", "\"shards\": 2, \"shards\": 3", "duplicate field `shards`"),
        (1, "\"shards\": 2", "\"shards\": 0", "1 to 64 shards"),
        (1, "\"reward_pool\": \"0\"", "\"reward_pool\": \"1.5\"", "not a whole number of uNRO at line"),
        (1, "\"reward_pool\": \"0\"", "\"reward_pool\": 15", "expected a string at line"),
        (1, "\"nro1", "\"nro1q", "this one has 63 at line"),
        (2, "id = 1", "id = 2", "lists shard 2, but the genesis has shards 0 to 1"),
        (2, "id = 1", "id = 0", "lists shard 0 twice"),
        (2, "\"http://127.0.0.1:4202\"", "", "no gRPC endpoint for shard 1"),
        (2, "http://127.0.0.1:4202", "127.0.0.1:4202", "does not start with http://"),
        (2, "peers", "http", "the HTTP endpoint \"127.0.0.1:4100\" does not start with http://"),
        (2, "peers", "peer", "line 10 (`peer = [\"127.0.0.1:4100\"]`): unknown field `peer`"),
    ] {
        let (_folder, paths) = folder();
        let path = &paths[file];
        edit(path, |text| text.replacen(from, to, 1));
        let error = match file {
            0 => read_key(path).unwrap_err(),
            1 => read_genesis(path).unwrap_err(),
            _ => NetworkFile::read(path).unwrap_err(),
        };
        assert!(error.path == *path && error.problem.contains(cause), "{error}");
        assert!(!error.problem.contains(&seed[8..]));
    }
}

#[test]
fn a_missing_genesis_is_named() {
    let (_folder, [_, genesis, network]) = folder();
    fs::remove_file(&genesis).unwrap();
    assert_eq!(NetworkFile::read(&network).unwrap_err().path, genesis);
}

#[test]
fn a_file_or_a_pipe_is_read_up_to_its_limit_and_no_further() {
    const LIMIT: u64 = 1 << 20;
    let (_folder, [path, ..]) = folder();
    for (length, fits) in [(LIMIT, true), (LIMIT + 1, false)] {
        fs::write(&path, vec![b' '; length as usize]).unwrap();
        assert_eq!(read_bytes(&path, LIMIT).is_ok(), fits);
    }
    let through_a_pipe = |length| {
        let (reader, mut writer) = io::pipe().unwrap();
        thread::spawn(move || io::copy(&mut io::repeat(b' ').take(length), &mut writer));
        read_bytes(format!("/dev/fd/{}", reader.as_raw_fd()).as_ref(), LIMIT)
    };
    assert_eq!(through_a_pipe(LIMIT).unwrap().len() as u64, LIMIT);
    assert!(through_a_pipe(u64::MAX).unwrap_err().problem.contains("larger than 1 MiB"));
}

#[test]
fn text_in_another_encoding_is_refused_with_its_line() {
    let (_folder, [.., path]) = folder();
    fs::write(&path, b"genesis = 'genesis.json'\n# Z\xfcrich\n").unwrap();
    assert_eq!(NetworkFile::read(&path).unwrap_err().problem, "line 2 is not UTF-8 text: save the file as UTF-8");
}
