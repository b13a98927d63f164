//! Homes as operators write them, and the mistakes they make.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use neurochain_files::{write_genesis, write_key};
use neurochain_shared::{Amount, GenesisSpec, GenesisValidator, Parameters};
use tempfile::TempDir;

use super::*;

fn home(shards: u32, config: &str) -> TempDir {
    let home = TempDir::new().unwrap();
    let validators = (0..shards).map(|shard| {
        let key = SecretKey::generate_where(|address| address.validator().shard(shards) == shard);
        let (address, consensus_key) = (key.address().validator(), key.public_key().clone());
        GenesisValidator { address, stake: Amount::from_nro(10_000), consensus_key }
    });
    let spec = GenesisSpec {
        protocol: None,
        name: "test".into(),
        shards,
        parameters: Parameters::default(),
        reward_pool: Amount::ZERO,
        validators: validators.collect(),
        accounts: Vec::new(),
    };
    write_genesis(&home.path().join("genesis.json"), &Genesis::new(spec).unwrap()).unwrap();
    fs::create_dir(home.path().join(KEYS_DIR)).unwrap();
    write_key(&home.path().join("keys/consensus.key"), &SecretKey::generate()).unwrap();
    fs::write(home.path().join(CONFIG_FILE), config).unwrap();
    home
}

fn load(home: &TempDir, variables: &[(&str, &str)]) -> Result<Config, String> {
    let loaded = Config::load(home.path(), Settings::default(), &variables.iter().copied().collect());
    let folder = format!("{}/", home.path().display());
    loaded.map(|(config, _)| config).map_err(|error| error.to_string().replace(&folder, ""))
}

#[test]
fn an_empty_file_gives_the_defaults_with_the_apis_on_loopback() {
    let config = load(&home(1, ""), &[]).unwrap();
    assert_eq!((config.shard, config.observer, config.halt_height), (0, false, None));
    assert_eq!((config.block_wait.as_millis(), config.empty_block_wait.as_millis()), (200, 2_000));
    assert_eq!((config.min_validators, config.sync_history_blocks), (7, 10_000));
    assert_eq!((config.api_rate_limit, config.handshake_rate_limit), (5_000, 100));
    assert!(config.cors_origins.is_empty());
    let listeners = [config.quic_listen, config.grpc_listen, config.http_listen].map(|address| address.to_string());
    assert_eq!(listeners, ["0.0.0.0:26700", "127.0.0.1:26701", "127.0.0.1:26702"]);
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let home = home(1, "block_ms = 1\nempty_block_ms = 1\nmin_validators = 1");
    let flags = Settings { block_ms: Some(3), ..Settings::default() };
    let variables =
        [("NEUROCHAIN_BLOCK_MS", "2"), ("NEUROCHAIN_EMPTY_BLOCK_MS", "2"), ("NEUROCHAIN_MIN_VALIDATORS", "")];
    let (config, in_force) = Config::load(home.path(), flags, &variables.into_iter().collect()).unwrap();
    assert_eq!((config.block_wait.as_millis(), config.empty_block_wait.as_millis(), config.min_validators), (3, 2, 1));
    let origin = |name| in_force.iter().find(|setting| setting.name == name).unwrap().origin.to_string();
    assert_eq!(origin("block_ms"), "--block-ms");
    assert_eq!(origin("empty_block_ms"), "NEUROCHAIN_EMPTY_BLOCK_MS");
    assert!(origin("min_validators").ends_with("config.toml: line 3"));
    assert_eq!(origin("sync_history_blocks"), "default");
}

#[test]
fn a_rate_limit_can_be_raised_or_turned_off() {
    let config = load(&home(1, "api_rate_limit = 0"), &[("NEUROCHAIN_HANDSHAKE_RATE_LIMIT", "900")]).unwrap();
    assert_eq!((config.api_rate_limit, config.handshake_rate_limit), (0, 900));
}

#[test]
fn a_sharded_genesis_needs_a_shard_id_that_it_has() {
    let home = home(2, "");
    assert!(load(&home, &[]).unwrap_err().contains("2 shards and this node has no shard id"));
    assert_eq!(load(&home, &[("NEUROCHAIN_SHARD_ID", "1")]).unwrap().shard, 1);
    assert_eq!(
        load(&home, &[("NEUROCHAIN_SHARD_ID", "2")]).unwrap_err(),
        "NEUROCHAIN_SHARD_ID: shard_id is 2, but the genesis has shards 0 to 1"
    );
}

#[test]
fn a_chain_rule_set_against_the_genesis_is_refused_with_both_values() {
    let home = home(1, "");
    for (variable, genesis) in ChainRules::VARIABLES.into_iter().zip(["1", "10000", "10"]) {
        load(&home, &[(variable, genesis)]).unwrap();
        let error = load(&home, &[(variable, "3")]).unwrap_err();
        assert!(error.starts_with(&format!("{variable} is 3,")) && error.contains(&format!("= {genesis}:")), "{error}");
    }
}

#[test]
fn an_unknown_key_or_impossible_value_fails_by_name_and_line() {
    let home = home(1, "");
    for (mistake, cause) in [
        ("blok_ms = 5", "unknown field"),
        ("block_ms = -5", "-5"),
        ("block_ms = \"fast\"", "invalid type"),
        ("shard_id = 1", "shards 0 to 0"),
        ("sync_history_blocks = 0", "at least 1"),
        ("halt_height = 0", "at least 1"),
        ("http_listen = \"26702\"", "socket address"),
        ("grpc_listen = \"127.0.0.1:26702\"", "both on 127.0.0.1:26702"),
        ("peers = [\"a.example.org:1\", \"b.example.org\"]", "\"b.example.org\""),
        ("cors_origins = [\"example.org\"]", "an origin like"),
        ("sentries = [\"a.example.org\"]", "\"a.example.org\""),
        (r#"sentries = ["a:1", "a:2", "a:3", "a:4", "a:5", "a:6", "a:7", "a:8", "a:9"]"#, "at most 8"),
        ("quic_advertise = \"quic://a.example.org:1\"", "host:port"),
    ] {
        fs::write(home.path().join(CONFIG_FILE), format!("\u{feff}# A comment\r\n\r\n{mistake}\r\n")).unwrap();
        let (error, name) = (load(&home, &[]).unwrap_err(), mistake.split(' ').next().unwrap());
        assert!(error.starts_with("config.toml: line 3") && error.contains(name) && error.contains(cause), "{error}");
    }
}

#[test]
fn a_check_names_another_shard_once_and_a_url() {
    let home = home(3, "");
    let table = |shard: u32, grpc: &str| format!("[[check]]\r\nshard = {shard}\r\ngrpc = \"{grpc}\"\r\n");
    let load = |tables: &str| {
        fs::write(home.path().join(CONFIG_FILE), format!("\u{feff}shard_id = 0\r\n{tables}")).unwrap();
        load(&home, &[])
    };
    let good = table(1, "http://127.0.0.1:1");
    assert_eq!(load(&(good.clone() + &table(2, "https://a.example.org/2"))).unwrap().checks.len(), 2);
    for (mistake, cause) in [
        (table(0, "http://127.0.0.1:1"), "this node's own"),
        (table(3, "http://127.0.0.1:1"), "shards 0 to 2"),
        (good.repeat(2), "shard 1 twice"),
        (table(1, "127.0.0.1:1"), "does not start with http://"),
        (table(1, "http://127.0.0.1:99999"), "its port"),
        (table(1, "http://"), "needs a grpc URL"),
        (good.replace("grpc", "url"), "unknown field `url`"),
        (good.replace("shard = 1", ""), "missing field `shard`"),
        (good.replace("[[check]]", "[check]"), "expected a sequence"),
        (good.clone() + "block_ms = 5", "unknown field `block_ms`"),
    ] {
        let error = load(&mistake).unwrap_err();
        assert!(error.starts_with("config.toml: line ") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_variable_that_is_no_number_fails_by_name() {
    let error = load(&home(1, ""), &[("NEUROCHAIN_BLOCK_MS", "2s")]).unwrap_err();
    assert!(error.starts_with("NEUROCHAIN_BLOCK_MS=\"2s\" is not a whole number"), "{error}");
}

#[test]
fn every_key_is_loaded_and_one_that_others_can_read_is_refused() {
    let home = home(1, "");
    let (first, second) = (home.path().join("keys/consensus.key"), home.path().join("keys/next.key"));
    write_key(&second, &SecretKey::generate()).unwrap();
    fs::write(home.path().join("keys/notes.txt"), "no key").unwrap();
    assert_eq!(load(&home, &[]).unwrap().keys.len(), 2);

    fs::set_permissions(&second, fs::Permissions::from_mode(0o644)).unwrap();
    assert!(load(&home, &[]).unwrap_err().starts_with("keys/next.key: others can read"));

    [first, second].iter().try_for_each(fs::remove_file).unwrap();
    assert!(load(&home, &[]).unwrap_err().contains("no *.key file"));
}

#[test]
fn tls_files_are_checked_at_once() {
    let home = home(1, "[tls]\ncertificate = \"genesis.json\"\nkey = \"keys/consensus.key\"");
    assert_eq!(load(&home, &[]).unwrap_err(), "genesis.json: it holds no PEM certificate");
}

#[test]
fn a_space_that_only_looks_like_one_is_named() {
    for config in ["block_ms =\u{a0}5", "\u{a0}block_ms = 5"] {
        let error = load(&home(1, config), &[]).unwrap_err();
        assert!(error.starts_with("config.toml: line 1") && error.ends_with("U+00A0 with a plain space"), "{error}");
    }
}
