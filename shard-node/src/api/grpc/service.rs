//! What the methods of the services share.

use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use neurochain_server::{Call, IDLE_TIMEOUT};
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Request, Response, Status};

use crate::api::backend::{ApiError, Backend};
use crate::handle::Unavailable;

/// Each keeps the state of its height alive.
const MAX_LISTINGS: usize = 8;

pub type Answer<T> = Result<Response<T>, Status>;
pub type Messages<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

#[derive(Clone)]
pub struct Service {
    pub backend: Arc<Backend>,
    listings: Arc<Semaphore>,
}

/// The request's message, and the call through which its work takes turns.
pub fn with_call<T>(mut request: Request<T>) -> (T, Arc<Call>) {
    let call = request.extensions_mut().remove().expect("the server gives each request its call");
    (request.into_inner(), call)
}

/// How a stream that waits for blocks ends.
pub fn no_more_blocks(backend: &Backend) -> Status {
    if backend.is_stepped {
        Status::aborted("the stepped devnet was reverted; open the stream again, from a cursor of before the save")
    } else {
        Unavailable::Busy.into()
    }
}

impl Service {
    pub fn new(backend: Arc<Backend>) -> Self {
        Self { backend, listings: Arc::new(Semaphore::new(MAX_LISTINGS)) }
    }

    /// Streams from one state, which it lets go of if the client stops reading. A worker makes each message.
    pub fn listing<T: Send + 'static>(
        &self,
        mut messages: impl Iterator<Item = T> + Send + 'static,
    ) -> Answer<Messages<T>> {
        let full = |_| Status::resource_exhausted(format!("the node already serves {MAX_LISTINGS} listings"));
        let place = self.listings.clone().try_acquire_owned().map_err(full)?;
        let (sender, receiver) = mpsc::channel(1);
        let backend = self.backend.clone();
        let stalled =
            |_| Status::deadline_exceeded(format!("the listing was not read for {} s", IDLE_TIMEOUT.as_secs()));
        let sending = tokio::spawn(async move {
            let _place = place;
            while let (Some(message), rest) =
                backend.read(&backend.view(), move |_, _| Ok((messages.next(), messages))).await?
            {
                messages = rest;
                sender.send_timeout(Ok(message), IDLE_TIMEOUT).await.map_err(stalled)?;
            }
            Ok::<_, Status>(())
        });
        let failure = |sent: Result<Result<(), Status>, _>| sent.unwrap_or(Err(Unavailable::Busy.into())).err();
        let end = stream::once(sending).filter_map(move |sent| ready(failure(sent).map(Err)));
        Ok(Response::new(Box::pin(ReceiverStream::new(receiver).chain(end))))
    }
}

impl From<ApiError> for Status {
    fn from(error: ApiError) -> Self {
        let code = match error {
            ApiError::Malformed(_) | ApiError::WrongShard(_) => Code::InvalidArgument,
            ApiError::Unknown(_) => Code::NotFound,
            ApiError::CursorGone { .. } | ApiError::HistoryGone(_) | ApiError::BlocksMissing(_) => Code::OutOfRange,
            ApiError::CursorAhead { may_lag: false, .. } | ApiError::HeightAhead { .. } => Code::FailedPrecondition,
            ApiError::CursorAhead { may_lag: true, .. } | ApiError::Unavailable(_) => Code::Unavailable,
        };
        Self::new(code, error.to_string())
    }
}

impl From<Unavailable> for Status {
    fn from(cause: Unavailable) -> Self {
        ApiError::from(cause).into()
    }
}
