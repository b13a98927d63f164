//! The proof that a transaction can never pay: another one, certified, with its nonce.

use neurochain_shared::ChangeKind;

use super::Part;
use crate::Client;
use crate::error::Fault;
use crate::history::read_feed;

impl Client {
    /// `false` says nothing: the part may have paid, or may yet.
    pub(super) async fn is_superseded(&self, part: &Part) -> bool {
        let Part { transaction, signed_after, .. } = part;
        let (sender, nonce, shard) = (transaction.sender, transaction.nonce, self.shard_of(transaction.sender));
        let question = |node: crate::endpoints::Node| async move {
            let height = node.status().await?.height;
            let entries = read_feed(node.clone(), sender, &signed_after.height.to_string(), height).await?;
            // Each nonce pays one fee. The feed only says where to look; the proof follows.
            let mut fees = entries.iter().filter(|entry| entry.kind == ChangeKind::Fee);
            let fee = nonce.checked_sub(signed_after.nonce).and_then(|earlier| fees.nth(earlier as usize));
            let rival = fee.and_then(|fee| fee.transaction).filter(|id| *id != transaction.id());
            let finding = self.finding(node, shard, rival.ok_or(Fault::Unproven)?, None).await?;
            let inclusion = finding.and_then(|finding| finding.inclusion);
            inclusion.filter(|proven| (proven.sender, proven.nonce) == (sender, nonce)).ok_or(Fault::Unproven)
        };
        match self.endpoints(shard) {
            Ok(endpoints) => endpoints.ask(question).await.is_ok(),
            Err(_) => false,
        }
    }
}
