//! Growing the state by real payments, and measuring the same nodes with it.

use std::collections::VecDeque;
use std::process::Stdio;
use std::time::{Duration, Instant};

use neurochain_devnet::{DevnetError, NodeEntry, Program};
use neurochain_shared::limits::MAX_OUTPUTS;
use neurochain_shared::{Account, Address, Amount, Genesis, Hash, Output};
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::load::{Outcome, Schedule};
use super::supply::{Payment, in_parallel, key_pair, payment_of};
use super::trials::{Bench, POLL, RETURN_PATIENCE, WINDOW, height_of};
use super::{BenchError, LargeState, usage};

const ACCOUNTS_PER_SENDER: usize = 10;
/// Far more than a sender's fees.
const SENDER_BALANCE: Amount = Amount::from_nro(10);
/// The payments that are signed at a time.
const ROUND: usize = 20_000;
const OPENED_IN_ROUND: usize = 1_000 * MAX_OUTPUTS;
/// The payments under way while each opens 256 accounts.
const OPENING_WINDOW: usize = 64;
/// Longer than any round takes. A schedule ends when its payments run out.
const UNTIL_DONE: Duration = Duration::from_secs(3_600);

/// The new accounts, of which the first ones send.
struct Crowd<'a> {
    genesis: &'a Genesis,
    accounts: usize,
    /// Each with the seed of its key.
    senders: Vec<(Hash, Address)>,
}

fn sender(index: usize) -> (Hash, Address) {
    let seed = Hash::of_parts(&[b"sender", &index.to_le_bytes()]);
    (seed, key_pair(&seed).1.address())
}

impl Crowd<'_> {
    fn address(&self, index: usize) -> Address {
        let keyless = || Address::from_key_hash(Hash::of_parts(&[b"holder", &index.to_le_bytes()]));
        self.senders.get(index).map_or_else(keyless, |(_, address)| *address)
    }

    /// As the state tree has them. That leads to the same state as any order, and rewrites far fewer pages.
    fn opening_order(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.accounts).collect();
        order.sort_by_cached_key(|index| Account::state_path(&self.address(*index)));
        order
    }

    fn opening(&self, indexes: &[usize]) -> Vec<Output> {
        let amount = |index| if index < self.senders.len() { SENDER_BALANCE } else { Amount(1) };
        indexes.iter().map(|&index| Output::new(self.address(index), amount(index))).collect()
    }

    /// The senders take turns, and pay any account.
    fn payments(&self, numbers: std::ops::Range<usize>) -> VecDeque<Payment> {
        let payment = |number: usize| {
            let draw = u64::from_le_bytes(Hash::of(&number.to_le_bytes()).0.as_chunks().0[0]) as usize;
            payment_of(
                &self.senders,
                self.genesis,
                number,
                vec![Output::new(self.address(draw % self.accounts), Amount(1))],
            )
        };
        block_in_place(|| in_parallel(numbers, payment)).into()
    }
}

impl Bench<'_> {
    /// `small` is the top rate so far.
    pub async fn large_state(
        &mut self,
        accounts: usize,
        (small, limit): (f64, f64),
        program: &Program,
    ) -> Result<LargeState, BenchError> {
        let (client, devnet, duration) = (self.client, self.devnet, self.options.duration);
        let senders = block_in_place(|| in_parallel(0..accounts / ACCOUNTS_PER_SENDER, sender));
        let crowd = Crowd { genesis: client.genesis(), accounts, senders };
        let (order, senders) = (block_in_place(|| crowd.opening_order()), crowd.senders.len());
        for (round, indexes) in order.chunks(OPENED_IN_ROUND).enumerate() {
            (self.progress)(&format!("opening accounts: {} of {accounts}", round * OPENED_IN_ROUND));
            let lists: Vec<_> = indexes.chunks(MAX_OUTPUTS).map(|indexes| crowd.opening(indexes)).collect();
            let payments = block_in_place(|| self.supply.pay_lists(crowd.genesis, &lists));
            self.offer_all(payments, Schedule { per_second: limit, duration: UNTIL_DONE, window: OPENING_WINDOW })
                .await?;
        }
        let schedule = Schedule { per_second: limit, duration: UNTIL_DONE, window: WINDOW };
        for first in (0..senders).step_by(ROUND) {
            (self.progress)(&format!("putting keys on the chain: {first} of {senders}"));
            self.offer_all(crowd.payments(first..senders.min(first + ROUND)), schedule).await?;
        }

        (self.progress)("seeking the top rate with the large state");
        let payments = crowd.payments(senders..senders + (small * duration.as_secs_f64()) as usize + WINDOW);
        let tx_per_s = self.offer_all(payments, Schedule { duration, ..schedule }).await?.per_second;
        let peak_rss_mib = self.largest(|pid| usage::memory_mib(pid, "VmHWM"));
        let node = devnet.layout().nodes.last().expect("a devnet has a node");
        let (restart, restarted_rss_mib) = self.restart(node).await?;
        let (export, export_rss_mib, snapshot_mib) = self.export(node, program).await?;
        Ok(LargeState {
            accounts,
            senders,
            tx_per_s,
            peak_rss_mib,
            table_mib: usage::folder_mib(&node.home.join("data/state")),
            restart_ms: restart.as_millis() as u64,
            restarted_rss_mib,
            export_ms: export.as_millis() as u64,
            export_rss_mib,
            snapshot_mib,
        })
    }

    async fn offer_all(&mut self, mut payments: VecDeque<Payment>, schedule: Schedule) -> Result<Outcome, BenchError> {
        self.load.offer(&mut payments, schedule).await
    }

    /// The time from its start until it answers, and its peak memory by then.
    async fn restart(&mut self, node: &NodeEntry) -> Result<(Duration, Option<f64>), BenchError> {
        (self.progress)("killing a node and starting it again");
        self.devnet.kill(&node.name).await?;
        let start = Instant::now();
        self.devnet.spawn(&node.name)?;
        while height_of(node).await.is_err() {
            if start.elapsed() > RETURN_PATIENCE {
                return Err(BenchError::Stuck(0));
            }
            sleep(POLL).await;
        }
        let pid = self.devnet.states(&node.name)?.first().and_then(|state| state.pid);
        Ok((start.elapsed(), pid.and_then(|pid| usage::memory_mib(pid, "VmHWM"))))
    }

    /// The command's time and peak memory, and the size of its file.
    async fn export(&self, node: &NodeEntry, program: &Program) -> Result<(Duration, Option<f64>, f64), BenchError> {
        (self.progress)("exporting a snapshot");
        let (file, mut command) = (node.home.join("exported"), tokio::process::Command::from(program.command()));
        command.args(["snapshot", "export", "--home"]).arg(&node.home).arg("--out").arg(&file);
        let (start, mut peak) = (Instant::now(), None);
        let mut child = command.stdout(Stdio::null()).kill_on_drop(true).spawn().map_err(DevnetError::from)?;
        while child.try_wait().map_err(DevnetError::from)?.is_none() {
            peak = child.id().and_then(|pid| usage::memory_mib(pid, "VmHWM")).or(peak);
            sleep(POLL).await;
        }
        let size = file.metadata().map_err(|_| BenchError::Export)?.len();
        Ok((start.elapsed(), peak, size as f64 / usage::MIB))
    }
}
