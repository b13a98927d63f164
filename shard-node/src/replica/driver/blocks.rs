//! Building, judging and logging the blocks of one height.

use std::time::Duration;

use neurochain_ledger::{BlockBuilder, BlockError, Executed, execute_with};
use neurochain_shared::{Delivery, Hash};

use crate::consensus::Verdict;
use crate::replica::BlockWrite;
use crate::replica::context::{Checked, Context};

/// How far a header's time may be ahead of our clock before its proposal has to wait.
const CLOCK_TOLERANCE_MS: u64 = 500;

/// Builds our block for `round` from the mempool.
pub(super) fn build(cx: &mut Context, round: u32) -> Result<Hash, BlockError> {
    let state = cx.chain.state();
    let last_commit = cx
        .chain
        .tip_certificate()
        .filter(|_| state.tip_has_certificate())
        .map(|certificate| cx.votes.last_commit(state, certificate));
    let mut builder = BlockBuilder::new_knowing(state, round, last_commit, |set, signed| cx.votes.has(set, signed))?;
    if round > 0 {
        // The quorum that seemed to be there without some checkers may not be, and only a block would show who is gone.
        cx.mempool.deliveries.review(|delivery| cx.checks.passes_everywhere(delivery, state, cx.peers));
    }
    let failed = cx.proposals.proposed_rounds_before(round);
    cx.mempool.fill(state, &mut builder, |delivered| cx.flow.ration(delivered, failed, cx.now.elapsed));
    let executed = builder.finish(cx.now.unix_ms);
    let block = executed.block().header.hash();
    let candidate = cx.proposals.add_block(executed.block().clone());
    candidate.verdict = Some(Verdict::Valid(Box::new(executed)));
    log_body(cx, &block);
    Ok(block)
}

/// How long a block must wait for our clock before it is judged. `None` until it is here.
///
/// Two blocks never wait, or clocks that were fast and are now right would halt the shard: one with
/// the least time that the rules allow, and one that a quorum prevoted in an earlier round.
pub(super) fn wait_for(cx: &Context, round: u32, block: &Hash) -> Option<Duration> {
    let time_ms = cx.proposals.candidate(block).filter(|candidate| candidate.can_be_judged())?.header.time_ms;
    let early_ms = time_ms.saturating_sub(cx.now.unix_ms.saturating_add(CLOCK_TOLERANCE_MS));
    let is_exempt = || {
        time_ms <= cx.chain.state().tip().time_ms.saturating_add(1)
            || cx.votes.current().polkas().any(|(since, prevoted)| since < round && prevoted == *block)
    };
    Some(Duration::from_millis(if early_ms > 0 && !is_exempt() { early_ms } else { 0 }))
}

/// Whether the block is valid. It runs only the first time.
pub(super) fn judge(cx: &mut Context, block: &Hash) -> bool {
    let Some(candidate) = cx.proposals.candidate_mut(block) else { return false };
    if let (None, Some(whole)) = (&candidate.verdict, candidate.block()) {
        let (result, proposer, height) = (
            execute_with(cx.chain.state(), whole, &Checked(cx.ingress, cx.votes)),
            whole.header.proposer,
            whole.header.height,
        );
        match &result {
            Err(error @ BlockError::StateDivergence { .. }) => {
                tracing::error!("STATE DIVERGENCE from {proposer} at height {height}: {error}")
            }
            Err(error) => tracing::warn!("the block of {proposer} at height {height} is invalid: {error}"),
            Ok(_) => {}
        }
        candidate.verdict = Some(result.map_or(Verdict::Invalid, |executed| Verdict::Valid(Box::new(executed))));
    }
    let is_valid = matches!(candidate.verdict, Some(Verdict::Valid(_)));
    if is_valid {
        log_body(cx, block);
    }
    is_valid
}

/// The deliveries for which the check keeps our vote from a valid block.
pub(super) fn objections(cx: &mut Context, block: &Hash) -> Vec<Delivery> {
    let verdict = cx.proposals.candidate(block).and_then(|candidate| candidate.verdict.as_ref());
    let Some(Verdict::Valid(executed)) = verdict else { return Vec::new() };
    let objections = cx.checks.objections(cx.chain.state(), executed);
    cx.checks.seek(&cx.mempool.deliveries, cx.now.elapsed);
    objections
}

/// No objection stands against a block that a quorum prevoted, or checking nodes that are down could halt the shard.
pub(super) fn is_objected_to(cx: &Context, block: &Hash, objections: &[Delivery]) -> bool {
    objections.iter().any(|delivery| !cx.checks.passes(delivery))
        && cx.votes.current().polkas().all(|(_, prevoted)| prevoted != *block)
}

pub(super) fn run_decided(cx: &mut Context, block: &Hash) -> Option<Result<Executed, BlockError>> {
    let candidate = cx.proposals.candidate_mut(block)?;
    let executed = match candidate.verdict.take_if(|verdict| matches!(verdict, Verdict::Valid(_))) {
        Some(Verdict::Valid(executed)) => Ok(*executed),
        _ => execute_with(cx.chain.state(), candidate.block()?, &Checked(cx.ingress, cx.votes)),
    };
    Some(executed.inspect(|_| log_body(cx, block)))
}

/// A body is durable before we vote for it, or a power cut could leave all locked on a block that nobody has.
pub(super) fn log_body(cx: &mut Context, block: &Hash) {
    if let Some(candidate) = cx.proposals.candidate_mut(block).filter(|candidate| !candidate.is_logged) {
        cx.effects.blocks.extend(candidate.block().map(|whole| BlockWrite::Body(Box::new(whole.clone()))));
        candidate.is_logged = true;
    }
}
