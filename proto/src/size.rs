//! What a request's lists would take in memory. An empty item has two bytes on the wire and up to a
//! hundred times that once decoded, and prost has no limit for it.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

struct Field {
    number: u32,
    item_bytes: usize,
    inner: &'static [Field],
}

/// By the path of each method. build.rs derives it from the .proto files.
const REQUEST_LISTS: &[(&str, &[Field])] = include!(concat!(env!("OUT_DIR"), "/request_lists.rs"));

/// For the request of the method at `path`, without decoding it. Counts up to the first fault, as decoding would.
pub fn decoded_list_bytes(path: &str, request: &[u8]) -> usize {
    let mut total = 0;
    if let Some((_, fields)) = REQUEST_LISTS.iter().find(|(method, _)| *method == path) {
        add_lists(request, fields, &mut total);
    }
    total
}

fn add_lists(mut message: &[u8], fields: &[Field], total: &mut usize) -> Option<()> {
    while !message.is_empty() && !fields.is_empty() {
        let (number, kind) = decode_key(&mut message).ok()?;
        match fields.iter().find(|field| (field.number, WireType::LengthDelimited) == (number, kind)) {
            Some(field) => {
                let length = decode_varint(&mut message).ok()?.try_into().ok()?;
                *total += field.item_bytes;
                add_lists(message.split_off(..length)?, field.inner, total)?;
            }
            None => skip_field(kind, number, &mut message, DecodeContext::default()).ok()?,
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use crate as pb;

    fn decoded_size(message: impl Message, method: &str) -> usize {
        pb::decoded_list_bytes(&format!("/neurochain.v1.Shard/{method}"), &message.encode_to_vec())
    }

    #[test]
    fn every_item_of_a_requests_lists_is_counted() {
        let action = pb::transaction::Action::Pay(pb::Payment { outputs: vec![pb::Output::default(); 5] });
        let payment = pb::Transaction { action: Some(action), nonce: 7, signature: vec![1; 9], ..Default::default() };
        let request = pb::SubmitTransactionsRequest { transactions: vec![payment, pb::Transaction::default()] };
        let expected = 2 * size_of::<pb::Transaction>() + 5 * size_of::<pb::Output>();
        assert_eq!(decoded_size(request, "SubmitTransactions"), expected);
        let request = pb::WatchEventsRequest { after: "3".into(), addresses: vec![String::new(); 4] };
        assert_eq!(decoded_size(request, "WatchEvents"), 4 * size_of::<String>());
    }
}
