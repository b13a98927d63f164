//! What a new transaction pays in fees, and how long it is valid.

use std::ops::Range;

use neurochain_proto as pb;
use neurochain_shared::{Action, Amount, DecodeError, Genesis, Governed, Parameters, ShardId};

use super::Declined;
use crate::endpoints::{Node, answer};
use crate::{Client, Error};

/// The blocks for which a transaction is valid. The number is drawn at random, so that two machines which sign an
/// equal payment make different transactions, and neither takes the other's for its own.
const VALID_BLOCKS: Range<u64> = 2_000..12_000;
/// Up to this many times the genesis's fee, the nodes' word is taken. A higher fee needs a proof.
const MAX_ASKED_FACTOR: u64 = 10;
/// A chosen fee above both of these is taken for a slip, such as uNRO typed for NRO.
const MAX_CHOSEN_FACTOR: u64 = 100;
const MAX_CHOSEN_FEE: Amount = Amount::from_nro(1);

/// The user's choices for each transaction that is signed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    /// `None` for the least that the shard takes.
    pub fee: Option<Amount>,
    pub allows_high_fee: bool,
    /// The last height at which a block may include it. `None` for some thousand blocks from now.
    pub valid_until: Option<u64>,
    /// Says that no transaction which the journal does not know was this reference or list.
    pub trusts_journal: bool,
}

/// A shard's fee parameters, in the genesis and as its nodes report them now.
#[derive(Clone, Debug)]
pub struct Fees {
    genesis: Parameters,
    reported: Vec<Parameters>,
    /// Only if a node reports more than its word is taken for.
    proven: Option<Parameters>,
    signatures: usize,
}

impl Terms {
    pub(super) fn last_valid_height(&self, height: u64) -> Result<u64, Declined> {
        match self.valid_until {
            Some(valid_until) if valid_until <= height => Err(Declined::PastValidity { valid_until }),
            Some(valid_until) => Ok(valid_until),
            None => {
                let random = getrandom::u64().expect("the system gives random numbers");
                Ok(height.saturating_add(VALID_BLOCKS.start + random % (VALID_BLOCKS.end - VALID_BLOCKS.start)))
            }
        }
    }
}

impl Fees {
    /// For a machine that is offline.
    pub fn of_genesis(genesis: &Genesis) -> Self {
        Self { genesis: genesis.spec().parameters, reported: Vec::new(), proven: None, signatures: 1 }
    }

    /// For a transaction that several keys sign.
    pub fn for_signatures(self, signatures: usize) -> Self {
        Self { signatures, ..self }
    }

    pub async fn ask(client: &Client, shard: ShardId) -> Result<Self, Error> {
        let genesis = client.genesis().spec().parameters;
        let question = |node: Node| async move {
            let governed = answer(node.grpc().get_validators(pb::GetValidatorsRequest::default())).await?.parameters;
            let mut parameters = genesis;
            // The first release's nodes list no fees.
            for part in fee_parts() {
                if let Some((field, value)) = parameters.get_mut(part).zip(governed.get(part.name())) {
                    *field = *value;
                }
            }
            parameters.check().map_err(DecodeError::new)?;
            Ok(parameters)
        };
        let reported = client.endpoints(shard)?.ask_all(question, |_| true).await?;
        let is_within = |asked: &Parameters, factor: u64, known: &Parameters| {
            fee_parts().all(|part| asked.get(part) <= known.get(part).map(|fee| fee.saturating_mul(factor)))
        };
        let is_modest = |asked: &Parameters| is_within(asked, MAX_ASKED_FACTOR, &genesis);
        let suffices =
            |proven: &Parameters| reported.iter().any(|asked| is_modest(asked) || is_within(asked, 1, proven));
        let proven = if reported.iter().all(is_modest) { None } else { client.await_parameters(shard, suffices).await };
        Ok(Self { genesis, reported, proven, signatures: 1 })
    }

    pub fn of(&self, action: &Action, terms: &Terms) -> Result<Amount, Declined> {
        let usual = self.genesis.min_fee_signed(action, self.signatures);
        let mut asked: Vec<_> =
            self.reported.iter().map(|parameters| parameters.min_fee_signed(action, self.signatures)).collect();
        asked.sort();
        let most = Amount(usual.0 * MAX_ASKED_FACTOR).max(self.known(action));
        let plausible = &asked[..asked.partition_point(|fee| *fee <= most)];
        match (terms.fee, asked.first().copied()) {
            (Some(fee), Some(least)) if fee < least => Err(Declined::FeeTooLow { fee, least }),
            (Some(fee), _) if self.is_absurd(fee, action, terms) => {
                Err(Declined::FeeTooHigh { fee, usual: self.known(action) })
            }
            (Some(fee), _) => Ok(fee),
            (None, None) => Ok(usual),
            // The middle one, so that one node of three can neither raise it nor get the payment refused.
            (None, Some(_)) if !plausible.is_empty() => Ok(plausible[plausible.len() / 2]),
            (None, Some(fee)) if terms.allows_high_fee => Ok(fee),
            (None, Some(fee)) => Err(Declined::NodesAskTooMuch { fee, usual }),
        }
    }

    pub(super) fn is_absurd(&self, fee: Amount, action: &Action, terms: &Terms) -> bool {
        !terms.allows_high_fee && fee > MAX_CHOSEN_FEE && fee.0 > self.known(action).0 * MAX_CHOSEN_FACTOR
    }

    /// The least fee, on no node's word.
    fn known(&self, action: &Action) -> Amount {
        self.proven.unwrap_or(self.genesis).min_fee_signed(action, self.signatures)
    }
}

fn fee_parts() -> impl Iterator<Item = Governed> {
    Governed::ALL.into_iter().filter(|parameter| parameter.is_fee())
}

/// What a mempool asks for replacing a transaction with this fee.
pub(super) fn outbidding(fee: Amount) -> Amount {
    Amount(fee.0.saturating_add(fee.0.div_ceil(10)))
}

#[cfg(test)]
mod tests {
    use neurochain_shared::{Address, Hash, Output};

    use super::*;

    /// The fee of a payment whose usual one is 1,000, where nodes ask for these.
    fn fee(asked: &[u64], fee: Option<u64>, allows_high_fee: bool) -> Result<u64, Declined> {
        fee_with_proof(None, asked, fee, allows_high_fee)
    }

    fn fee_with_proof(
        proven: Option<u64>,
        asked: &[u64],
        fee: Option<u64>,
        allows_high_fee: bool,
    ) -> Result<u64, Declined> {
        let genesis = Parameters::default();
        let asking = |fee: u64| Parameters { fee_base: Amount(fee - 100), ..genesis };
        let (reported, proven) = (asked.iter().copied().map(asking).collect(), proven.map(asking));
        let action = Action::Pay(vec![Output::new(Address::from_key_hash(Hash([1; 32])), Amount(1))]);
        let terms = Terms { fee: fee.map(Amount), allows_high_fee, ..Terms::default() };
        Fees { genesis, reported, proven, signatures: 1 }.of(&action, &terms).map(|fee| fee.0)
    }

    #[test]
    fn the_fee_follows_the_nodes_and_no_liar_sets_it() {
        assert_eq!(fee(&[], None, false), Ok(1_000));
        assert_eq!(fee(&[500], None, false), Ok(500));
        assert_eq!(fee(&[2_000, 9_000, 2_000], None, false), Ok(2_000));
        assert_eq!(fee(&[2_000, 101, 2_000], None, false), Ok(2_000));
        assert_eq!(fee(&[10_001, 1_000], None, false), Ok(1_000));
        assert!(matches!(fee(&[10_001], None, false), Err(Declined::NodesAskTooMuch { .. })));
        assert_eq!(fee(&[10_001], None, true), Ok(10_001));
    }

    #[test]
    fn a_proven_fee_is_paid_however_high_and_vouches_for_no_higher_one() {
        let voted = Some(5_000_000);
        assert_eq!(fee_with_proof(voted, &[5_000_000, 9_000_000], None, false), Ok(5_000_000));
        assert!(matches!(fee_with_proof(voted, &[5_000_001], None, false), Err(Declined::NodesAskTooMuch { .. })));
        assert_eq!(fee_with_proof(voted, &[5_000_000], Some(6_000_000), false), Ok(6_000_000));
    }

    #[test]
    fn equal_payments_signed_at_one_height_expire_at_different_ones() {
        let heights = (0..100).map(|_| Terms::default().last_valid_height(7).unwrap());
        let heights: std::collections::BTreeSet<_> = heights.collect();
        assert!(heights.len() > 80 && heights.iter().all(|height| (2_007..12_007).contains(height)), "{heights:?}");
    }

    #[test]
    fn a_chosen_fee_is_neither_too_low_nor_absurd() {
        assert_eq!(fee(&[50_000], Some(50_000), false), Ok(50_000));
        assert!(matches!(fee(&[1_000], Some(999), false), Err(Declined::FeeTooLow { .. })));
        assert_eq!(fee(&[], Some(1_000_000), false), Ok(1_000_000));
        assert!(matches!(fee(&[], Some(1_000_001), false), Err(Declined::FeeTooHigh { .. })));
        assert_eq!(fee(&[], Some(1_000_001), true), Ok(1_000_001));
    }
}
