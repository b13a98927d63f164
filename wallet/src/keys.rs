//! Key files, with or without a passphrase, and the 24 words from which a key is recovered.

use std::path::{Path, PathBuf};

use age::scrypt;
use bip39::Mnemonic;
use neurochain_files::{FileError, parse_versioned, read_key, read_secret, write_new};
use neurochain_shared::{Address, SecretKey};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::text::{FORMAT, json_file};

/// scrypt's cost as a power of two: 256 MiB. Fixed, since age would choose by how busy the machine is.
const WORK_FACTOR: u8 = if cfg!(test) { 10 } else { 18 };
const MAX_WORK_FACTOR: u8 = 20;
const PHRASE_WORDS: usize = 24;

#[derive(Serialize, Deserialize)]
struct Written {
    format: u32,
    address: Address,
    /// An armored age file that holds the seed. A plain key file has `seed` instead.
    encrypted_seed: Option<String>,
}

/// A key file that is read but not unlocked. Its address needs no passphrase.
pub struct KeyFile {
    path: PathBuf,
    written: Written,
}

impl KeyFile {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        Ok(Self { path: path.into(), written: parse_versioned(path, &read_secret(path)?)? })
    }

    pub fn address(&self) -> Address {
        self.written.address
    }

    /// Calls `passphrase` only if the file has one.
    pub fn unlock<E: From<FileError>>(
        &self,
        passphrase: impl FnOnce() -> Result<Zeroizing<String>, E>,
    ) -> Result<SecretKey, E> {
        let Some(encrypted) = &self.written.encrypted_seed else { return Ok(read_key(&self.path)?) };
        let mut identity = scrypt::Identity::new(passphrase()?.as_str().into());
        identity.set_max_work_factor(MAX_WORK_FACTOR);
        let seed = age::decrypt(&identity, encrypted.as_bytes()).map(Zeroizing::new).map_err(|cause| match cause {
            age::DecryptError::DecryptionFailed => FileError::new(&self.path, "the passphrase is wrong"),
            cause => FileError::new(&self.path, format!("the file is damaged: {cause}")),
        })?;
        let key = seed.as_slice().try_into().map(SecretKey::from_seed).ok();
        let damaged = || FileError::new(&self.path, "the file is damaged: its seed does not give its address").into();
        key.filter(|key| key.address() == self.address()).ok_or_else(damaged)
    }
}

/// Writes with mode 0600, and never over an existing file.
pub fn write_encrypted(path: &Path, key: &SecretKey, passphrase: &str) -> Result<(), FileError> {
    let mut recipient = scrypt::Recipient::new(passphrase.into());
    recipient.set_work_factor(WORK_FACTOR);
    let encrypted = age::encrypt_and_armor(&recipient, key.seed()).map_err(|cause| FileError::new(path, cause))?;
    let written = Written { format: FORMAT, address: key.address(), encrypted_seed: Some(encrypted) };
    write_new(path, &json_file(&written), 0o600)
}

/// The key's seed as BIP-39 entropy, in English.
pub fn phrase(key: &SecretKey) -> Zeroizing<String> {
    Zeroizing::new(Mnemonic::from_entropy(key.seed()).expect("32 bytes make 24 words").to_string())
}

/// No variant quotes a word: errors end up in logs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PhraseError {
    #[error("a recovery phrase has {PHRASE_WORDS} words, and this one has {0}")]
    Length(usize),
    #[error("word {0} of the phrase is not in the word list: check its spelling")]
    UnknownWord(usize),
    #[error("the phrase's checksum does not match: a word is wrong or out of place")]
    Checksum,
}

/// Takes the words in any case, on any number of lines, with numbers or punctuation between them.
pub fn recover(phrase: &str) -> Result<SecretKey, PhraseError> {
    let lower_case = Zeroizing::new(phrase.to_lowercase());
    let words: Vec<_> = lower_case.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect();
    if words.len() != PHRASE_WORDS {
        return Err(PhraseError::Length(words.len()));
    }
    let mnemonic = Mnemonic::parse_in_normalized(bip39::Language::English, &Zeroizing::new(words.join(" ")));
    let mnemonic = mnemonic.map_err(|cause| match cause {
        bip39::Error::UnknownWord(index) => PhraseError::UnknownWord(index + 1),
        _ => PhraseError::Checksum,
    })?;
    let entropy = Zeroizing::new(mnemonic.to_entropy());
    Ok(SecretKey::from_seed(entropy.as_slice().try_into().expect("24 words hold 32 bytes")))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn unlock(path: &Path, passphrase: &str) -> Result<SecretKey, FileError> {
        KeyFile::read(path)?.unlock(|| Ok(Zeroizing::new(passphrase.into())))
    }

    #[test]
    fn an_encrypted_key_is_private_opens_with_its_passphrase_and_is_never_overwritten() {
        let (dir, key) = (tempfile::tempdir().unwrap(), SecretKey::generate());
        let path = dir.path().join("a.key");
        write_encrypted(&path, &key, "sesame").unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(!std::fs::read_to_string(&path).unwrap().contains(&hex::encode(key.seed())));
        assert!(write_encrypted(&path, &SecretKey::generate(), "x").unwrap_err().problem.contains("never overwritten"));
        assert_eq!(unlock(&path, "barley").unwrap_err().problem, "the passphrase is wrong");
        assert_eq!(unlock(&path, "sesame").unwrap().seed(), key.seed());
    }

    #[test]
    fn a_key_file_whose_address_was_swapped_is_refused() {
        let (dir, key) = (tempfile::tempdir().unwrap(), SecretKey::generate());
        let path = dir.path().join("a.key");
        write_encrypted(&path, &key, "sesame").unwrap();
        let (ours, theirs) = (key.address().to_string(), SecretKey::generate().address().to_string());
        std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace(&ours, &theirs)).unwrap();
        assert!(unlock(&path, "sesame").unwrap_err().problem.contains("does not give its address"));
    }

    #[test]
    fn a_phrase_gives_its_key_however_it_is_typed() {
        let key = SecretKey::from_seed(&[0; 32]);
        let words = phrase(&key);
        assert_eq!(*words, "abandon ".repeat(23) + "art");
        let numbered: String = (1..).zip(words.split(' ')).map(|(n, word)| format!("{n}. {word}\r\n")).collect();
        for typed in [words.to_string(), words.to_uppercase(), words.replace(' ', ",  "), numbered] {
            assert_eq!(recover(&typed).unwrap().address(), key.address());
        }
    }

    #[test]
    fn a_wrong_phrase_is_refused_with_the_cause() {
        let refusal = |phrase: String| recover(&phrase).unwrap_err();
        assert_eq!(refusal("abandon ".repeat(11) + "about"), PhraseError::Length(12));
        assert_eq!(refusal("abandon ".repeat(23) + "arrt"), PhraseError::UnknownWord(24));
        assert_eq!(refusal("abandon ".repeat(24)), PhraseError::Checksum);
    }
}
