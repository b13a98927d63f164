//! Length-prefixed frames on a QUIC stream, and the ways in which a connection ends.

use bytes::Bytes;
use quinn::{Connection, ConnectionError, ReadError, ReadExactError, RecvStream, SendStream, WriteError};

const MAX_REASON_CHARS: usize = 300;
const CLOSED: u32 = 0;
const REFUSED: u32 = 1;
const REDUNDANT: u32 = 2;

/// Why a connection ends.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum End {
    /// One side stopped, or the path failed.
    #[error("{0}")]
    Lost(String),
    /// We will not go on, for a reason that the other side is told.
    #[error("{0}")]
    Refusing(String),
    #[error("it refused us: {0}")]
    Refused(String),
    /// The two ends are one process, or already have a connection.
    #[error("already connected")]
    Redundant,
}

impl End {
    pub fn refusing(reason: impl ToString) -> Self {
        Self::Refusing(reason.to_string())
    }

    /// Closes the connection, unless it has already ended.
    pub fn close(&self, connection: &Connection) {
        let code = match self {
            Self::Lost(_) | Self::Refused(_) => CLOSED,
            Self::Refusing(_) => REFUSED,
            Self::Redundant => REDUNDANT,
        };
        if connection.close_reason().is_none() {
            connection.close(code.into(), self.to_string().as_bytes());
        }
    }
}

/// A peer's words, fit for one line of a log.
pub fn printable(text: &str) -> String {
    text.chars().filter(|letter| *letter == ' ' || letter.is_ascii_graphic()).take(MAX_REASON_CHARS).collect()
}

impl From<ConnectionError> for End {
    fn from(error: ConnectionError) -> Self {
        match error {
            ConnectionError::ApplicationClosed(close) if close.error_code == REDUNDANT.into() => Self::Redundant,
            ConnectionError::ApplicationClosed(close) if close.error_code == REFUSED.into() => {
                Self::Refused(printable(&String::from_utf8_lossy(&close.reason)))
            }
            other => Self::Lost(printable(&other.to_string())),
        }
    }
}

impl From<ReadError> for End {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::ConnectionLost(cause) => cause.into(),
            other => Self::Lost(other.to_string()),
        }
    }
}

impl From<ReadExactError> for End {
    fn from(error: ReadExactError) -> Self {
        match error {
            ReadExactError::ReadError(cause) => cause.into(),
            ReadExactError::FinishedEarly(_) => Self::Lost("a stream ended early".into()),
        }
    }
}

impl From<WriteError> for End {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::ConnectionLost(cause) => cause.into(),
            other => Self::Lost(other.to_string()),
        }
    }
}

pub async fn write(stream: &mut SendStream, frame: impl Into<Bytes>) -> Result<(), End> {
    let frame = frame.into();
    let length = u32::try_from(frame.len()).map_err(End::refusing)?;
    Ok(stream.write_all_chunks(&mut [Bytes::copy_from_slice(&length.to_be_bytes()), frame]).await?)
}

pub async fn read(stream: &mut RecvStream, limit: usize) -> Result<Bytes, End> {
    read_counting(stream, limit, |_| {}).await
}

/// The buffer grows only as bytes arrive, so a claimed length costs nothing. `arrived` hears of each piece.
pub async fn read_counting(stream: &mut RecvStream, limit: usize, arrived: impl Fn(usize)) -> Result<Bytes, End> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).await?;
    let length = u32::from_be_bytes(length) as usize;
    if length > limit {
        return Err(End::Refusing(format!("a frame has {length} bytes, and the limit is {limit}")));
    }
    let mut frame = Vec::new();
    while frame.len() < length {
        let piece = stream.read_chunk(length - frame.len(), true).await?;
        let piece = piece.ok_or(ReadExactError::FinishedEarly(frame.len()))?.bytes;
        if frame.capacity() - frame.len() < piece.len() {
            frame.reserve_exact((frame.len() + piece.len()).min(length - frame.len()));
        }
        frame.extend_from_slice(&piece);
        arrived(piece.len());
    }
    Ok(frame.into())
}
