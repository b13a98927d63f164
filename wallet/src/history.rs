//! An account's changes of balance, from a node's event feed or its records.

use std::ops::RangeInclusive;

use neurochain_proto as pb;
use neurochain_shared::{Address, ChangeKind, DecodeError, Hash, wire};
use serde::de::IntoDeserializer;
use serde::de::value::Error as NameError;
use serde::{Deserialize, Serialize, Serializer};
use tonic::Code;

use crate::endpoints::{Node, answer, in_time};
use crate::error::Fault;
use crate::{Client, Error, ProofError};

const MAX_ENTRIES: usize = 2_000_000;
const ENTRIES_PER_PAGE: u32 = 1_000;

/// The entries are a node's word. Only their sum can be checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct History {
    pub address: Address,
    /// The last block covered.
    pub height: u64,
    /// Whether the entries start at the genesis and add up to the proven balance.
    pub sum_verified: bool,
    pub entries: Vec<HistoryEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HistoryEntry {
    /// Also a cursor.
    pub id: String,
    pub height: u64,
    /// Of its block, in Unix milliseconds. 0 for the genesis, and from a node of release 0.1.0.
    pub time_ms: u64,
    pub kind: ChangeKind,
    /// In uNRO, negative if it lowers the balance.
    #[serde(serialize_with = "as_text")]
    pub change: i64,
    pub counterparty: Option<Address>,
    pub transaction: Option<Hash>,
    pub memo: String,
}

fn as_text<S: Serializer>(change: &i64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(change)
}

impl TryFrom<pb::AccountEvent> for HistoryEntry {
    type Error = DecodeError;

    fn try_from(event: pb::AccountEvent) -> Result<Self, DecodeError> {
        let kind: Result<_, NameError> = ChangeKind::deserialize(event.kind.into_deserializer());
        let counterparty = Some(&event.counterparty).filter(|text| !text.is_empty());
        let transaction = Some(event.transaction_id.as_slice()).filter(|bytes| !bytes.is_empty());
        Ok(Self {
            kind: kind.map_err(DecodeError::new)?,
            counterparty: counterparty.map(|text| wire::address("counterparty", text)).transpose()?,
            transaction: transaction.map(Hash::try_from).transpose()?,
            id: event.id,
            height: event.height,
            time_ms: event.time_ms,
            change: event.change,
            memo: event.memo,
        })
    }
}

impl Client {
    /// Oldest first, from the genesis or from `after` a cursor.
    pub async fn history(&self, address: Address, after: Option<&str>) -> Result<History, Error> {
        let balance = &self.balance(address).await?;
        let question = |node| async move {
            let entries = read_feed(node, address, after.unwrap_or_default(), balance.height).await?;
            let sum: i128 = entries.iter().map(|entry| i128::from(entry.change)).sum();
            if after.is_none() && sum != balance.account.balance.0.into() {
                return Err(ProofError::History.into());
            }
            Ok(History { address, height: balance.height, sum_verified: after.is_none(), entries })
        };
        self.endpoints(balance.shard)?.ask(question).await
    }

    /// Oldest first, of the blocks whose time is within `times`, in Unix milliseconds. It is all a node's word.
    pub async fn history_within(&self, address: Address, times: RangeInclusive<u64>) -> Result<History, Error> {
        let (balance, times) = (&self.balance(address).await?, &times);
        let question = |node| async move {
            let entries = read_records(node, address, times, balance.height).await?;
            Ok(History { address, height: balance.height, sum_verified: false, entries })
        };
        self.endpoints(balance.shard)?.ask(question).await
    }
}

async fn read_records(
    node: Node,
    address: Address,
    times: &RangeInclusive<u64>,
    last_height: u64,
) -> Result<Vec<HistoryEntry>, Fault> {
    let (mut entries, mut before) = (Vec::new(), last_height.saturating_add(1).to_string());
    loop {
        let (from_ms, to_ms, limit) = (Some(*times.start()), Some(*times.end()), ENTRIES_PER_PAGE);
        let request =
            pb::GetHistoryRequest { address: address.to_string(), before: before.clone(), limit, from_ms, to_ms };
        let page = match answer(node.records().get_history(request)).await {
            Err(Fault::Rpc(status)) if status.code() == Code::Unimplemented => Err(Fault::KnowsNoDates),
            page => page,
        }?;
        for event in page.events {
            entries.push(event.try_into()?);
        }
        if !page.more {
            entries.reverse();
            return Ok(entries);
        } else if Position::before(&page.cursor)? >= Position::before(&before)? {
            return Err(DecodeError::new("its history does not advance").into());
        } else if entries.len() > MAX_ENTRIES {
            return Err(DecodeError(format!("it has over {MAX_ENTRIES} entries: ask for a shorter time")).into());
        }
        before = page.cursor;
    }
}

/// The account's entries after a cursor, up to the end of block `last_height`.
pub(crate) async fn read_feed(
    node: Node,
    address: Address,
    after: &str,
    last_height: u64,
) -> Result<Vec<HistoryEntry>, Fault> {
    let mut entries = Vec::new();
    let request = pb::WatchEventsRequest { after: after.into(), addresses: vec![address.to_string()] };
    // Also when nothing is left to read, since the node refuses a cursor far ahead, such as another shard's.
    let mut feed = answer(node.grpc().watch_events(request)).await?;
    let mut reached = Position::of(after).ok();
    while !reached.is_some_and(|position| position.covers(last_height)) {
        let response = wire::required("the rest of the feed", in_time(feed.message()).await?)?;
        let position = Some(Position::of(&response.cursor)?);
        if position <= reached {
            return Err(DecodeError::new("its feed does not advance").into());
        }
        reached = position;
        for event in response.events.into_iter().filter(|event| event.height <= last_height) {
            entries.push(event.try_into()?);
        }
        if entries.len() > MAX_ENTRIES {
            return Err(DecodeError(format!("it has over {MAX_ENTRIES} entries: start from a later cursor")).into());
        }
    }
    Ok(entries)
}

/// A cursor is `HEIGHT-INDEX`, or `HEIGHT` for the end of that block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    height: u64,
    index: u64,
}

impl Position {
    const END: u64 = u64::MAX;

    fn of(cursor: &str) -> Result<Self, DecodeError> {
        let number =
            |text: &str| text.parse().map_err(|_| DecodeError::new("its cursor is not HEIGHT or HEIGHT-INDEX"));
        Ok(match cursor.split_once('-') {
            Some((height, index)) => Self { height: number(height)?, index: number(index)? },
            None => Self { height: number(cursor)?, index: Self::END },
        })
    }

    /// Going back, `HEIGHT` is the start of that block.
    fn before(cursor: &str) -> Result<Self, DecodeError> {
        Self::of(cursor)
            .map(|position| if position.index == Self::END { Self { index: 0, ..position } } else { position })
    }

    fn covers(self, height: u64) -> bool {
        self >= Self { height, index: Self::END }
    }
}
