//! When a command that runs for good should stop, and the signals that must not stop it.

use std::time::Duration;
use std::{io, process, thread};

use rustix::process::{Signal, getpid, kill_process};
use tokio::signal::unix::{SignalKind, signal};

/// How long a process without a supervisor gets to stop in good order.
const GRACE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(id = "shutdown")]
pub struct Args {
    /// Stop when stdin closes. A pipe from a supervisor closes however the supervisor dies
    #[arg(long, global = true, hide = true)]
    stop_with_stdin: bool,
}

impl Args {
    pub fn watch(&self) {
        if self.stop_with_stdin {
            // A paused process reads nothing, so have it woken. This fails only for an invalid signal.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::set_parent_process_death_signal(Some(Signal::CONT));
            thread::spawn(|| {
                // A read that fails means the same as the end.
                let _ = io::copy(&mut io::stdin(), &mut io::sink());
                if kill_process(getpid(), Signal::TERM).is_ok() {
                    thread::sleep(GRACE);
                }
                process::exit(1);
            });
        }
    }
}

/// Resolves at SIGTERM or SIGINT. From this call on, neither ends the process by itself.
pub fn on_signal() -> io::Result<impl Future<Output = ()> + Send + 'static> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Calls `reload` at each SIGHUP. From this call on, the process also outlives SIGUSR1 and SIGUSR2, which tools
/// that rotate logs send.
pub fn on_hangup(reload: impl Fn() + Send + 'static) -> io::Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let (mut first, mut second) = (signal(SignalKind::user_defined1())?, signal(SignalKind::user_defined2())?);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                Some(()) = hangup.recv() => reload(),
                Some(()) = first.recv() => tracing::info!("ignoring SIGUSR1"),
                Some(()) = second.recv() => tracing::info!("ignoring SIGUSR2"),
                else => break,
            }
        }
    });
    Ok(())
}
