//! Asking the user: passphrases and confirmations.

use std::env::VarError;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::ensure;
use neurochain_shared::SecretKey;
use neurochain_wallet::keys::KeyFile;
use zeroize::Zeroizing;

use crate::outcome::Usage;

const PASSPHRASE: &str = "NEUROCHAIN_PASSPHRASE";

/// Reads a key file, and asks for its passphrase if it has one.
pub fn unlock(path: &Path) -> anyhow::Result<SecretKey> {
    KeyFile::read(path)?.unlock(|| match from_environment()? {
        Some(passphrase) => Ok(passphrase),
        None => hidden(&format!("Passphrase of {}: ", path.display()), &format!("set {PASSPHRASE}")),
    })
}

pub fn new_passphrase() -> anyhow::Result<Zeroizing<String>> {
    if let Some(passphrase) = from_environment()? {
        return Ok(passphrase);
    }
    let otherwise = format!("set {PASSPHRASE}, or pass --no-passphrase");
    let passphrase = hidden("Passphrase for the new key: ", &otherwise)?;
    ensure!(!passphrase.is_empty(), "the passphrase is empty: for a key without one, pass --no-passphrase");
    ensure!(passphrase == hidden("The same again: ", &otherwise)?, "the two passphrases differ");
    Ok(passphrase)
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal()
}

/// Fails unless the user answers yes.
pub fn confirm(question: &str) -> anyhow::Result<()> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "cancelled: nothing new was signed");
    Ok(())
}

pub fn hidden(question: &str, otherwise: &str) -> anyhow::Result<Zeroizing<String>> {
    let no_terminal = |_| Usage(format!("a passphrase is needed, and there is no terminal to ask on: {otherwise}"));
    Ok(Zeroizing::new(rpassword::prompt_password(question).map_err(no_terminal)?))
}

fn from_environment() -> Result<Option<Zeroizing<String>>, Usage> {
    match std::env::var(PASSPHRASE) {
        Err(VarError::NotUnicode(_)) => Err(Usage(format!("{PASSPHRASE} is not UTF-8"))),
        passphrase => Ok(passphrase.ok().filter(|passphrase| !passphrase.is_empty()).map(Zeroizing::new)),
    }
}
