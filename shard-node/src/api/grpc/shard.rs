//! The `Shard` service.

use std::sync::Arc;

use futures::future::join_all;
use futures::stream;
use neurochain_ledger::{Pool, State};
use neurochain_proto as pb;
use neurochain_shared::wire::account_message;
use neurochain_shared::{Account, Address, Amount, Governed, Hash, Refusal, Transaction, encode};
use prost::Message;
use tonic::{Request, Response};

use super::channels::channel_messages;
use super::service::{Answer, Messages, Service, no_more_blocks, with_call};
use crate::api::backend::{ApiError, Backend, validator_messages};
use crate::api::feed::MAX_PAGE_EVENTS;
use crate::api::proofs::{AccountProof, prove_account, prove_parameters};
use crate::health::Health;
use crate::outline::Outline;
use crate::store::{EventProof, History, View};

const MAX_TRANSACTIONS_PER_REQUEST: usize = 1_024;
/// A large request takes turns with other clients after this many.
const TRANSACTIONS_PER_BATCH: usize = 64;
const ACCOUNTS_PER_MESSAGE: usize = 4_096;

#[tonic::async_trait]
impl pb::shard_server::Shard for Service {
    type WatchEventsStream = Messages<pb::WatchEventsResponse>;
    type ListHoldingsStream = Messages<pb::ListHoldingsResponse>;

    async fn get_status(&self, _: Request<pb::GetStatusRequest>) -> Answer<pb::GetStatusResponse> {
        let (Health { condition, newest_version, awaiting_check, .. }, view) =
            (self.backend.health(), self.backend.view());
        let (state, margin) = (&view.state, view.state.margin());
        let texts = |addresses: Vec<Address>| addresses.iter().map(Address::to_string).collect();
        Ok(Response::new(pb::GetStatusResponse {
            genesis_hash: state.network().genesis_hash.0.into(),
            shard: state.shard(),
            shards: state.network().shards,
            height: state.height(),
            status: condition.status().to_string(),
            reason: condition.reason().unwrap_or_default().into(),
            block_time_ms: state.tip().time_ms,
            channels: channel_messages(state),
            awaiting_check: awaiting_check.into_iter().collect(),
            trust_vote_height: state.trust_vote_height(),
            protocol_version: state.version().0,
            newest_protocol_version: newest_version.0,
            left_behind: texts(state.left_behind()),
            margin: Some(pb::Margin {
                can_lose: margin.can_lose as u32,
                voting: margin.voting as u32,
                not_voting: texts(margin.not_voting),
            }),
            upgrade: state.upgrade().map(|upgrade| pb::Upgrade {
                version: upgrade.version.0,
                ready_power: upgrade.ready_power,
                total_power: state.set().total_power(),
                not_ready: texts(upgrade.not_ready),
                first_height: upgrade.first_height,
            }),
        }))
    }

    async fn submit_transactions(
        &self,
        request: Request<pb::SubmitTransactionsRequest>,
    ) -> Answer<pb::SubmitTransactionsResponse> {
        let (pb::SubmitTransactionsRequest { transactions: messages }, call) = with_call(request);
        if messages.len() > MAX_TRANSACTIONS_PER_REQUEST {
            let excess =
                format!("a request has at most {MAX_TRANSACTIONS_PER_REQUEST} transactions, not {}", messages.len());
            return Err(ApiError::Malformed(excess).into());
        }
        let (mut messages, mut batches) = (messages.into_iter(), Vec::new());
        while messages.len() > 0 {
            let batch: Vec<_> = messages.by_ref().take(TRANSACTIONS_PER_BATCH).collect();
            let bytes = batch.iter().map(Message::encoded_len).sum();
            batches.push(call.in_turn(bytes, submit_batch(self.backend.clone(), batch)));
        }
        Ok(Response::new(pb::SubmitTransactionsResponse { results: join_all(batches).await.concat() }))
    }

    async fn get_transaction(&self, request: Request<pb::GetTransactionRequest>) -> Answer<pb::GetTransactionResponse> {
        let pb::GetTransactionRequest { id, prove } = request.into_inner();
        let id = Hash::try_from(id.as_slice()).map_err(ApiError::malformed)?;
        let Some(found) = self.backend.transaction(id).await? else { return Ok(Response::new(Default::default())) };
        let proofs = if prove { self.backend.prove_transaction(&found).await? } else { Vec::new() };
        let (status, outline, time_ms) = found.into_parts();
        let (status, outline) = (Some(status.into()), Some(outline_message(outline, time_ms)));
        let mut response = pb::GetTransactionResponse { status, outline, ..Default::default() };
        proofs.into_iter().for_each(|proof| add_proof(&mut response, proof));
        Ok(Response::new(response))
    }

    async fn get_headers(&self, request: Request<pb::GetHeadersRequest>) -> Answer<pb::GetHeadersResponse> {
        let pb::GetHeadersRequest { first_height, last_height, certify } = request.into_inner();
        let (headers, certified) = self.backend.headers(first_height..=last_height, certify).await?;
        Ok(Response::new(pb::GetHeadersResponse {
            headers: headers.iter().map(encode).collect(),
            certified_header: certified.as_ref().map(encode).unwrap_or_default(),
        }))
    }

    async fn get_account(&self, request: Request<pb::GetAccountRequest>) -> Answer<pb::GetAccountResponse> {
        let pb::GetAccountRequest { address, prove } = request.into_inner();
        let address = self.backend.local_address(&address)?;
        let (next_nonce, view) = self.backend.next_nonce(address).await?;
        let message = |account: &Account| account_message(address, view.state.network().shards, account);
        let proof = prove.then(|| prove_account(&view, address)).flatten();
        let proof = proof.map(|AccountProof { certified, account, keys }| pb::AccountProof {
            certified_header: encode(certified),
            account: (account.value != Account::default()).then(|| message(&account.value)),
            state_proof: encode(&account.proof),
            keys: Some((&keys.value).into()),
            keys_proof: encode(&keys.proof),
        });
        let account = Some(message(&view.state.account(&address)));
        let keys = Some((&view.state.account_keys(&address)).into());
        Ok(Response::new(pb::GetAccountResponse { account, height: view.height(), next_nonce, proof, keys }))
    }

    async fn get_set_changes(&self, request: Request<pb::GetSetChangesRequest>) -> Answer<pb::GetSetChangesResponse> {
        let set_changes = self.backend.set_changes(request.into_inner().trusted_set).await?;
        Ok(Response::new(pb::GetSetChangesResponse { set_changes }))
    }

    async fn watch_events(&self, request: Request<pb::WatchEventsRequest>) -> Answer<Self::WatchEventsStream> {
        let (pb::WatchEventsRequest { after, addresses }, call) = with_call(request);
        let (backend, start) = (self.backend.clone(), self.backend.event_cursor(&after)?);
        let filter = backend.event_filter(addresses)?;
        let pages = stream::try_unfold(start, move |cursor| {
            let (backend, filter, call) = (backend.clone(), filter.clone(), call.clone());
            async move {
                let mut views = backend.views();
                views.wait_for(|view| view.height() >= cursor.height()).await.map_err(|_| no_more_blocks(&backend))?;
                let page =
                    call.in_turn(0, async move { backend.events(cursor, filter, MAX_PAGE_EVENTS).await }).await?;
                let message = pb::WatchEventsResponse { events: page.events, cursor: page.cursor.to_string() };
                Ok(Some((message, page.cursor)))
            }
        });
        Ok(Response::new(Box::pin(pages)))
    }

    async fn get_validators(&self, request: Request<pb::GetValidatorsRequest>) -> Answer<pb::GetValidatorsResponse> {
        let prove = request.into_inner().prove;
        let describe = move |_: &History, view: &View| {
            let (state, proof) = (&view.state, prove.then(|| prove_parameters(view)).flatten());
            let parameters_proof = proof.map(|(certified, parameters)| pb::ParametersProof {
                certified_header: encode(certified),
                parameters: encode(&parameters.value),
                state_proof: encode(&parameters.proof),
            });
            let parameters = Governed::ALL.map(|name| (name.to_string(), state.governed(name))).into();
            Ok(pb::GetValidatorsResponse {
                height: state.height(),
                validators: validator_messages(state),
                parameters,
                parameters_proof,
            })
        };
        Ok(Response::new(self.backend.read(&self.backend.view(), describe).await?))
    }

    async fn get_delegations(&self, request: Request<pb::GetDelegationsRequest>) -> Answer<pb::GetDelegationsResponse> {
        let pb::GetDelegationsRequest { address, after } = request.into_inner();
        let page = self.backend.delegations(&address, &after).await?;
        let delegations = page.delegations.into_iter().map(Into::into).collect();
        Ok(Response::new(pb::GetDelegationsResponse { height: page.height, delegations, more: page.more }))
    }

    async fn list_holdings(&self, _: Request<pb::ListHoldingsRequest>) -> Answer<Self::ListHoldingsStream> {
        let state = self.backend.view().state.clone();
        let (mut books, shards) = (Some(books(&state)), state.network().shards);
        let mut accounts = state.accounts();
        let message = move |(address, account): (Address, Account)| account_message(address, shards, &account);
        self.listing(std::iter::from_fn(move || {
            let accounts: Vec<_> = accounts.by_ref().take(ACCOUNTS_PER_MESSAGE).map(message).collect();
            (books.is_some() || !accounts.is_empty())
                .then(|| pb::ListHoldingsResponse { books: books.take(), accounts })
        }))
    }
}

async fn submit_batch(backend: Arc<Backend>, messages: Vec<pb::Transaction>) -> Vec<pb::SubmitResult> {
    let decoded: Vec<_> = messages.into_iter().map(Transaction::try_from).collect();
    let well_formed: Vec<_> = decoded.iter().flatten().cloned().collect();
    let mut outcomes = backend.submit(&well_formed).await.into_iter();
    let results = decoded.into_iter().map(|decoded| {
        let (id, refused) = match decoded {
            Ok(transaction) => (transaction.id().0.into(), outcomes.next().and_then(Result::err)),
            Err(cause) => (Vec::new(), Some(Refusal::from(ApiError::malformed(cause)))),
        };
        pb::SubmitResult { id, refusal: refused.map(Into::into) }
    });
    results.collect()
}

fn outline_message(Outline { sender, nonce, action }: Outline, time_ms: Option<u64>) -> pb::TransactionOutline {
    let kind = action.map(|action| action.kind.to_string()).unwrap_or_default();
    let amount = action.and_then(|action| action.amount).map(|amount| amount.0.to_string()).unwrap_or_default();
    pb::TransactionOutline { sender: sender.to_string(), nonce, time_ms, kind, amount }
}

/// A wallet that knows only `proofs` finds there every block that has its own certificate.
fn add_proof(response: &mut pb::GetTransactionResponse, EventProof { certified, blocks }: EventProof) {
    let block =
        |(height, events): (u64, Vec<_>)| pb::BlockEvents { height, events: events.iter().map(encode).collect() };
    let (certified_header, mut blocks) = (encode(&certified), blocks.into_iter().map(block).collect::<Vec<_>>());
    if let Some(own) = blocks.pop_if(|block| block.height == certified.header.height) {
        response.proofs.push(pb::ProvenEvents { certified_header: certified_header.clone(), events: own.events });
    }
    if !blocks.is_empty() {
        response.linked_proofs.push(pb::LinkedEvents { certified_header, blocks });
    }
}

fn books(state: &State) -> pb::Books {
    let pooled = |part: fn(&Pool) -> Amount| state.pools().map(|(_, pool)| part(pool)).sum::<Amount>().0;
    let (delegated, unclaimed_rewards) = (pooled(Pool::stake), pooled(|pool| pool.rewards));
    pb::Books {
        height: state.height(),
        staked: state.validators().map(|(_, validator)| validator.stake).sum::<Amount>().0 + delegated,
        unbonding: state.validators().map(|(_, validator)| validator.unbonding()).sum::<Amount>().0
            + pooled(Pool::unbonding),
        reward_pool: state.treasury().reward_pool.0 + unclaimed_rewards,
        delegated,
        unclaimed_rewards,
        burned: state.treasury().burned.0,
        channels: channel_messages(state),
    }
}
