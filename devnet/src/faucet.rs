//! The faucet: free coins for any page or program on this host.
//!
//! It is a client like any other, with a funded account on each shard, so no node has anything of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use neurochain_files::read_key;
use neurochain_server::{Origins, Protocol, Server};
use neurochain_shared::{Action, Address, Amount, Hash, Intent, Output, SecretKey, ShardId, TransferState};
use neurochain_wallet::{Client, Fees, Terms, intent};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::sync::Mutex;

use crate::layout::socket;
use crate::plan::ACCOUNTS_DIR;
use crate::refusal::{self, Refusal};
use crate::{DevnetError, Layout};

const USUAL_AMOUNT: Amount = Amount::from_nro(100);
const MAX_AMOUNT: Amount = Amount::from_nro(100_000);
const BLOCK_WAIT: Duration = Duration::from_secs(30);
const MAX_CONNECTIONS: usize = 64;
const MAX_BODY_BYTES: usize = 4 << 10;
const MEMO: &str = "faucet";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wish {
    pub address: Address,
    pub amount: Option<Amount>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Gift {
    pub id: Hash,
    pub shard: ShardId,
    pub amount: Amount,
    /// `Credited`, or `Pending` on a stepped devnet.
    pub state: TransferState,
}

pub struct Faucet {
    client: Client,
    /// By shard. The lock is held from choosing a nonce until a node has taken it.
    keys: Vec<Mutex<SecretKey>>,
    is_stepped: bool,
}

/// Within the devnet's folder.
pub(super) fn key_path(shard: ShardId) -> PathBuf {
    Path::new(ACCOUNTS_DIR).join(format!("faucet-{shard}.key"))
}

/// Has the running devnet of `dir` pay, and blocks until it has.
pub fn ask(dir: &Path, wish: &Wish) -> Result<Gift, DevnetError> {
    let url = Layout::read(dir)?.faucet.ok_or_else(|| DevnetError::NoFaucet(dir.into()))?;
    refusal::post(dir, &url, wish)
}

impl Faucet {
    /// Serves until the runtime ends. It does nothing for a devnet that was made without a faucet.
    pub async fn start(layout: &Layout) -> Result<(), DevnetError> {
        let Some(url) = &layout.faucet else { return Ok(()) };
        let address = socket(url).filter(|address| address.ip().is_loopback());
        let address = address.ok_or_else(|| DevnetError::NotLoopback(url.clone()))?;
        let taken = |_| DevnetError::PortTaken { name: "the faucet".into(), address };
        let (listener, network) = (TcpListener::bind(address).await.map_err(taken)?, layout.network_file()?);
        let keys = (0..layout.shards()).map(|shard| read_key(&layout.dir().join(key_path(shard))).map(Mutex::new));
        let client = Client::new(&network).map_err(|cause| DevnetError::Reported(cause.to_string()))?;
        let faucet = Self { client, keys: keys.collect::<Result<_, _>>()?, is_stepped: network.stepped };

        let usage =
            async || malformed(r#"POST {"address": "nro1...", "amount": "1000000"} to /; the amount is optional"#);
        let routes = Router::new().route("/", post(answer).fallback(usage)).fallback(usage);
        let routes = routes.layer(DefaultBodyLimit::max(MAX_BODY_BYTES)).with_state(Arc::new(faucet));
        let origins = Origins::any();
        let server = Server { protocol: Protocol::Http, tls: None, max_connections: MAX_CONNECTIONS, rate: 0, origins };
        tokio::spawn(server.serve(listener, routes));
        Ok(())
    }

    /// It keeps no nonce of its own, so it is right after a revert too.
    async fn pay(&self, to: Address, amount: Amount) -> Result<Gift, Refusal> {
        let (client, shard) = (&self.client, self.client.shard_of(to));
        let action = Action::Pay(vec![Output { to, amount, memo: MEMO.into() }]);
        let fees = Fees::ask(client, shard).await.map_err(failed)?;
        let fee = fees.of(&action, &Terms::default()).map_err(failed)?;

        let key = self.keys[shard as usize].lock().await;
        let nonce = client.account(key.address()).await.map_err(failed)?.next_nonce;
        let unsigned = Intent { fee, ..intent(client.genesis(), key.address(), nonce, action) };
        let transaction = unsigned.sign(&key, client.genesis().network().scheme).map_err(malformed)?;
        let results = client.submit(std::slice::from_ref(&transaction)).await.map_err(failed)?;
        if let Some(refusal) = results.into_iter().find_map(Result::err) {
            let message = format!("the faucet of shard {shard} cannot pay: {}", refusal.message);
            return Err(Refusal(StatusCode::CONFLICT, "refused", message));
        }
        drop(key);

        let state = match self.is_stepped {
            true => TransferState::Pending,
            false => client.wait(&transaction, BLOCK_WAIT, |_| {}).await.map_err(failed)?.status.state,
        };
        Ok(Gift { id: transaction.id(), shard, amount, state })
    }
}

async fn answer(State(faucet): State<Arc<Faucet>>, body: Result<Bytes, BytesRejection>) -> Result<Json<Gift>, Refusal> {
    let body = body.map_err(|cause| malformed(cause.body_text()))?;
    let Wish { address, amount } = serde_json::from_slice(&body).map_err(malformed)?;
    let amount = amount.unwrap_or(USUAL_AMOUNT);
    if amount > MAX_AMOUNT {
        return Err(malformed(format!("the faucet gives at most {MAX_AMOUNT} at once, not {amount}")));
    }
    faucet.pay(address, amount).await.map(Json)
}

fn malformed(cause: impl ToString) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, "malformed", cause.to_string())
}

fn failed(cause: impl ToString) -> Refusal {
    Refusal(StatusCode::SERVICE_UNAVAILABLE, "failed", cause.to_string())
}
