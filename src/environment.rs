//! An empty variable counts as unset.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;

/// clap and the TLS library take an empty variable for a value, and safe Rust cannot remove one from its own
/// process. So if there is any, the process starts over without it.
pub fn unset_empty_variables() -> anyhow::Result<()> {
    let is_read = |name: &str| name.starts_with("NEUROCHAIN_") || name == "SSL_CERT_FILE";
    let is_empty = |name: &String| env::var_os(name).is_some_and(|value| value.is_empty());
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let empty: Vec<_> = names.filter(|name| is_read(name) && is_empty(name)).collect();
    if empty.is_empty() {
        return Ok(());
    }
    let start_over = |program| {
        let (mut command, mut arguments) = (Command::new(program), env::args_os());
        command.arg0(arguments.next().unwrap_or_default()).args(arguments);
        Err(empty.iter().fold(&mut command, Command::env_remove).exec())
    };
    env::current_exe().and_then(start_over).with_context(|| format!("cannot unset the empty {}", empty.join(", ")))
}
