//! What a seed decides before the run starts: the network, its settings, and which faults it meets.

use std::ops::RangeInclusive;
use std::time::Duration;

use neurochain_keyring::{self as keyring, Signer};
use neurochain_node::replica::Settings;
use neurochain_shared::{
    Amount, Genesis, GenesisAccount, GenesisProtocol, GenesisSpec, GenesisValidator, Parameters, ProtocolVersion,
    SecretKey, ShardId,
};

use super::byzantine::Conduct;
use super::captor::{Capture, Style};
use super::channels::LIMITS_BPS;
use super::dice::Dice;
use super::faults::Fault;
use super::sentries::Hiding;

pub const USERS_PER_SHARD: usize = 3;
const STARTING_BALANCE: Amount = Amount::from_nro(1_000_000);
const SMALL: [usize; 7] = [1, 1, 1, 1, 2, 3, 4];
const REAL_SIGNATURES_EVERY: u64 = 500;

/// Such a seed signs with ML-DSA-65, and passes each message through its encoding.
pub fn uses_real_signatures(seed: u64) -> bool {
    seed.is_multiple_of(REAL_SIGNATURES_EVERY)
}

/// Some situations take too long to come about by chance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Theme {
    Mixed,
    /// One shard whose proposals and votes keep missing their timeouts, so that locks differ over many rounds.
    Quarrel,
    /// No relayer starts until the faults end, and by then the channels are full.
    FullChannels,
    /// Enough blocks for validators to be lost, lose their seats and come back, while their owners change the set.
    Turnover,
    /// One shard's whole quorum is hostile.
    Captured,
}

#[derive(Debug)]
pub struct Plan {
    pub theme: Theme,
    pub is_real: bool,
    /// `None` for a network that starts at version 1.
    pub protocol: Option<GenesisProtocol>,
    pub shards: Vec<ShardPlan>,
    /// Without keys, and with the version that the nodes run at first.
    pub settings: Settings,
    /// Links keep each lane's order and close on a loss, as QUIC does. Otherwise they promise nothing.
    pub ordered_links: bool,
    pub relayers: usize,
    /// Leaving some kinds out lets the others go deeper.
    pub faults: Vec<Fault>,
    pub heal_at: Duration,
    /// How long Byzantine validators then have a healthy shard to themselves.
    pub calm_blocks: u64,
    /// The longest gap between two of each, in milliseconds.
    pub fault_gap_ms: u64,
    pub payment_gap_ms: u64,
    pub restakes: bool,
    pub delegates: bool,
    pub loses_nodes: bool,
    pub loses_a_third: bool,
    pub has_forger: bool,
    pub capture: Option<Capture>,
}

#[derive(Debug)]
pub struct ShardPlan {
    pub founders: Vec<(Amount, Conduct)>,
    /// A node that follows at first, and whose owner may register it.
    pub has_candidate: bool,
    pub has_observer: bool,
    pub hiding: Option<Hiding>,
    /// When its operators install the newest version, each at a moment of their own or never.
    pub upgrades_ms: Option<RangeInclusive<u64>>,
}

impl Plan {
    pub fn draw(seed: u64, dice: &mut Dice) -> Self {
        let theme = match dice.index(100) {
            0..2 => Theme::FullChannels,
            2..24 => Theme::Quarrel,
            24..40 => Theme::Turnover,
            40..55 => Theme::Captured,
            _ => Theme::Mixed,
        };
        let large = dice.pick(&[3, 4, 4, 4, 4, 4, 4, 4, 5, 6, 7]);
        // One shard is large enough for any fault. Its peers are mostly small, which keeps a run cheap.
        let mut sizes = match theme {
            Theme::Mixed => {
                [large].into_iter().chain((0..dice.pick(&[1, 1, 1, 1, 1, 2])).map(|_| dice.pick(&SMALL))).collect()
            }
            Theme::Quarrel => vec![large],
            Theme::Turnover => {
                [large.max(dice.pick(&[4, 5]))].into_iter().chain(dice.chance(20).then_some(1)).collect()
            }
            Theme::Captured => [dice.pick(&[1, 1, 2]), large].into_iter().chain(dice.chance(70).then_some(1)).collect(),
            Theme::FullChannels => vec![1, dice.pick(&[1, 2])],
        };
        let first = dice.index(sizes.len());
        sizes.rotate_left(first);
        let (block_ms, empty_block_ms) =
            dice.pick(&[(200, 2_000), (200, 2_000), (200, 2_000), (500, 1_000), (0, 3_500), (1_000, 700)]);
        let (heal_at_ms, fault_gap_ms, payment_gap_ms, block_ms) = match theme {
            Theme::Mixed => {
                (6_000..=24_000, dice.pick(&[600, 2_000, 4_000]), dice.pick(&[1_000, 3_000, 5_000]), block_ms)
            }
            Theme::Captured => (12_000..=30_000, dice.pick(&[2_000, 4_000, 15_000]), 3_000, block_ms),
            Theme::Quarrel => (30_000..=120_000, dice.pick(&[3_000, 10_000, 30_000]), 10_000, block_ms),
            Theme::FullChannels => (40_000..=50_000, 15_000, 300, 200),
            Theme::Turnover => (25_000..=60_000, dice.pick(&[4_000, 10_000, 30_000]), 5_000, block_ms),
        };
        let empty_block_ms = if theme == Theme::Turnover { 700 } else { empty_block_ms };
        let heal_at = dice.millis(heal_at_ms);
        let (absence_blocks, channel_limit_bps) = (dice.pick(&[10, 10, 10, 14, 1_000]), dice.pick(&LIMITS_BPS));
        let channel_limit_bps = if theme == Theme::FullChannels { 10_000 } else { channel_limit_bps };
        let protocol = GenesisProtocol { absence_blocks, channel_limit_bps, ..Default::default() };
        let protocol = dice.chance(50).then_some(protocol);
        let captured = ((sizes.len() - first) % sizes.len()) as ShardId;
        let capture = (theme == Theme::Captured).then(|| Capture::draw(captured, heal_at, dice));
        // Dice of their own, so that a seed without sentries runs as if there were no such thing.
        let mut hiding_dice = Dice::new(!seed);
        let has_sentries = hiding_dice.chance(25);
        let shards = (0..).zip(sizes).map(|(shard, size)| {
            let upgrades = match &capture {
                Some(capture) => shard != captured || capture.style != Style::Poser,
                None => theme == Theme::Turnover || dice.chance(70),
            };
            let upgrades = upgrades && protocol.is_none();
            let upgrades_ms = upgrades.then(|| {
                let half = heal_at.as_millis() as u64 / 2;
                let first = dice.within(0..=half);
                first..=first + dice.pick(&[100, half / 4, half])
            });
            let hiding = (has_sentries && (size > 2 || hiding_dice.chance(30))).then(|| Hiding::draw(&mut hiding_dice));
            ShardPlan {
                upgrades_ms,
                hiding,
                ..ShardPlan::draw(size, if theme == Theme::Turnover { 30 } else { 60 }, dice)
            }
        });
        Self {
            theme,
            is_real: uses_real_signatures(seed),
            protocol,
            shards: shards.collect(),
            settings: Settings {
                keys: Vec::new(),
                block_wait: Duration::from_millis(block_ms),
                empty_block_wait: Duration::from_millis(empty_block_ms),
                sync_history_blocks: dice.pick(&[2, 5, 12, 1_000]),
                halt_height: None,
                newest_version: protocol.map_or(ProtocolVersion::V1, |protocol| protocol.version),
                lost_record: None,
                checked: Vec::new(),
                entropy: 0,
            },
            ordered_links: theme != Theme::Quarrel && dice.chance(60),
            relayers: dice.pick(&[1, 1, 1, 2]),
            faults: Fault::ALL.into_iter().filter(|_| dice.chance(60)).collect(),
            heal_at,
            calm_blocks: dice.pick(&[1, 1, 16]),
            fault_gap_ms,
            payment_gap_ms,
            restakes: theme == Theme::Turnover || dice.chance(60),
            delegates: dice.chance(if theme == Theme::Turnover { 70 } else { 40 }),
            loses_nodes: theme == Theme::Turnover || dice.chance(25),
            loses_a_third: !matches!(theme, Theme::FullChannels | Theme::Captured) && dice.chance(20),
            has_forger: dice.chance(50),
            capture,
        }
    }

    pub fn genesis(&self, dice: &mut Dice) -> Genesis {
        let parameters = Parameters {
            relay_timeout_blocks: dice.pick(&[4, 6, 10, 10]),
            epoch_blocks: dice.within(2..=9),
            jail_blocks: dice.within(2..=12),
            unbonding_blocks: dice.within(6..=30),
            ..Parameters::default()
        };
        let (mut validators, mut funded) = (Vec::new(), Vec::new());
        for (shard, plan) in (0..).zip(&self.shards) {
            for (index, &(stake, _)) in plan.founders.iter().enumerate() {
                let (Signer { address, .. }, key) = self.founder(shard, index);
                validators.push(GenesisValidator { address, stake, consensus_key: key.public_key().clone() });
                funded.push(address);
            }
            funded.extend((0..USERS_PER_SHARD).map(|index| self.user(shard, index).address));
            funded.extend([self.candidate(shard).address, self.outsider(shard).address]);
        }
        let spec = GenesisSpec {
            protocol: self.protocol,
            name: "simulation".into(),
            shards: self.shards.len() as u32,
            parameters,
            reward_pool: Amount::from_nro(1_000),
            validators,
            accounts: funded.into_iter().map(|address| GenesisAccount { address, balance: STARTING_BALANCE }).collect(),
        };
        let genesis = if self.is_real { Genesis::new(spec) } else { Genesis::simulated(spec) };
        genesis.expect("every plan makes a valid genesis")
    }

    /// Its owner and its consensus key.
    pub fn founder(&self, shard: ShardId, index: usize) -> (Signer, SecretKey) {
        let owner = Signer::validator(&format!("validator {index}"), shard, self.shards.len() as u32);
        (owner, keyring::key(&format!("consensus key {index} of shard {shard}")))
    }

    pub fn user(&self, shard: ShardId, index: usize) -> Signer {
        Signer::user(&format!("user {index}"), shard, self.shards.len() as u32)
    }

    pub fn candidate(&self, shard: ShardId) -> Signer {
        Signer::validator("candidate", shard, self.shards.len() as u32)
    }

    /// An owner that has no node.
    pub fn outsider(&self, shard: ShardId) -> Signer {
        Signer::validator("outsider", shard, self.shards.len() as u32)
    }
}

impl ShardPlan {
    fn draw(size: usize, cheated_percent: u64, dice: &mut Dice) -> Self {
        let stakes: &[u32] = if dice.chance(60) { &[20_000] } else { &[10_000, 20_000, 20_000, 30_000] };
        let mut founders: Vec<_> = (0..size).map(|_| (Amount::from_nro(dice.pick(stakes)), Conduct::Honest)).collect();
        let (total, mut byzantine) = (founders.iter().map(|founder| founder.0.0).sum::<u64>(), 0);
        if dice.chance(cheated_percent) {
            for (stake, conduct) in &mut founders {
                if 3 * (byzantine + stake.0) < total {
                    byzantine += stake.0;
                    *conduct = dice.pick(&Conduct::BYZANTINE);
                }
            }
        }
        Self {
            founders,
            has_candidate: dice.chance(25),
            has_observer: dice.chance(10),
            hiding: None,
            upgrades_ms: None,
        }
    }
}
