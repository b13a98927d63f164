//! Addresses, amounts, shard assignment and the proposer draw.

use bech32::{Bech32, Bech32m, ByteIterExt, Fe32, Fe32IterExt, Hrp};
use neurochain_shared::{
    Address, AddressError, Amount, AmountError, Governed, Hash, Member, Total, ValidatorSet, shard_of,
};
use neurochain_testkit::fixture;

const NRO: Hrp = Hrp::parse_unchecked("nro");

fn sample() -> Address {
    Address::from_key_hash(Hash::of(b"sample"))
}

#[test]
fn an_address_reads_back_in_any_case_and_with_spaces() {
    for address in [sample(), sample().validator()] {
        for text in [address.to_string(), address.to_string().to_uppercase(), format!(" \t{address}\u{a0}\r\n")] {
            assert_eq!(text.parse(), Ok(address));
        }
    }
    assert_eq!(sample().validator().to_string(), format!("{}.node", sample()));
}

#[test]
fn every_mistyped_character_is_caught() {
    let text = sample().to_string();
    for at in 0..text.len() {
        for typed in ('0'..='9').chain('a'..='z').chain(['.', 'é']).filter(|typed| !text[at..].starts_with(*typed)) {
            let mistyped = format!("{}{typed}{}", &text[..at], &text[at + 1..]);
            assert!(mistyped.parse::<Address>().is_err(), "{mistyped}");
        }
    }
}

#[test]
fn a_bad_address_names_its_fault() {
    let text = sample().to_string();
    let old_checksum = bech32::encode::<Bech32>(NRO, &sample().key_hash().0).unwrap();
    for (text, fault) in [
        (String::new(), AddressError::Prefix),
        (text.replace("nro1", "btc1"), AddressError::Prefix),
        (text[..61].into(), AddressError::Length(61)),
        (format!("{text}.node.node"), AddressError::Length(67)),
        (format!("{}b", &text[..61]), AddressError::Character),
        (old_checksum, AddressError::Checksum),
    ] {
        assert_eq!(text.parse::<Address>(), Err(fault), "{text}");
    }
}

#[test]
fn spare_bits_give_an_account_no_second_name() {
    for spare in 0..16 {
        let mut groups: Vec<_> = sample().key_hash().0.into_iter().bytes_to_fes().collect();
        groups[51] += Fe32::try_from(spare as u8).unwrap();
        let text: String = groups.into_iter().with_checksum::<Bech32m>(&NRO).chars().collect();
        assert_eq!(text.parse::<Address>().ok(), (spare == 0).then(sample));
    }
}

#[test]
fn a_shard_is_the_fnv_hash_of_the_text() {
    for (text, shards, shard) in
        [("a", 3, 1), ("a", 16, 12), ("foobar", 16, 8), ("alice", 2, 1), ("alice", 16, 7), ("alice.node", 16, 11)]
    {
        assert_eq!(shard_of(text, shards), shard, "{text}");
    }
    assert_eq!(sample().validator().shard(61), shard_of(&format!("{}.node", sample()), 61));
}

#[test]
fn amounts_are_read_and_shown_exactly() {
    for (text, unro, shown) in [
        ("12.5", 12_500_000, "12.5 NRO"),
        (" 100 ", 100_000_000, "100 NRO"),
        (".000001", 1, "0.000001 NRO"),
        ("0", 0, "0 NRO"),
        ("18446744073709.551615", u64::MAX, "18446744073709.551615 NRO"),
    ] {
        assert_eq!(Amount::parse_nro(text), Ok(Amount(unro)));
        assert_eq!(Amount(unro).to_string(), shown);
    }
    assert_eq!(serde_json::to_string(&Total(1 << 64)).unwrap(), r#""18446744073709551616""#);
    assert_eq!(serde_json::from_str::<Amount>(r#""12500000""#).unwrap(), Amount(12_500_000));
    assert!(serde_json::from_str::<Amount>(r#""12.5""#).unwrap_err().to_string().contains("whole number of uNRO"));
}

#[test]
fn a_bad_amount_names_its_fault() {
    let refused = |text: &str, fault: fn(String) -> AmountError| {
        assert_eq!(Amount::parse_nro(text), Err(fault(text.into())));
    };
    refused("1.0000001", AmountError::TooManyDecimals);
    refused("1,000", AmountError::Comma);
    refused("18446744073709.551616", AmountError::TooLarge);
    for text in ["", ".", "-1", "+1", "1e3", "1.2.3", "1 000", "٣", "NaN"] {
        refused(text, AmountError::NotANumber);
    }
}

#[test]
fn an_unknown_parameter_is_quoted_safely() {
    let message = "\u{1b}[2J".repeat(1_000).parse::<Governed>().unwrap_err().to_string();
    assert!(message.contains("jail_blocks") && !message.contains('\u{1b}') && message.len() < 400, "{message}");
}

/// The stakes go to the members in the order of their addresses' text.
fn set(stakes: &[u64], round_robin: bool) -> ValidatorSet {
    let mut addresses: Vec<_> = (0..stakes.len()).map(|at| fixture::address(&at.to_string(), 0, 1)).collect();
    addresses.sort_by_key(ToString::to_string);
    let key = fixture::key("any").public_key().clone();
    let members =
        addresses.into_iter().zip(stakes).map(|(address, &power)| Member { address, key: key.clone(), power });
    ValidatorSet::new(0, round_robin, members.rev().collect()).unwrap()
}

#[test]
fn the_proposer_draw_gives_the_agreed_values() {
    let draws = [(1, 0), (1, 1), (2, 0), (3, 0), (10_000, 7), (1 << 40, 300)];
    let unit = 10_000_000_000;
    for (stakes, expected) in [
        ([unit; 4], [0, 3, 1, 2, 1, 2]),
        ([unit, 2 * unit, 3 * unit, 4 * unit], [0, 2, 1, 0, 2, 2]),
        ([1, 2, 3, 4], [0, 2, 1, 0, 2, 2]),
    ] {
        let set = set(&stakes, false);
        for ((height, round), index) in draws.into_iter().zip(expected) {
            assert_eq!(set.proposer(height, round), &set.members()[index], "{stakes:?} at {height}/{round}");
        }
    }
}

#[test]
fn twice_the_stake_proposes_twice_as_often() {
    let set = set(&[10_000_000_001, 20_000_000_000, 10_000_000_000], false);
    for (member, expected) in set.members().iter().zip([10_000, 20_000, 10_000]) {
        let turns = (1..=40_000).filter(|height| set.proposer(*height, 0).address == member.address).count();
        assert!(turns.abs_diff(expected) < 300, "{turns} turns where {expected} are expected");
    }
}

#[test]
fn a_set_that_carries_on_takes_turns() {
    let set = set(&[1, 1_000, 1], true);
    for (height, round, index) in [(1, 0, 1), (2, 0, 2), (2, 1, 0), (u64::MAX, u32::MAX, 0)] {
        assert_eq!(set.proposer(height, round), &set.members()[index]);
    }
}
