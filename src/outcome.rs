//! How a command ends: its exit status, and the one line that reports an error.

use std::process::ExitCode;

use crate::output;

/// The end of a command that has printed its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done = 0,
    /// The printed result is itself the bad news, as when an audit does not add up.
    Failed = 1,
    Refunded = 3,
}

/// An error in how the command was called, which clap cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

const WRONG_USAGE: u8 = 2;

pub fn exit_code(result: anyhow::Result<Outcome>) -> ExitCode {
    ExitCode::from(match result {
        Ok(outcome) => outcome as u8,
        Err(error) => {
            output::note(format_args!("error: {}", one_line(&error)));
            if error.is::<Usage>() { WRONG_USAGE } else { Outcome::Failed as u8 }
        }
    })
}

/// Joins an error's causes, each once. An error can quote a file or a node, so it may not steer the terminal.
fn one_line(error: &anyhow::Error) -> String {
    let mut line = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line.replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    #[test]
    fn an_error_is_one_plain_line_with_each_cause_once() {
        let error = anyhow!("disk\nfull\u{1b}[2J").context("a.log: disk\nfull\u{1b}[2J").context("cannot start");
        assert_eq!(super::one_line(&error), "cannot start: a.log: disk full [2J");
    }
}
