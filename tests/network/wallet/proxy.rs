//! A gRPC endpoint in front of a real node, which lies, lags or loses things as a test tells it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use neurochain_files::NetworkFile;
use neurochain_proto as pb;
use neurochain_proto::shard_client::ShardClient;
use neurochain_proto::shard_server::{Shard, ShardServer};
use neurochain_shared::merkle::Proven;
use neurochain_shared::{
    Certificate, CertifiedHeader, Domain, Event, Header, MlDsa65, Parameters, SecretKey, Transaction,
    TransactionStatus, TransferState, Vote, VoteKind, decode, encode,
};
use tokio::task::JoinHandle;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use crate::harness::Network;

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone, Default)]
pub enum Conduct {
    #[default]
    Honest,
    /// Adds to every balance and to every proven payment.
    Inflates,
    /// Doubles `fee_base`, in its proof too.
    RaisesFees,
    /// Calls every account absent, and hides deposits.
    Denies,
    /// Leaves out a transaction's last output.
    Omits,
    /// Lacks certificates and headers, as after a snapshot.
    Forgets,
    /// Starts each feed with pages that have these cursors and no events, as within a very large block.
    SendsEmptyPages(&'static [&'static str]),
    /// Repeats its first answer about each account, and knows no transaction.
    Lags,
    /// Signs each header of a proof again after changing it, and hides the set changes.
    Forges(SecretKey, Arc<dyn Fn(&mut Header) + Send + Sync>),
    /// Takes transactions, passes none on, and reports this state for them.
    Swallows(Option<TransferState>),
    /// Passes on this many more transactions, and swallows the rest.
    Passes(usize),
    /// Passes transactions on, and then fails the call.
    LosesReplies,
    /// Counts one more waiting transaction for each account, as a stalled shard's node would.
    HoldsAnother,
    /// Refuses transactions with this code, and passes none on.
    Refuses(&'static str),
}

#[derive(Default)]
struct Memory {
    conduct: Conduct,
    submitted: Vec<Transaction>,
    accounts: BTreeMap<String, pb::GetAccountResponse>,
}

#[derive(Clone)]
struct Service {
    node: ShardClient<pb::Channel>,
    domain: Domain,
    memory: Arc<Mutex<Memory>>,
}

/// Stands in front of `shard-0-node-0`.
pub struct Proxy {
    /// A network file in which the proxy is shard 0's only endpoint.
    pub alone: String,
    /// One in which a dead endpoint and then the real ones follow it.
    pub first: String,
    service: Service,
    server: JoinHandle<()>,
}

impl Proxy {
    pub async fn start(network: &Network) -> Self {
        let domain = network.genesis().network().domain(0);
        let service = Service { node: network.shard_rpc("shard-0-node-0"), domain, memory: Arc::default() };
        let listen = || TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap().with_nodelay(Some(true));
        let (incoming, silent) = (listen(), listen());
        let [url, dead] = [&incoming, &silent].map(|socket| format!("http://{}", socket.local_addr().unwrap()));
        let serving = Server::builder().serve_with_incoming(ShardServer::new(service.clone()), incoming);
        let server = tokio::spawn(async move {
            let _accepts_and_never_answers = silent;
            serving.await.unwrap();
        });
        let real = network.layout().network_file().unwrap();
        let write = |name: &str, grpc| {
            let (path, mut shards) = (network.dir().join(name), real.shards.clone());
            shards[0].grpc = grpc;
            NetworkFile::write(&path, &real.genesis_path, shards).unwrap();
            path.to_str().unwrap().to_owned()
        };
        let first = write("first.toml", [vec![url.clone(), dead], real.shards[0].grpc.clone()].concat());
        Self { alone: write("alone.toml", vec![url]), first, service, server }
    }

    /// Also clears [`Self::submitted`].
    pub fn set(&self, conduct: Conduct) {
        *self.service.memory() = Memory { conduct, ..Memory::default() };
    }

    /// Every transaction handed to it, repeats included.
    pub fn submitted(&self) -> Vec<Transaction> {
        self.service.memory().submitted.clone()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Service {
    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap()
    }

    fn conduct(&self) -> Conduct {
        self.memory().conduct.clone()
    }

    fn forge(&self, certified: &[u8], key: &SecretKey, change: &dyn Fn(&mut Header)) -> Vec<u8> {
        let CertifiedHeader { mut header, certificate } = decode(certified).unwrap();
        change(&mut header);
        let (height, block) = (header.height, Some(header.hash()));
        let vote = Vote { domain: self.domain, height, round: 0, kind: VoteKind::Precommit, block };
        let certificate = Certificate::new(0, [vote.sign(certificate.signatures[0].signer, key, &MlDsa65)]);
        encode(&CertifiedHeader { header, certificate })
    }
}

#[tonic::async_trait]
impl Shard for Service {
    type WatchEventsStream = BoxStream<'static, Result<pb::WatchEventsResponse, Status>>;
    type ListHoldingsStream = BoxStream<'static, Result<pb::ListHoldingsResponse, Status>>;

    async fn get_status(&self, request: Request<pb::GetStatusRequest>) -> Reply<pb::GetStatusResponse> {
        self.node.clone().get_status(request.into_inner()).await
    }

    async fn submit_transactions(
        &self,
        request: Request<pb::SubmitTransactionsRequest>,
    ) -> Reply<pb::SubmitTransactionsResponse> {
        let mut request = request.into_inner();
        let (conduct, count) = (self.conduct(), request.transactions.len());
        let mut refusal = None;
        {
            let mut memory = self.memory();
            memory.submitted.extend(request.transactions.iter().map(|message| message.clone().try_into().unwrap()));
            match conduct {
                Conduct::Swallows(_) => request.transactions.clear(),
                Conduct::Refuses(code) => {
                    request.transactions.clear();
                    refusal = Some(pb::Refusal { code: code.into(), message: "no".into(), retryable: false });
                }
                Conduct::Passes(left) => {
                    request.transactions.truncate(left);
                    memory.conduct = Conduct::Passes(left.saturating_sub(count));
                }
                _ => {}
            }
        }
        let mut response = self.node.clone().submit_transactions(request).await?;
        response.get_mut().results.resize(count, pb::SubmitResult { id: Vec::new(), refusal });
        if matches!(conduct, Conduct::LosesReplies) { Err(Status::unavailable("lost")) } else { Ok(response) }
    }

    async fn get_transaction(&self, request: Request<pb::GetTransactionRequest>) -> Reply<pb::GetTransactionResponse> {
        let id = request.get_ref().id.clone();
        let mut response = self.node.clone().get_transaction(request.into_inner()).await?.into_inner();
        match self.conduct() {
            Conduct::Inflates => {
                for bytes in response.proofs.iter_mut().flat_map(|block| &mut block.events) {
                    let mut event: Proven<Event> = decode(bytes).unwrap();
                    if let Event::Paid(transfer) | Event::Locked { transfer, .. } = &mut event.leaf {
                        transfer.amount.0 += 1;
                    }
                    *bytes = encode(&event);
                }
            }
            Conduct::Omits => {
                response.status.iter_mut().for_each(|status| drop(status.outputs.pop()));
                let is_paid = |bytes: &Vec<u8>| matches!(decode::<Proven<Event>>(bytes).unwrap().leaf, Event::Paid(_));
                for block in response.proofs.iter_mut().take(1) {
                    block.events.remove(block.events.iter().rposition(is_paid).unwrap());
                }
            }
            Conduct::Forges(key, change) => {
                for block in &mut response.proofs {
                    block.certified_header = self.forge(&block.certified_header, &key, &*change);
                }
            }
            Conduct::Forgets => response.proofs.clear(),
            Conduct::Lags => response = pb::GetTransactionResponse::default(),
            Conduct::Swallows(Some(state)) => {
                let taken = self.memory().submitted.iter().find(|taken| taken.id().0[..] == id).cloned();
                response.status = taken.map(|taken| TransactionStatus::unincluded(&taken, state).into());
                response.proofs.clear();
            }
            _ => {}
        }
        Ok(Response::new(response))
    }

    async fn get_headers(&self, request: Request<pb::GetHeadersRequest>) -> Reply<pb::GetHeadersResponse> {
        let mut response = self.node.clone().get_headers(request.into_inner()).await?;
        let headers = &mut response.get_mut().headers;
        match self.conduct() {
            Conduct::Inflates => {
                let mut oldest: Header = decode(&headers.pop().unwrap()).unwrap();
                oldest.events_root.leaves += 1;
                headers.push(encode(&oldest));
            }
            Conduct::Forgets => drop(headers.pop()),
            _ => {}
        }
        Ok(response)
    }

    async fn get_account(&self, request: Request<pb::GetAccountRequest>) -> Reply<pb::GetAccountResponse> {
        let address = request.get_ref().address.clone();
        let mut response = self.node.clone().get_account(request.into_inner()).await?.into_inner();
        match (self.conduct(), &mut response.proof) {
            (Conduct::Inflates, Some(proof)) => proof.account.iter_mut().for_each(|account| account.balance += 1),
            (Conduct::Denies, Some(proof)) if response.account.as_ref().unwrap().nonce > 0 => proof.account = None,
            (Conduct::Forges(key, change), Some(proof)) => {
                proof.certified_header = self.forge(&proof.certified_header, &key, &*change);
            }
            (Conduct::HoldsAnother, _) => response.next_nonce += 1,
            (Conduct::Lags, Some(_)) => response = self.memory().accounts.entry(address).or_insert(response).clone(),
            _ => {}
        }
        Ok(Response::new(response))
    }

    async fn get_delegations(&self, request: Request<pb::GetDelegationsRequest>) -> Reply<pb::GetDelegationsResponse> {
        self.node.clone().get_delegations(request.into_inner()).await
    }

    async fn get_set_changes(&self, request: Request<pb::GetSetChangesRequest>) -> Reply<pb::GetSetChangesResponse> {
        match self.conduct() {
            Conduct::Forges(..) => Ok(Response::new(pb::GetSetChangesResponse::default())),
            _ => self.node.clone().get_set_changes(request.into_inner()).await,
        }
    }

    async fn watch_events(&self, request: Request<pb::WatchEventsRequest>) -> Reply<Self::WatchEventsStream> {
        let denies = matches!(self.conduct(), Conduct::Denies);
        let hide = move |mut response: pb::WatchEventsResponse| {
            response.events.retain(|event| !denies || event.kind != "deposit");
            response
        };
        let cursors = if let Conduct::SendsEmptyPages(cursors) = self.conduct() { cursors } else { &[] };
        let pages: Vec<_> = cursors
            .iter()
            .map(|&cursor| Ok(pb::WatchEventsResponse { events: vec![], cursor: cursor.into() }))
            .collect();
        let feed = self.node.clone().watch_events(request.into_inner()).await?;
        Ok(feed.map(|feed| stream::iter(pages).chain(feed.map_ok(hide)).boxed()))
    }

    async fn get_validators(&self, request: Request<pb::GetValidatorsRequest>) -> Reply<pb::GetValidatorsResponse> {
        let mut response = self.node.clone().get_validators(request.into_inner()).await?.into_inner();
        if matches!(self.conduct(), Conduct::RaisesFees) {
            *response.parameters.get_mut("fee_base").unwrap() *= 2;
            if let Some(proof) = &mut response.parameters_proof {
                let mut parameters: Parameters = decode(&proof.parameters).unwrap();
                parameters.fee_base.0 *= 2;
                proof.parameters = encode(&parameters);
            }
        }
        Ok(Response::new(response))
    }

    async fn list_holdings(&self, request: Request<pb::ListHoldingsRequest>) -> Reply<Self::ListHoldingsStream> {
        let extra = u64::from(matches!(self.conduct(), Conduct::Inflates));
        let inflate = move |mut response: pb::ListHoldingsResponse| {
            response.accounts.iter_mut().for_each(|account| account.balance += extra);
            response
        };
        Ok(self.node.clone().list_holdings(request.into_inner()).await?.map(|all| all.map_ok(inflate).boxed()))
    }
}
