//! Votes, proposals and certificates count only from the right members, on the right chain.

use neurochain_shared::{
    Amount, Certificate, CertificateError, DomainError, Hash, Header, LightClient, Member, MlDsa65, Proposal,
    TrustError, ValidatorSet, Vote, VoteError, VoteKind,
};
use neurochain_testkit::fixture::{Fixture, cast, certify, secret_of};

fn first_header(fixture: &Fixture, shard: u32) -> (Header, ValidatorSet) {
    let chain = fixture.chain(shard);
    (chain.begin().finish(0).block().header.clone(), chain.state().set().clone())
}

fn verify(fixture: &Fixture, certificate: &Certificate) -> Result<(), CertificateError> {
    let (header, set) = first_header(fixture, 0);
    certificate.verify(fixture.network().domain(0), 1, header.hash(), &set, &MlDsa65)
}

fn signed_by<'a>(fixture: &Fixture, signers: impl IntoIterator<Item = &'a Member>) -> Certificate {
    certify(&fixture.network(), &first_header(fixture, 0).0, signers).certificate
}

#[test]
fn exactly_two_thirds_is_no_quorum_and_one_unro_more_is() {
    let third = Amount::from_nro(10_000);
    for (larger, outcome) in [
        (Amount(2 * third.0), Err(CertificateError::NoQuorum { signed: 2 * third.0, needed: 2 * third.0 + 1 })),
        (Amount(2 * third.0 + 1), Ok(())),
    ] {
        let fixture = Fixture::builder().stakes([larger, third]).build();
        let set = first_header(&fixture, 0).1;
        let certificate = signed_by(&fixture, set.members().iter().filter(|member| member.power == larger.0));
        assert_eq!(verify(&fixture, &certificate), outcome);
    }
}

#[test]
fn repeated_and_foreign_signers_are_refused() {
    let fixture = Fixture::new(2, 4);
    let (ours, theirs) = (first_header(&fixture, 0).1, first_header(&fixture, 1).1);
    let ([a, b, c, _], stranger) = (ours.members().first_chunk().unwrap(), &theirs.members()[0]);
    let outcome = |signers: &[&Member]| verify(&fixture, &signed_by(&fixture, signers.iter().copied()));
    assert_eq!(outcome(&[c, a, b]), Ok(()));
    assert_eq!(outcome(&[a, b, a]), Err(CertificateError::RepeatedSigner(a.address)));
    assert_eq!(outcome(&[a, b, c, stranger]), Err(CertificateError::ForeignSigner(stranger.address)));
    assert!(matches!(outcome(&[]), Err(CertificateError::NoQuorum { signed: 0, .. })));
}

#[test]
fn a_vote_for_anything_else_spoils_a_certificate() {
    let fixture = Fixture::new(2, 4);
    let (network, (header, set)) = (fixture.network(), first_header(&fixture, 0));
    let domain = network.domain(0);
    let right = Vote { domain, height: 1, round: 0, kind: VoteKind::Precommit, block: Some(header.hash()) };
    let [a, b, c, _] = set.members().first_chunk().unwrap();
    for wrong in [
        Vote { round: 1, ..right },
        Vote { height: 2, ..right },
        Vote { kind: VoteKind::Prevote, ..right },
        Vote { block: None, ..right },
        Vote { domain: network.domain(1), ..right },
        Vote { domain: Fixture::builder().name("other").build().network().domain(0), ..right },
    ] {
        let votes = [(a, right), (b, right), (c, wrong)].map(|(member, vote)| cast(&network, member, vote));
        let refusal = CertificateError::BadSignature { signer: c.address, round: 0 };
        assert_eq!(verify(&fixture, &Certificate::new(0, votes)), Err(refusal), "{wrong:?}");
    }
}

#[test]
fn a_vote_of_another_shard_network_or_signer_is_refused() {
    let fixture = Fixture::new(2, 4);
    let (network, set) = (fixture.network(), first_header(&fixture, 0).1);
    let (member, stranger) = (&set.members()[0], first_header(&fixture, 1).1.members()[0].clone());
    let check = |member, domain| {
        let vote = Vote { domain, height: 1, round: 0, kind: VoteKind::Prevote, block: None };
        cast(&network, member, vote).verify(&network, 0, &set)
    };
    assert_eq!(check(member, network.domain(0)), Ok(()));
    assert_eq!(check(member, network.domain(1)), Err(DomainError::Shard { signed: 1, expected: 0 }.into()));
    let elsewhere = Fixture::builder().name("other").build().network().domain(0);
    assert!(matches!(check(member, elsewhere), Err(VoteError::Domain(DomainError::Network { .. }))));
    assert_eq!(check(&stranger, network.domain(0)), Err(VoteError::NotAMember(stranger.address)));
    let impostor = Member { key: stranger.key.clone(), ..member.clone() };
    assert_eq!(check(&impostor, network.domain(0)), Err(VoteError::BadSignature(member.address)));
}

#[test]
fn only_the_rounds_proposer_may_propose() {
    let fixture = Fixture::new(2, 4);
    let (network, set) = (fixture.network(), first_header(&fixture, 0).1);
    let proposal = Proposal { domain: network.domain(0), height: 1, round: 2, pol_round: None, block: Hash::default() };
    let check =
        |proposal: Proposal, by: &Member| proposal.sign(&secret_of(&by.key), &MlDsa65).verify(&network, 0, &set);
    let proposer = set.proposer(1, 2);
    for member in set.members() {
        assert_eq!(check(proposal, member).is_ok(), member == proposer);
    }
    let from_its_own_round = Proposal { pol_round: Some(2), ..proposal };
    assert_eq!(check(from_its_own_round, proposer), Err(VoteError::PolRound { round: 2, pol_round: 2 }));
}

#[test]
fn a_light_client_trusts_only_its_own_shards_set() {
    let fixture = Fixture::new(2, 4);
    let (network, client) = (fixture.network(), LightClient::from_genesis(&fixture.genesis, 0).unwrap());
    let ((header, set), (foreign, foreign_set)) = (first_header(&fixture, 0), first_header(&fixture, 1));
    let check = |header: &Header, by: &ValidatorSet| client.verify(&network, &certify(&network, header, by.members()));
    assert_eq!(check(&header, &set), Ok(()));
    assert_eq!(check(&foreign, &foreign_set), Err(TrustError::WrongShard { found: 1, expected: 0 }));
    assert_eq!(check(&Header { shard: 0, ..foreign }, &foreign_set), Err(TrustError::ForeignSet));
    assert!(matches!(check(&header, &foreign_set), Err(TrustError::Certificate(CertificateError::ForeignSigner(_)))));
}
