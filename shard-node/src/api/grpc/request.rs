//! Receives a call's request ahead of tonic, which limits neither the memory of all requests together
//! nor what one takes once decoded.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Buf;
use futures::StreamExt;
use neurochain_server::Call;
use neurochain_shared::limits::MAX_SET_CHANGE_BYTES;
use tonic::Status;

/// For a request that has no list and no delivery.
pub const MAX_SMALL_REQUEST_BYTES: usize = 16 << 10;
/// Holds the most addresses that a filter may have.
const MAX_FILTER_REQUEST_BYTES: usize = 1 << 20;
/// Reflection takes a stream of requests, and a whole HTTP/2 window of them may wait.
const REFLECTION_CALL_BYTES: usize = 1 << 20;
/// A flag and a length.
const PREFIX_BYTES: usize = 5;

pub async fn within_limits(
    State(message_bytes): State<usize>,
    Extension(call): Extension<Arc<Call>>,
    request: Request,
    next: Next,
) -> Response {
    let (head, body) = request.into_parts();
    let answer = async {
        let (limit, takes_own_turns) = match head.uri.path().rsplit('/').next() {
            Some("ServerReflectionInfo") => {
                count(&call, REFLECTION_CALL_BYTES)?;
                return Ok(next.run(Request::from_parts(head, body)).await);
            }
            Some("SubmitTransactions") => (message_bytes, true),
            Some("SubmitDelivery") => (message_bytes, false),
            Some("CheckRestart") => (MAX_SET_CHANGE_BYTES, false),
            Some("WatchEvents") => (MAX_FILTER_REQUEST_BYTES, false),
            _ => (MAX_SMALL_REQUEST_BYTES, false),
        };
        let bytes = receive(&call, body, limit).await?;
        let message = bytes.get(PREFIX_BYTES..).unwrap_or_default();
        count(&call, neurochain_proto::decoded_list_bytes(head.uri.path(), message))?;
        let (size, answer) = (bytes.len(), next.run(Request::from_parts(head, bytes.into())));
        Ok(if takes_own_turns { answer.await } else { call.in_turn(size, answer).await })
    };
    answer.await.unwrap_or_else(Status::into_http)
}

/// The body, which is one message. It counts as it arrives, so a claimed length costs nothing.
async fn receive(call: &Call, body: Body, limit: usize) -> Result<Vec<u8>, Status> {
    let (mut pieces, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(|cause| Status::cancelled(cause.to_string()))?;
        count(call, piece.len())?;
        bytes.extend_from_slice(&piece);
        let Some(length) = bytes.get(1..PREFIX_BYTES).map(|mut length| length.get_u32() as usize) else { continue };
        if length > limit {
            return Err(Status::out_of_range(format!("the request has {length} bytes, and its limit is {limit}")));
        }
        if bytes.len() > PREFIX_BYTES + length {
            return Err(Status::invalid_argument("this call takes one message"));
        }
        // Growing by steps all the way would leave the heap full of holes.
        if bytes.len() > length / 16 {
            bytes.reserve_exact(PREFIX_BYTES + length - bytes.len());
        }
    }
    Ok(bytes)
}

fn count(call: &Call, bytes: usize) -> Result<(), Status> {
    call.count(bytes).map_err(|excess| Status::resource_exhausted(excess.to_string()))
}
