//! How another process reaches a running devnet's supervisor.
//!
//! The supervisor locks the folder's `control` file, and writes a loopback address and a secret into
//! it. So only the folder's owner can give orders. A Unix socket would limit the length of the path.

use std::convert::Infallible;
use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use neurochain_files::{FileError, read_text};
use neurochain_shared::Hash;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use super::{Devnet, DevnetError, Layout, ProcessState};

const CONTROL_FILE: &str = "control";
const MAX_MESSAGE_BYTES: u64 = 64 << 10;
const REQUEST_TIME: Duration = Duration::from_secs(2);
/// An order may wait behind another, and each may wait for processes to start.
const REPLY_TIME: Duration = Duration::from_secs(300);
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Order {
    Start,
    Stop,
    Report,
}

#[derive(Serialize, Deserialize)]
struct Contact {
    address: SocketAddr,
    secret: Hash,
}

#[derive(Serialize, Deserialize)]
struct Request {
    secret: Hash,
    order: Order,
    name: String,
}

type Reply = Result<Vec<ProcessState>, String>;

/// Has the supervisor of `dir` carry out an order, and returns the named processes as they are then.
pub async fn order(dir: &Path, order: Order, name: &str) -> Result<Vec<ProcessState>, DevnetError> {
    if Layout::read(dir)?.control.is_some() {
        return Err(DevnetError::NoProcesses(dir.into()));
    }
    require_supervisor(dir)?;
    let (path, not_running) = (dir.join(CONTROL_FILE), || DevnetError::NotRunning(dir.into()));
    let Contact { address, secret } = serde_json::from_str(&read_text(&path)?).map_err(|_| not_running())?;
    let exchange = async {
        let mut stream = TcpStream::connect(address).await?;
        send(&mut stream, &Request { secret, order, name: name.into() }).await?;
        receive::<Reply>(&mut stream).await
    };
    let silent = |_| DevnetError::Reported(format!("the devnet has not answered in {} s", REPLY_TIME.as_secs()));
    timeout(REPLY_TIME, exchange).await.map_err(silent)?.map_err(|_| not_running())?.map_err(DevnetError::Reported)
}

/// Without one, the folder's addresses are left over and may be another program's by now.
pub(super) fn require_supervisor(dir: &Path) -> Result<(), DevnetError> {
    let path = dir.join(CONTROL_FILE);
    if !path.exists() || File::open(&path).map_err(|cause| FileError::new(&path, cause))?.try_lock_shared().is_ok() {
        return Err(DevnetError::NotRunning(dir.into()));
    }
    Ok(())
}

pub struct Server<'a> {
    devnet: &'a Devnet,
    listener: TcpListener,
    secret: Hash,
}

impl<'a> Server<'a> {
    /// From now on, orders wait for [`Self::serve`].
    pub async fn bind(devnet: &'a Devnet) -> Result<Self, DevnetError> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let mut secret = Hash::default();
        getrandom::fill(&mut secret.0).map_err(io::Error::other)?;
        let contact = serde_json::to_vec(&Contact { address: listener.local_addr()?, secret });
        (&devnet.control_file).write_all(&contact.map_err(io::Error::from)?)?;
        Ok(Self { devnet, listener, secret })
    }

    /// Carries out one order at a time, and warns of each process that ends unasked.
    pub async fn serve(self) -> Result<Infallible, DevnetError> {
        loop {
            tokio::select! {
                accepted = self.listener.accept() => {
                    if let Err(cause) = self.answer(accepted?.0).await {
                        tracing::debug!("an order broke off: {cause}");
                    }
                }
                () = sleep(WATCH_INTERVAL) => {}
            }
            for death in self.devnet.take_deaths() {
                tracing::warn!("{death}");
            }
        }
    }

    async fn answer(&self, mut stream: TcpStream) -> io::Result<()> {
        let Request { secret, order, name } = timeout(REQUEST_TIME, receive(&mut stream)).await??;
        if secret != self.secret {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let done = match order {
            Order::Start => self.devnet.start(&name).await,
            Order::Stop => self.devnet.stop(&name).await,
            Order::Report => Ok(()),
        };
        let reply: Reply = done.and_then(|()| self.devnet.states(&name)).map_err(|cause| cause.to_string());
        timeout(REQUEST_TIME, send(&mut stream, &reply)).await?
    }
}

/// Makes the caller the folder's only supervisor for as long as it keeps the file.
pub(super) fn lock(dir: &Path) -> Result<File, DevnetError> {
    let path = dir.join(CONTROL_FILE);
    let failed = |cause| FileError::new(&path, cause);
    let file = File::options().create(true).append(true).mode(0o600).open(&path).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => file.set_len(0).map_err(failed)?,
        Err(TryLockError::WouldBlock) => return Err(DevnetError::AlreadyRunning(dir.into())),
        Err(TryLockError::Error(cause)) => return Err(failed(cause).into()),
    }
    Ok(file)
}

async fn send(stream: &mut TcpStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&serde_json::to_vec(message)?).await?;
    stream.shutdown().await
}

async fn receive<T: DeserializeOwned>(stream: &mut TcpStream) -> io::Result<T> {
    let mut bytes = Vec::new();
    stream.take(MAX_MESSAGE_BYTES).read_to_end(&mut bytes).await?;
    Ok(serde_json::from_slice(&bytes)?)
}
