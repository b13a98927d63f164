//! Restart files, alone and in a network file.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use neurochain_files::{NetworkFile, limits, read_restart, write_genesis, write_restart};
use neurochain_ledger::Survivor;
use neurochain_shared::limits::{Limits, MAX_SET_CHANGE_BYTES, MAX_SHARDS};
use neurochain_shared::{Member, Restart};
use neurochain_testkit::fixture::{Chain, Fixture};
use serde_json::{Value, json};
use tempfile::TempDir;

const NETWORK: &str = "# Ours\r\ngenesis = 'genesis.json'\r\nshards = [{ id = 0, grpc = ['http://127.0.0.1:1'] }]\r\n";

/// Hands shard 0 to its first validator after this many more blocks.
fn restart_after(chain: &mut Chain, blocks: u64) -> Restart {
    chain.advance(blocks);
    let Member { address, key, .. } = chain.state().set().members()[0].clone();
    let restart = chain.state().restart(None, &[Survivor { address, key }]).unwrap();
    chain.adopt(&restart);
    restart
}

#[test]
fn a_restart_file_is_refused_unless_its_readable_fields_are_those_of_its_bytes() {
    let (folder, restart) = (TempDir::new().unwrap(), restart_after(&mut Fixture::new(2, 2).chain(0), 1));
    let path = folder.path().join("restart.json");
    write_restart(&path, &restart).unwrap();
    assert!(write_restart(&path, &restart).is_err());
    let text = fs::read_to_string(&path).unwrap();
    fs::write(&path, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    assert_eq!(read_restart(&path).unwrap(), restart);

    let file: Value = serde_json::from_str(&text).unwrap();
    let (bytes, unlike) = (file["bytes"].as_str().unwrap(), "readable fields are not what its bytes say");
    for (field, value, cause) in [
        ("/restart/hash", json!("0".repeat(64)), unlike),
        ("/restart/shard", json!(1), unlike),
        ("/restart/height", json!(3), unlike),
        ("/restart/precommitted_round", json!(0), unlike),
        ("/restart/validators/0/power", json!(1), unlike),
        ("/restart/validators", json!([]), unlike),
        ("/bytes", json!(bytes[..bytes.len() - 2]), "damaged or altered"),
        ("/format", json!(2), "it has format 2"),
    ] {
        let mut altered = file.clone();
        *altered.pointer_mut(field).unwrap() = value;
        fs::write(&path, altered.to_string()).unwrap();
        let problem = read_restart(&path).unwrap_err().problem;
        assert!(problem.contains(cause), "{field}: {problem}");
    }
    fs::File::create(&path).unwrap().set_len(limits::RESTART_BYTES + 1).unwrap();
    assert!(read_restart(&path).unwrap_err().problem.contains("larger than 128 MiB"));
}

#[test]
fn the_limit_holds_the_largest_restart() {
    let largest = Limits::for_shards(MAX_SHARDS).message_bytes + 2 * MAX_SET_CHANGE_BYTES;
    assert!(2 * largest as u64 <= limits::RESTART_BYTES);
}

#[test]
fn adding_restarts_keeps_a_network_files_text_its_mode_and_its_link() {
    for text in [NETWORK.into(), format!("{NETWORK}restarts = [ # none yet\r\n]\r\n")] {
        let (folder, fixture) = (TempDir::new().unwrap(), Fixture::new(1, 2));
        let [path, real] = ["network.toml", "real.toml"].map(|name| folder.path().join(name));
        write_genesis(&folder.path().join("genesis.json"), &fixture.genesis).unwrap();
        fs::write(&real, &text).unwrap();
        fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
        symlink(&real, &path).unwrap();

        let mut chain = fixture.chain(0);
        let restarts = [1, 2].map(|blocks| restart_after(&mut chain, blocks));
        for restart in &restarts {
            assert!(NetworkFile::add_restart(&path, restart).unwrap().is_some());
            assert_eq!(NetworkFile::add_restart(&path, restart).unwrap(), None);
        }
        for (other, cause) in [(&fixture, "another history"), (&Fixture::new(1, 3), "another network")] {
            let refused = NetworkFile::add_restart(&path, &restart_after(&mut other.chain(0), 2)).unwrap_err();
            assert!(refused.problem.contains(cause), "{refused}");
        }
        assert_eq!(NetworkFile::read(&path).unwrap().genesis.restarts_of(0), restarts.map(Into::into));
        assert!(path.is_symlink() && fs::read_to_string(&real).unwrap().contains(NETWORK));
        assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
}
