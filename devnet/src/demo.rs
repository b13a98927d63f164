//! The demonstration: on a throwaway devnet, one transfer is credited and one is refunded.

use std::time::Duration;

use neurochain_shared::{Action, Amount, Output, TransactionStatus, TransferState};
use neurochain_wallet::{Audit, Client, Progress};
use serde::Serialize;

use super::{ALL, AccountEntry, Devnet, DevnetError, Layout, Plan, Program, RELAYER};

const AMOUNT: Amount = Amount::from_nro(25);
const PATIENCE: Duration = Duration::from_secs(60);
const BLOCK_MS: u32 = 200;
/// Ten empty blocks at the default pace would take 20 seconds.
const EMPTY_BLOCK_MS: u32 = 600;

pub enum Step<'a> {
    Starting(&'a Layout),
    Sending { from: &'a AccountEntry, to: &'a AccountEntry, amount: Amount },
    Moved(&'a Progress),
    Balance(&'a AccountEntry, Amount),
    RelayerStopped,
}

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub credited: TransactionStatus,
    pub refunded: TransactionStatus,
    pub audit: Audit,
}

#[derive(Debug, thiserror::Error)]
pub enum DemoError {
    #[error(transparent)]
    Devnet(#[from] DevnetError),
    #[error(transparent)]
    Wallet(#[from] neurochain_wallet::Error),
    #[error("the transfer should have been {expected}, and was {found}")]
    WrongEnd { expected: TransferState, found: TransferState },
}

/// However it ends, also if it is dropped halfway, its processes and its folder are gone.
pub async fn run(program: Program, mut show: impl FnMut(Step)) -> Result<Summary, DemoError> {
    let dir = tempfile::Builder::new().prefix("neurochain-demo-").tempdir().map_err(DevnetError::from)?;
    let devnet = Devnet::create(dir.path(), &Plan::new(2, 4).pace(BLOCK_MS, EMPTY_BLOCK_MS), program)?;
    let layout = devnet.layout();
    show(Step::Starting(layout));
    devnet.start(ALL).await?;
    let client = Client::new(&layout.network_file().map_err(DevnetError::from)?)?;
    let parties = [&layout.accounts[0], &layout.accounts[1]];

    let credited = transfer(&client, parties, 0, &mut show).await?;
    require(TransferState::Credited, &credited)?;
    devnet.stop(RELAYER).await?;
    show(Step::RelayerStopped);
    let refunded = transfer(&client, parties, 1, &mut show).await?;
    require(TransferState::Refunded, &refunded)?;
    Ok(Summary { credited, refunded, audit: client.audit().await? })
}

async fn transfer(
    client: &Client,
    [from, to]: [&AccountEntry; 2],
    nonce: u64,
    show: &mut impl FnMut(Step),
) -> Result<TransactionStatus, neurochain_wallet::Error> {
    show(Step::Sending { from, to, amount: AMOUNT });
    let action = Action::Pay(vec![Output::new(to.address, AMOUNT)]);
    let transaction = client.sign(&from.signer()?.key, from.address, nonce, action)?;
    for result in client.submit(std::slice::from_ref(&transaction)).await? {
        result.map_err(neurochain_wallet::Error::Refused)?;
    }
    let outcome = client.wait(&transaction, PATIENCE, |progress| show(Step::Moved(progress))).await?;
    for party in [from, to] {
        show(Step::Balance(party, client.account(party.address).await?.account.balance));
    }
    Ok(outcome.status)
}

fn require(expected: TransferState, status: &TransactionStatus) -> Result<(), DemoError> {
    if status.state == expected { Ok(()) } else { Err(DemoError::WrongEnd { expected, found: status.state }) }
}
