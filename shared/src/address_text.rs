//! An address's bech32m text, made without an allocation or a branch on the data.
//!
//! The text decides an account's shard, so a node needs it several times for each payment. The general encoder was
//! high in the profiles. A test keeps the two equal.

use crate::Hash;

pub(crate) const PLAIN_LENGTH: usize = 62;
const ALPHABET: &[u8; 32] = b"qpzry9x8gf2tvdw0s3jn54khce6mua7l";
/// From BIP 350.
const GENERATOR: [u32; 5] = [0x3b6a_57b2, 0x2650_8e6d, 0x1ea1_19fa, 0x3d42_33dd, 0x2a14_62b3];
const BECH32M: u32 = 0x2bc8_30a3;

/// What each value of the five bits that leave the checksum adds to it.
const FEEDBACK: [u32; 32] = {
    let (mut table, mut value) = ([0; 32], 1);
    while value < 32 {
        table[value] = table[value & (value - 1)] ^ GENERATOR[value.trailing_zeros() as usize];
        value += 1;
    }
    table
};

const GROUPS: usize = 52;
const CHECKSUM_GROUPS: usize = 6;

/// Absorbs `groups`, and then that many zeros.
const fn checksum_of(mut checksum: u32, groups: &[u8], zeros: usize) -> u32 {
    let mut index = 0;
    while index < groups.len() + zeros {
        let group = if index < groups.len() { groups[index] as u32 } else { 0 };
        checksum = ((checksum & 0x1ff_ffff) << 5) ^ group ^ FEEDBACK[(checksum >> 25) as usize];
        index += 1;
    }
    checksum
}

const CHECKSUM_OF_ZEROS: u32 = {
    let prefix = [b'n' >> 5, b'r' >> 5, b'o' >> 5, 0, b'n' & 31, b'r' & 31, b'o' & 31];
    checksum_of(1, &prefix, GROUPS + CHECKSUM_GROUPS) ^ BECH32M
};

/// The checksum is linear. This is what each value adds to it in each place, so that no step waits for the last.
static CONTRIBUTIONS: [[u32; 32]; GROUPS] = {
    let (mut table, mut cell) = ([[0; 32]; GROUPS], 0);
    while cell < GROUPS * 32 {
        let (place, value) = (cell / 32, cell % 32);
        table[place][value] = checksum_of(0, &[value as u8], GROUPS - 1 - place + CHECKSUM_GROUPS);
        cell += 1;
    }
    table
};

pub(crate) fn plain_text(key_hash: &Hash) -> [u8; PLAIN_LENGTH] {
    let mut text = [0; PLAIN_LENGTH];
    text[..4].copy_from_slice(b"nro1");
    let mut checksum = CHECKSUM_OF_ZEROS;
    for (index, letter) in text[4..56].iter_mut().enumerate() {
        let (byte, bit) = (index * 5 / 8, index * 5 % 8);
        let pair = u16::from_be_bytes([key_hash.0[byte], key_hash.0.get(byte + 1).copied().unwrap_or(0)]);
        let group = (pair >> (11 - bit)) as u8 & 31;
        checksum ^= CONTRIBUTIONS[index][usize::from(group)];
        *letter = ALPHABET[usize::from(group)];
    }
    for (index, letter) in text[56..].iter_mut().enumerate() {
        *letter = ALPHABET[(checksum >> (25 - 5 * index)) as usize & 31];
    }
    text
}

#[cfg(test)]
mod tests {
    use bech32::{Bech32m, Hrp};

    use super::*;

    #[test]
    fn it_is_what_the_general_encoder_gives() {
        let hashes = (0..5_000u32).map(|seed| Hash::of(&seed.to_le_bytes()));
        for hash in hashes.chain([Hash([0; 32]), Hash([255; 32])]) {
            let general = bech32::encode::<Bech32m>(Hrp::parse_unchecked("nro"), &hash.0).unwrap();
            assert_eq!(plain_text(&hash), general.as_bytes());
        }
    }
}
