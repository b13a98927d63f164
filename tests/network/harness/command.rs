//! Running the built binary.

use std::fs::File;
use std::io::{PipeReader, Read};
use std::process::{ExitStatus, Stdio};

use neurochain_testkit::devnet::Program;
use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionbio};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

use super::{PATIENCE, wait_until};

pub fn program() -> Program {
    Program::new(env!("CARGO_BIN_EXE_neurochain"))
}

/// The binary, with none of the settings in this process's environment, and no state in the user's home.
pub fn neurochain(arguments: &[&str]) -> Command {
    let mut command = Command::from(program().command());
    command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    command.env("XDG_STATE_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/state"));
    command
}

/// The user's end of a new terminal, and the end for a command.
pub fn terminal() -> (File, File) {
    let user = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&user).and_then(|()| unlockpt(&user)).unwrap();
    let (name, flags) = (ptsname(&user, Vec::new()).unwrap(), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC);
    (user.into(), rustix::fs::open(name, flags, Mode::empty()).unwrap().into())
}

/// Runs a command to its end.
pub async fn run(command: &mut Command) -> Ran {
    let output = timeout(PATIENCE, command.output()).await.unwrap_or_else(|_| panic!("{command:?} did not end"));
    let (output, text) = (output.unwrap(), |bytes| String::from_utf8(bytes).unwrap());
    Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exited(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(&self) -> &Self {
        self.exited(0)
    }

    /// It failed or was wrongly used, and its error has `cause` in it.
    #[track_caller]
    pub fn refused(&self, cause: &str) {
        assert!(matches!(self.code, Some(1 | 2)) && self.stderr.contains(cause), "expected {cause:?}: {self:?}");
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}: {self:?}"))
    }
}

/// A command that runs beside the test, and is killed with it.
pub struct Background {
    child: Child,
    stdout: Lines<BufReader<ChildStdout>>,
}

impl Background {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// Also follows every process that it starts. Call this during the test's turn.
    pub fn spawn_followed(command: &mut Command) -> (Self, Family) {
        let (reader, writer) = std::io::pipe().unwrap();
        fcntl_setfd(&writer, FdFlags::empty()).unwrap();
        ioctl_fionbio(&reader, true).unwrap();
        (Self::spawn(command), Family(reader))
    }

    /// Reads stdout up to the first line with `text` in it.
    pub async fn line_with(&mut self, text: &str) -> String {
        loop {
            match timeout(PATIENCE, self.stdout.next_line()).await {
                Ok(Ok(Some(line))) if line.contains(text) => return line,
                Ok(Ok(Some(_))) => {}
                end => panic!("no line had {text:?}: {end:?}"),
            }
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id().expect("it has not been waited for")
    }

    pub async fn end_with(self, signal: Signal) -> ExitStatus {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
        self.exit().await
    }

    pub async fn exit(mut self) -> ExitStatus {
        // Waiting would close its stdin, which some commands take as an order to stop.
        let _stdin = self.child.stdin.take();
        timeout(PATIENCE, self.child.wait()).await.expect("the command ends").unwrap()
    }
}

/// A process and its descendants. Each inherits the other end of this pipe, which closes with the last of them.
pub struct Family(PipeReader);

impl Family {
    pub fn is_gone(&self) -> bool {
        (&self.0).read(&mut [0]).is_ok()
    }

    pub async fn wait_until_gone(&self) {
        wait_until("every process to end", async || self.is_gone()).await;
    }
}
