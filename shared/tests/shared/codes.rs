//! Refusal codes, statuses and standings survive the trip through text, also those of a later release.

use neurochain_proto as pb;
use neurochain_shared::{Amount, NodeStatus, Refusal, RefusalCode, Standing};

#[test]
fn every_name_reads_back() {
    for code in RefusalCode::KNOWN {
        let refusal = Refusal::new(code.clone(), "why");
        assert_eq!(Refusal::from(pb::Refusal::from(refusal.clone())), refusal);
    }
    for status in NodeStatus::KNOWN {
        assert_eq!(serde_json::from_value::<NodeStatus>(status.as_str().into()).unwrap(), *status);
    }
}

#[test]
fn a_code_of_a_later_release_keeps_its_name_and_whether_it_passes() {
    let message = pb::Refusal { code: "channel_paused".into(), message: "wait\u{1b}[2J".into(), retryable: true };
    let refusal = Refusal::from(message.clone());
    assert!(refusal.is_passing());
    assert_eq!(refusal.to_string(), "wait\\u{1b}[2J (channel_paused)");
    assert_eq!(pb::Refusal::from(refusal), message);
    assert_eq!(serde_json::to_value(NodeStatus::from("resting")).unwrap(), "resting");
}

#[test]
fn a_standing_is_read_from_its_sentence() {
    let (small, large) = (Amount(1_500_001), Amount::from_nro(10_000));
    for standing in [
        Standing::Active,
        Standing::Leaving { last_height: 200 },
        Standing::CarryingOn,
        Standing::Joining { first_height: 201 },
        Standing::Jailed { until: 7, shortfall: Amount::ZERO },
        Standing::Jailed { until: 7, shortfall: small },
        Standing::TooLittleStake { stake: small, min_stake: large },
        Standing::Outranked { smallest_stake: large },
        Standing::NotRegistered,
        Standing::Other("in the set until height 9, unless it stays away".into()),
    ] {
        assert_eq!(Standing::from(standing.to_string().as_str()), standing);
    }
}
