//! Around every call: what its request and its unread answers take is counted against its connection,
//! and a request is refused before it is decoded if it would take too much.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::{Buf, Bytes};
use futures::StreamExt;
use http_body_util::BodyExt;
use neurochain_proto as pb;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use tonic::Status;

use crate::api::clients::{Client, Held};

/// For a request that has no list and no delivery.
pub const MAX_SMALL_REQUEST_BYTES: usize = 16 << 10;
/// Holds the most addresses that a filter may have.
const MAX_FILTER_REQUEST_BYTES: usize = 1 << 20;
/// For all the requests that are open on one connection.
const MAX_CONNECTION_REQUEST_BYTES: usize = 64 << 20;
/// A call's headers, buffers and task.
const CALL_BYTES: usize = 32 << 10;
/// Reflection takes a stream of requests, and a whole HTTP/2 window of them may wait.
const REFLECTION_CALL_BYTES: usize = 1 << 20;
/// A flag and a length.
const PREFIX_BYTES: usize = 5;

/// Fields nested in one another, each with its number and its size once decoded. An empty item of a
/// list has two bytes on the wire, so a request's length says little about its size in memory.
type Nesting = [(u32, usize)];

const TRANSACTIONS: &Nesting = &[(1, size_of::<pb::Transaction>()), (10, 0), (1, size_of::<pb::Output>())];
const ADDRESSES: &Nesting = &[(2, size_of::<String>())];

struct Call {
    request_bytes: usize,
    request: Held,
    /// tonic keeps a buffer as large as the largest answer so far.
    buffer: Held,
}

/// Part of an answer, until the connection has taken it.
struct Unsent {
    bytes: Bytes,
    _held: Held,
}

pub(super) async fn meter(
    State(message_bytes): State<usize>,
    Extension(client): Extension<Arc<Client>>,
    request: Request,
    next: Next,
) -> Response {
    let mut call = Call { request_bytes: 0, request: client.hold(CALL_BYTES), buffer: client.hold(0) };
    let request = match call.admit(request, message_bytes).await {
        Ok(request) => request,
        Err(refusal) => return refusal.into_http(),
    };
    let response = client.share.clone().apply_to(next.run(request)).await;
    response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(|bytes| call.send(bytes)))))
}

impl Call {
    async fn admit(&mut self, request: Request, message_bytes: usize) -> Result<Request, Status> {
        let (limit, lists): (_, &Nesting) = match request.uri().path().rsplit('/').next() {
            Some("ServerReflectionInfo") => return self.count(REFLECTION_CALL_BYTES).map(|()| request),
            Some("SubmitTransactions") => (message_bytes, TRANSACTIONS),
            Some("SubmitDelivery") => (message_bytes, &[]),
            Some("WatchEvents") => (MAX_FILTER_REQUEST_BYTES, ADDRESSES),
            _ => (MAX_SMALL_REQUEST_BYTES, &[]),
        };
        let (head, body) = request.into_parts();
        let bytes = self.receive(body, limit).await?;
        let mut decoded_bytes = 0;
        add_decoded_size(bytes.get(PREFIX_BYTES..).unwrap_or_default(), lists, &mut decoded_bytes);
        self.count(decoded_bytes)?;
        Ok(Request::from_parts(head, bytes.into()))
    }

    /// The body, which is one message. It counts as it arrives, so a claimed length costs nothing.
    async fn receive(&mut self, body: Body, limit: usize) -> Result<Vec<u8>, Status> {
        let (mut pieces, mut bytes) = (body.into_data_stream(), Vec::new());
        while let Some(piece) = pieces.next().await {
            let piece = piece.map_err(|cause| Status::cancelled(cause.to_string()))?;
            self.count(piece.len())?;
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

    fn count(&mut self, bytes: usize) -> Result<(), Status> {
        self.request_bytes += bytes;
        if self.request.client.request_bytes.fetch_add(bytes, SeqCst) + bytes > MAX_CONNECTION_REQUEST_BYTES {
            return Err(Status::resource_exhausted(format!(
                "the open requests of one connection may take {} MiB once decoded; send less at a time",
                MAX_CONNECTION_REQUEST_BYTES >> 20
            )));
        }
        self.request.grow_to(CALL_BYTES + self.request_bytes);
        Ok(())
    }

    fn send(&mut self, bytes: Bytes) -> Bytes {
        self.buffer.grow_to(bytes.len());
        Bytes::from_owner(Unsent { _held: self.buffer.client.hold(bytes.len()), bytes })
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.request.client.request_bytes.fetch_sub(self.request_bytes, SeqCst);
    }
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Stops once the total is too much, or at a fault, where decoding will stop too.
fn add_decoded_size(mut message: &[u8], lists: &Nesting, total: &mut usize) -> Option<()> {
    let Some((&(wanted, size), inner)) = lists.split_first() else { return Some(()) };
    while !message.is_empty() && *total <= MAX_CONNECTION_REQUEST_BYTES {
        let (number, kind) = decode_key(&mut message).ok()?;
        if (number, kind) == (wanted, WireType::LengthDelimited) {
            let length = decode_varint(&mut message).ok()?.try_into().ok()?;
            *total += size;
            add_decoded_size(message.split_off(..length)?, inner, total)?;
        } else {
            skip_field(kind, number, &mut message, DecodeContext::default()).ok()?;
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    fn decoded_size(message: impl Message, lists: &Nesting) -> usize {
        let mut total = 0;
        add_decoded_size(&message.encode_to_vec(), lists, &mut total).unwrap();
        total
    }

    #[test]
    fn every_item_of_a_requests_lists_is_counted() {
        let action = pb::transaction::Action::Pay(pb::Payment { outputs: vec![pb::Output::default(); 5] });
        let payment = pb::Transaction { action: Some(action), nonce: 7, signature: vec![1; 9], ..Default::default() };
        let request = pb::SubmitTransactionsRequest { transactions: vec![payment, pb::Transaction::default()] };
        assert_eq!(decoded_size(request, TRANSACTIONS), 2 * size_of::<pb::Transaction>() + 5 * size_of::<pb::Output>());
        let request = pb::WatchEventsRequest { after: "3".into(), addresses: vec![String::new(); 4] };
        assert_eq!(decoded_size(request, ADDRESSES), 4 * size_of::<String>());
    }
}
