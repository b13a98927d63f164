//! One child process, which writes to a log file and cannot outlive its supervisor.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use neurochain_files::FileError;
use neurochain_node::config::{ChainRules, Settings};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

const TAIL_BYTES: u64 = 16 << 10;

/// The `neurochain` binary that a devnet runs.
#[derive(Clone, Debug)]
pub struct Program {
    path: PathBuf,
    inherits_settings: bool,
}

impl Program {
    /// Its processes take no `NEUROCHAIN_*` variable from this one.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), inherits_settings: false }
    }

    /// Passes on the variables that can apply to every node, such as `NEUROCHAIN_BLOCK_MS`.
    pub fn inheriting_settings(self) -> Self {
        Self { inherits_settings: true, ..self }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        for (name, _) in std::env::vars_os() {
            if name.to_str().is_some_and(|name| self.withholds(name)) {
                command.env_remove(name);
            }
        }
        command
    }

    fn withholds(&self, variable: &str) -> bool {
        let set_by_layout = ChainRules::VARIABLES.contains(&variable) || variable == Settings::variable("shard_id");
        set_by_layout || (variable.starts_with("NEUROCHAIN_") && !self.inherits_settings)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessState {
    pub name: String,
    /// `None` if it is not running.
    pub pid: Option<u32>,
}

pub(super) struct Process {
    pub name: String,
    pub arguments: Vec<OsString>,
    pub variables: Vec<(String, String)>,
    pub log: PathBuf,
    /// The last run. It holds the pipe whose closing ends the process.
    child: Option<Child>,
    /// Whether it should be running.
    pub wanted: bool,
    pub paused: bool,
}

impl Process {
    pub fn new(name: &str, arguments: Vec<OsString>, log: PathBuf) -> Self {
        Self { name: name.into(), arguments, variables: Vec::new(), log, child: None, wanted: false, paused: false }
    }

    /// Does nothing if it is running.
    pub fn spawn(&mut self, program: &Program) -> Result<(), FileError> {
        if self.pid().is_some() {
            return Ok(());
        }
        let (stdout, stderr) = open_log(&self.log).map_err(|cause| FileError::new(&self.log, cause))?;
        let mut command = program.command();
        command.args(&self.arguments).arg("--stop-with-stdin").envs(self.variables.iter().cloned());
        // In a group of its own, Ctrl-C reaches it only through the supervisor.
        command.stdin(Stdio::piped()).stdout(stdout).stderr(stderr).process_group(0);
        self.child = Some(command.spawn().map_err(|cause| FileError::new(&program.path, cause))?);
        (self.wanted, self.paused) = (true, false);
        Ok(())
    }

    /// How its last run ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.as_mut()?.try_wait().ok()?
    }

    pub fn pid(&mut self) -> Option<u32> {
        if self.exit_status().is_some() { None } else { self.child.as_ref().map(Child::id) }
    }

    pub fn state(&mut self) -> ProcessState {
        ProcessState { name: self.name.clone(), pid: self.pid() }
    }

    /// The id cannot have passed to another process, because this one has not been reaped.
    pub fn signal(&mut self, signal: Signal) {
        if let Some(pid) = self.pid().and_then(|pid| Pid::from_raw(pid as i32)) {
            // It fails only if the process is gone.
            let _ = kill_process(pid, signal);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

/// The last lines of a log, or nothing if there is none.
pub(super) fn tail(log: &Path, lines: usize) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(log).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        file.read_to_end(&mut bytes)
    });
    let text = String::from_utf8_lossy(&bytes);
    let all: Vec<_> = text.lines().collect();
    all[all.len().saturating_sub(lines)..].join("\n")
}

fn open_log(path: &Path) -> std::io::Result<(File, File)> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let file = File::options().create(true).append(true).open(path)?;
    Ok((file.try_clone()?, file))
}
