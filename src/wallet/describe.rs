//! All that a signature agrees to, read from the very bytes that are signed.

use std::fmt;

use neurochain_shared::limits::MAX_ACCOUNT_KEYS;
use neurochain_shared::{Action, Address, Amount, DelegationAction, Genesis, Hash, Intent, Resumption, ShardId, Total};
use neurochain_wallet::{Bundle, printable};
use serde::Serialize;
use serde_json::{Value, json};

use super::show;

#[derive(Serialize)]
pub struct Description {
    genesis_hash: Hash,
    /// `None` without a network file, as is `fee_pays_for`.
    network: Option<String>,
    shard: ShardId,
    account: Address,
    transactions: Vec<Described>,
    /// What leaves the balance, apart from the fees.
    total: Total,
    fees: Total,
    fee_pays_for: Option<usize>,
    signed_by: Vec<Address>,
}

#[derive(Serialize)]
struct Described {
    id: Hash,
    nonce: u64,
    fee: Amount,
    valid_until: Option<u64>,
    action: Value,
    #[serde(skip)]
    words: String,
}

/// At the genesis's fees.
pub fn signatures_paid_for(bundle: &Bundle, genesis: &Genesis) -> usize {
    let pays = |intent: &Intent, count| intent.fee >= genesis.spec().parameters.min_fee_signed(&intent.action, count);
    (1..=MAX_ACCOUNT_KEYS).take_while(|count| bundle.intents().iter().all(|intent| pays(intent, *count))).count()
}

impl Description {
    pub fn of(bundle: &Bundle, genesis: Option<&Genesis>) -> Self {
        let describe = |intent: &Intent| {
            let ((action, words), &Intent { nonce, fee, last_valid_height, .. }) = (action(&intent.action), intent);
            Described { id: intent.id(), nonce, fee, valid_until: last_valid_height, action, words }
        };
        let intents = bundle.intents();
        Self {
            genesis_hash: intents[0].domain.genesis_hash,
            network: genesis.map(|genesis| genesis.spec().name.clone()),
            shard: intents[0].domain.shard,
            account: bundle.sender(),
            transactions: intents.iter().map(describe).collect(),
            total: intents.iter().fold(Total(0), |total, intent| total + intent.action.spends()),
            fees: intents.iter().map(|intent| intent.fee).sum(),
            fee_pays_for: genesis.map(|genesis| signatures_paid_for(bundle, genesis)),
            signed_by: bundle.signers(),
        }
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.network.as_deref().map(|name| format!("{}, ", printable(name))).unwrap_or_default();
        writeln!(f, "network   {name}genesis {}", self.genesis_hash)?;
        writeln!(f, "account   {}, on shard {}", self.account, self.shard)?;
        for Described { id, nonce, fee, valid_until, words, .. } in &self.transactions {
            let expiry = valid_until.map_or("never".into(), |height| format!("after height {height}"));
            writeln!(f, "\nid        {id}\nnonce     {nonce}\nfee       {fee}\nexpires   {expiry}\n{words}")?;
        }
        write!(f, "\ntotal     {}, and {} in fees", self.total, self.fees)?;
        if let Some(count) = self.fee_pays_for {
            write!(f, ", which pay for {count} signature{}", if count == 1 { "" } else { "s" })?;
        }
        self.signed_by.iter().try_for_each(|key| write!(f, "\nsigned by {key}"))
    }
}

/// As JSON and in words. It has no arm for "any other", so that nobody signs what was not shown.
fn action(action: &Action) -> (Value, String) {
    let does = |value: Value, words: String| (value, format!("does      {words}"));
    match action {
        Action::Pay(outputs) => {
            let values: Vec<_> =
                outputs.iter().map(|it| json!({ "to": it.to, "amount": it.amount, "memo": it.memo })).collect();
            let lines = outputs.iter().map(|output| match output.memo.as_str() {
                "" => format!("pays      {}  {}", output.to, output.amount),
                memo => format!("pays      {}  {}  memo: {}", output.to, output.amount, printable(memo)),
            });
            (json!({ "kind": "pay", "outputs": values }), lines.collect::<Vec<_>>().join("\n"))
        }
        Action::SetKeys(new) => {
            let keys = new.keys().expect("a bundle's actions are well formed");
            let value =
                json!({ "kind": "set_keys", "threshold": keys.threshold(), "keys": Vec::from_iter(keys.keys()) });
            does(value, format!("replace all of the account's keys\n{}", show::keys("new keys", &keys)))
        }
        Action::Register { key, stake } => {
            let key = key.public_key.hash();
            let value = json!({ "kind": "register", "consensus_key_hash": key, "stake": stake });
            does(value, format!("register a validator with a stake of {stake} and consensus key {key}"))
        }
        Action::Stake(amount) => does(json!({ "kind": "stake", "amount": amount }), format!("stake {amount}")),
        Action::Unbond(amount) => does(json!({ "kind": "unbond", "amount": amount }), format!("unbond {amount}")),
        Action::ReplaceKey(key) => {
            let key = key.public_key.hash();
            does(json!({ "kind": "replace_key", "consensus_key_hash": key }), format!("vote with consensus key {key}"))
        }
        Action::Report(evidence) => {
            let offender = evidence.validator();
            does(json!({ "kind": "report", "validator": offender }), format!("report {offender} for double signing"))
        }
        &Action::Vote { parameter, value } => {
            let shown = if parameter.is_amount() { Amount(value).to_string() } else { value.to_string() };
            let value = json!({ "kind": "vote", "parameter": parameter.name(), "value": value.to_string() });
            does(value, format!("vote for {parameter} = {shown}"))
        }
        Action::AcceptRestart(proof) => {
            let (shard, restart) = (proof.header.shard, proof.header.hash());
            let value = json!({ "kind": "accept_restart", "shard": shard, "restart": restart });
            does(value, format!("vote to accept restart {restart} of shard {shard}"))
        }
        Action::Delegation(action) => {
            let (value, words) = delegation(action);
            does(value, words)
        }
        Action::Pause(shard) => {
            does(json!({ "kind": "pause", "shard": shard }), format!("vote to pause the channel with shard {shard}"))
        }
        Action::Resume(resumption) => {
            let Resumption { counterparty, forgiven_height, trusted_set, generation } = &**resumption;
            let set = trusted_set.as_ref().map(|set| set.id().hash);
            let mut words = format!(
                "vote to open the channel with shard {counterparty}, forgiving it up to height {forgiven_height}"
            );
            words.extend(set.map(|set| format!(", trusting its validator set {set}")));
            words.extend(generation.map(|generation| format!(", realigned as generation {generation}")));
            let value = json!({
                "kind": "resume", "shard": counterparty, "forgiven_height": forgiven_height, "trusted_set": set,
                "generation": generation,
            });
            does(value, words)
        }
    }
}

fn delegation(action: &DelegationAction) -> (Value, String) {
    let part = |amount: &Option<Amount>| amount.map_or("the whole stake".into(), |amount| amount.to_string());
    match action {
        DelegationAction::Delegate { validator, amount } => (
            json!({ "kind": "delegate", "validator": validator, "amount": amount }),
            format!("delegate {amount} to {validator}"),
        ),
        DelegationAction::Undelegate { validator, amount } => (
            json!({ "kind": "undelegate", "validator": validator, "amount": amount }),
            format!("take {} back from {validator}", part(amount)),
        ),
        DelegationAction::Redelegate { from, to, amount } => (
            json!({ "kind": "redelegate", "from": from, "to": to, "amount": amount }),
            format!("move {} from {from} to {to}", part(amount)),
        ),
        DelegationAction::ClaimRewards(validators) => {
            let lines: String = validators.iter().map(|validator| format!("\n          {validator}")).collect();
            (json!({ "kind": "claim_rewards", "validators": validators }), format!("take the rewards from{lines}"))
        }
        DelegationAction::Describe { name, commission_bps } => {
            let mut words = String::from("describe the validator");
            words.extend(commission_bps.map(|bps| format!("\n          commission: {}.{:02}%", bps / 100, bps % 100)));
            words.extend(name.as_deref().map(|name| format!("\n          name: {}", printable(name))));
            (json!({ "kind": "describe", "name": name, "commission_bps": commission_bps }), words)
        }
    }
}
