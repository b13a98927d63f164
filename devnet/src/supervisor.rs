//! Running a devnet's processes. None outlives the [`Devnet`], or the process that holds it.

use std::ffi::OsString;
use std::fs::File;
use std::net::{SocketAddr, UdpSocket};
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use neurochain_node::config::Settings;
use rustix::process::Signal;
use tokio::time::{Instant, sleep};

use super::layout::{log_path, socket};
use super::process::{Process, tail};
use super::ready::Probe;
use super::{DevnetError, Layout, Plan, ProcessState, Program, Role, control, ports};

/// Names every process.
pub const ALL: &str = "all";
pub const RELAYER: &str = "relayer";

const POLL_INTERVAL: Duration = Duration::from_millis(25);
const START_TIME: Duration = Duration::from_secs(120);
/// After this long, SIGKILL follows SIGTERM.
const STOP_TIME: Duration = Duration::from_secs(10);
/// The processes of a supervisor that was just killed may need this long to leave their ports.
const PORT_TIME: Duration = Duration::from_secs(6);

/// The supervisor of one folder. Wherever a method takes a name, it is that of one process,
/// `shard-K` for a shard's nodes, or `all`.
pub struct Devnet {
    // First, so that the processes end before the folder and the ports are given up.
    processes: Mutex<Vec<Process>>,
    pub(super) layout: Layout,
    program: Program,
    pub(super) control_file: File,
    _port_claims: Vec<UdpSocket>,
}

impl Devnet {
    /// Lays out a new devnet, and starts nothing yet.
    pub fn create(dir: &Path, plan: &Plan, program: Program) -> Result<Self, DevnetError> {
        let (layout, claims) = plan.lay_out_claiming(dir)?;
        let control_file = control::lock(layout.dir())?;
        Ok(Self::new(layout, program, control_file, claims))
    }

    /// Takes charge of a devnet that exists, and starts nothing yet.
    pub async fn open(layout: Layout, program: Program) -> Result<Self, DevnetError> {
        let control_file = control::lock(layout.dir())?;
        let taken = |name: &str, address| DevnetError::PortTaken { name: name.into(), address };
        let nodes = layout.nodes.iter().map(|node| (node.name.as_str(), vec![&node.http, &node.grpc]));
        let (deadline, mut claims) = (Instant::now() + PORT_TIME, Vec::new());
        for (name, urls) in nodes.chain([(RELAYER, vec![&layout.relayer.http])]) {
            let addresses: Vec<SocketAddr> = urls.into_iter().filter_map(|url| socket(url)).collect();
            if let Some(&http) = addresses.first() {
                claims.push(ports::claim(http).ok_or_else(|| taken(name, http))?);
            }
            while let Some(&address) = addresses.iter().find(|address| !ports::is_free(**address)) {
                if Instant::now() > deadline {
                    return Err(taken(name, address));
                }
                sleep(POLL_INTERVAL).await;
            }
        }
        Ok(Self::new(layout, program, control_file, claims))
    }

    fn new(layout: Layout, program: Program, control_file: File, claims: Vec<UdpSocket>) -> Self {
        let nodes = layout.nodes.iter().map(|node| {
            Process::new(&node.name, vec!["node".into(), "--home".into(), node.home.clone().into()], node.log.clone())
        });
        let listen = layout.relayer.http.trim_start_matches("http://");
        let relayer = Process::new(RELAYER, relayer_arguments(&layout.network, listen), layout.relayer.log.clone());
        let processes = Mutex::new(nodes.chain([relayer]).collect());
        Self { processes, layout, program, control_file, _port_claims: claims }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Adds a process that runs the program with these arguments. It is not started yet.
    pub fn add(&self, name: &str, arguments: impl IntoIterator<Item = impl Into<OsString>>) {
        let arguments = arguments.into_iter().map(Into::into).collect();
        self.processes().push(Process::new(name, arguments, log_path(self.layout.dir(), name)));
    }

    /// Adds one more relayer, which is not started yet.
    pub fn add_relayer(&self, name: &str) {
        self.add(name, relayer_arguments(&self.layout.network, "off"));
    }

    /// Sets an environment variable from the next start on.
    pub fn set_variable(&self, name: &str, variable: &str, value: &str) -> Result<(), DevnetError> {
        self.each(name, |process| process.variables.push((variable.into(), value.into()))).map(drop)
    }

    /// Starts those that are not running, and waits for nothing.
    pub fn spawn(&self, name: &str) -> Result<(), DevnetError> {
        Ok(self.each(name, |process| process.spawn(&self.program))?.into_iter().collect::<Result<_, _>>()?)
    }

    /// Starts those that are not running, and waits until the nodes have met their peers and caught up.
    pub async fn start(&self, name: &str) -> Result<(), DevnetError> {
        let deadline = Instant::now() + START_TIME;
        let (nodes, others): (Vec<_>, Vec<_>) =
            self.states(name)?.into_iter().partition(|state| self.layout.node(&state.name).is_some());
        // A relayer that came first would be backing off from the nodes when they appear.
        for group in [nodes, others] {
            group.iter().try_for_each(|state| self.spawn(&state.name))?;
            for state in &group {
                self.wait_until_ready(&state.name, deadline).await?;
            }
        }
        Ok(())
    }

    /// Asks them to end, and waits until they have.
    pub async fn stop(&self, name: &str) -> Result<(), DevnetError> {
        self.end(name, Signal::TERM).await
    }

    /// Ends them with SIGKILL.
    pub async fn kill(&self, name: &str) -> Result<(), DevnetError> {
        self.end(name, Signal::KILL).await
    }

    /// Freezes them with SIGSTOP, or lets them go on.
    pub fn set_paused(&self, name: &str, paused: bool) -> Result<(), DevnetError> {
        let change = |process: &mut Process| {
            process.paused = paused;
            process.signal(if paused { Signal::STOP } else { Signal::CONT });
        };
        self.each(name, change).map(drop)
    }

    pub fn states(&self, name: &str) -> Result<Vec<ProcessState>, DevnetError> {
        self.each(name, Process::state)
    }

    /// Whether one process is running and not paused.
    pub fn is_up(&self, name: &str) -> bool {
        self.processes().iter_mut().any(|process| process.name == name && !process.paused && process.pid().is_some())
    }

    /// How one process's last run ended, if it has.
    pub fn exit_status(&self, name: &str) -> Result<Option<ExitStatus>, DevnetError> {
        Ok(self.each(name, Process::exit_status)?.pop().flatten())
    }

    /// The processes that have ended unasked since the last call.
    pub fn take_deaths(&self) -> Vec<DevnetError> {
        self.processes().iter_mut().filter(|process| process.wanted).filter_map(death).collect()
    }

    /// The last lines of each one's log, under its name.
    pub fn log_tails(&self, name: &str, lines: usize) -> Result<String, DevnetError> {
        Ok(self.each(name, |process| format!("==> {} <==\n{}\n", process.name, tail(&process.log, lines)))?.concat())
    }

    async fn end(&self, name: &str, signal: Signal) -> Result<(), DevnetError> {
        self.each(name, |process| {
            process.wanted = false;
            process.signal(signal);
            process.signal(Signal::CONT);
        })?;
        let deadline = Instant::now() + STOP_TIME;
        while self.states(name)?.iter().any(|state| state.pid.is_some()) {
            if Instant::now() > deadline {
                self.each(name, |process| process.signal(Signal::KILL))?;
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    async fn wait_until_ready(&self, name: &str, deadline: Instant) -> Result<(), DevnetError> {
        while let Some(probe) = self.probe(name) {
            let verdict = tokio::task::spawn_blocking(move || probe.run()).await.map_err(std::io::Error::other)?;
            if let Some(death) = self.each(name, death)?.pop().flatten() {
                return Err(death);
            }
            let Err(lacking) = verdict else { break };
            if Instant::now() > deadline {
                let log = log_path(self.layout.dir(), name);
                return Err(DevnetError::NotReady { name: name.into(), seconds: START_TIME.as_secs(), lacking, log });
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// `None` for an added process, whose endpoints are not known.
    fn probe(&self, name: &str) -> Option<Probe> {
        if name == RELAYER {
            let shards_are_up =
                (0..self.layout.shards()).all(|shard| self.layout.nodes_of(shard).any(|node| self.is_up(&node.name)));
            return Some(Probe::Relayer { http: self.layout.relayer.http.clone(), shards_are_up });
        }
        let node = self.layout.node(name)?;
        let validators = self.layout.nodes_of(node.shard).filter(|peer| peer.role == Role::Validator);
        let peers = validators.filter(|peer| peer.name != name && self.is_up(&peer.name)).count();
        // A validator behind sentries meets no other.
        let hides =
            |home| Settings::read(home).is_ok_and(|settings| settings.sentries.is_some_and(|all| !all.is_empty()));
        let has_sentries = self.layout.nodes_of(node.shard).any(|node| hides(&node.home));
        Some(Probe::Node { http: node.http.clone(), peers: if has_sentries { peers.min(1) } else { peers } })
    }

    fn each<T>(&self, name: &str, action: impl FnMut(&mut Process) -> T) -> Result<Vec<T>, DevnetError> {
        let in_shard =
            |process: &str| self.layout.node(process).is_some_and(|node| name == format!("shard-{}", node.shard));
        let is_named = |process: &&mut Process| name == ALL || name == process.name || in_shard(&process.name);
        let results: Vec<_> = self.processes().iter_mut().filter(is_named).map(action).collect();
        if results.is_empty() {
            let node = self.layout.nodes.first().map(|node| node.name.clone()).unwrap_or_default();
            let last_shard = self.layout.shards().saturating_sub(1);
            return Err(DevnetError::UnknownName { name: name.into(), last_shard, node });
        }
        Ok(results)
    }

    fn processes(&self) -> MutexGuard<'_, Vec<Process>> {
        self.processes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn relayer_arguments(network: &Path, http_listen: &str) -> Vec<OsString> {
    vec!["relayer".into(), "--network".into(), network.into(), "--http-listen".into(), http_listen.into()]
}

fn death(process: &mut Process) -> Option<DevnetError> {
    let status = process.exit_status()?;
    process.wanted = false;
    let (name, log) = (process.name.clone(), process.log.clone());
    Some(DevnetError::Ended { name, status, last_line: tail(&log, 1), log })
}
