//! One file of a log: a stamp, a salt and their checksum, then records.
//!
//! Each record's head says how much of the file was synced when it was written. So a fault is a torn
//! tail only if no later head claims that its place had reached the disk.

use std::io;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{decode, encode};

use super::Label;
use crate::store::{DiskFile, STAMP_BYTES, Stamp, WrongStamp};

const SALT_BYTES: usize = 8;
const CHECKSUM_BYTES: usize = 4;
pub const START_BYTES: usize = STAMP_BYTES + SALT_BYTES + CHECKSUM_BYTES;
pub const HEAD_BYTES: usize = 25 + CHECKSUM_BYTES;

pub struct Segment {
    pub file: Box<dyn DiskFile>,
    pub size: u64,
    /// Random, so that no payload can be made to pass for a head.
    pub salt: [u8; SALT_BYTES],
}

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Head {
    pub label: Label,
    pub synced: u64,
    payload_bytes: u32,
    payload_checksum: u32,
}

impl Head {
    pub fn record_bytes(&self) -> u64 {
        HEAD_BYTES as u64 + u64::from(self.payload_bytes)
    }

    /// A record with no payload, which only says that all before it is synced.
    pub fn is_seal(&self) -> bool {
        self.payload_bytes == 0
    }
}

impl Segment {
    pub fn start(stamp: Vec<u8>) -> io::Result<Vec<u8>> {
        let mut bytes = stamp;
        bytes.extend(getrandom::u64().map_err(|cause| io::Error::other(cause.to_string()))?.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Ok(bytes)
    }

    /// The inner error is `Unknown` if the file's start is damaged.
    pub(in crate::store) fn open(file: Box<dyn DiskFile>, stamp: &Stamp) -> io::Result<Result<Self, WrongStamp>> {
        let (size, mut start) = (file.size()?, [0; START_BYTES]);
        file.read_at(0, &mut start[..START_BYTES.min(size as usize)])?;
        let (covered, checksum) = start.split_at(START_BYTES - CHECKSUM_BYTES);
        let (found, salt) = covered.split_last_chunk().expect("the start holds a salt");
        let fits = |stamp: &[u8]| crc32fast::hash(&[stamp, salt].concat()).to_le_bytes() == checksum;
        Ok(match stamp.require(found) {
            // A later format may differ after its stamp. But if the checksum fits our own, a bit has flipped.
            Err(WrongStamp::Newer(version)) if !fits(&stamp.bytes()) => Err(WrongStamp::Newer(version)),
            outcome if fits(found) && size >= START_BYTES as u64 => outcome.map(|()| Self { file, size, salt: *salt }),
            _ => Err(WrongStamp::Unknown),
        })
    }

    /// Ends the file at `end`, and makes all of it durable. After a failed sync the system may keep bytes in
    /// memory that it will never write, so those from `synced` on are written again.
    pub fn settle(&mut self, synced: u64, end: u64) -> io::Result<()> {
        self.file.truncate(end)?;
        self.size = end;
        let mut tail = vec![0; end.saturating_sub(synced) as usize];
        self.file.read_at(end - tail.len() as u64, &mut tail)?;
        self.file.write_at(end - tail.len() as u64, &tail)?;
        self.file.sync()
    }

    fn checksum(&self, offset: u64, head: &[u8]) -> [u8; CHECKSUM_BYTES] {
        let mut hasher = crc32fast::Hasher::new();
        [&self.salt, &offset.to_le_bytes(), head].iter().for_each(|part| hasher.update(part));
        hasher.finalize().to_le_bytes()
    }

    fn parse_head(&self, offset: u64, bytes: &[u8]) -> Option<Head> {
        let (head, checksum) = bytes.split_at(HEAD_BYTES - CHECKSUM_BYTES);
        (self.checksum(offset, head) == checksum).then(|| decode(head).ok())?
    }

    /// Makes the record in `record`, whatever that holds, with `write` adding the payload.
    pub fn append(
        &mut self,
        label: Label,
        synced: u64,
        record: &mut Vec<u8>,
        write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
    ) -> io::Result<()> {
        record.resize(HEAD_BYTES, 0);
        write(record)?;
        let payload = &record[HEAD_BYTES..];
        let payload_bytes = payload.len().try_into().map_err(io::Error::other)?;
        let mut head = encode(&Head { label, synced, payload_bytes, payload_checksum: crc32fast::hash(payload) });
        head.extend(self.checksum(self.size, &head));
        record[..HEAD_BYTES].copy_from_slice(&head);
        self.file.write_at(self.size, record)?;
        self.size += record.len() as u64;
        Ok(())
    }

    /// `None` unless a good head is there, and the file is long enough for its payload.
    pub fn head(&self, offset: u64) -> io::Result<Option<Head>> {
        let (room, mut bytes) = (self.size.saturating_sub(offset), [0; HEAD_BYTES]);
        if room < HEAD_BYTES as u64 {
            return Ok(None);
        }
        self.file.read_at(offset, &mut bytes)?;
        Ok(self.parse_head(offset, &bytes).filter(|head| head.record_bytes() <= room))
    }

    /// `None` if it fails its checksum.
    pub fn payload(&self, offset: u64, head: &Head) -> io::Result<Option<Vec<u8>>> {
        let mut payload = vec![0; head.payload_bytes as usize];
        self.file.read_at(offset + HEAD_BYTES as u64, &mut payload)?;
        Ok((crc32fast::hash(&payload) == head.payload_checksum).then_some(payload))
    }

    /// Whether some later head says that the byte at `offset` was synced.
    pub fn was_synced(&self, offset: u64) -> io::Result<bool> {
        let mut rest = vec![0; (self.size - offset) as usize];
        self.file.read_at(offset, &mut rest)?;
        let mut heads = (offset..).zip(rest.windows(HEAD_BYTES)).filter_map(|(at, bytes)| self.parse_head(at, bytes));
        Ok(heads.any(|head| head.synced > offset))
    }
}
