//! One direction of a channel, by the rules of docs/protocol.md, with small numbers. It shares no code with the ledger.

pub const LIMIT: u8 = 2;
const TIMEOUT_BLOCKS: u8 = 2;
const BACKLOG_PACKETS: usize = 3;

/// A rule to leave out, to show that a check depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Without {
    Bouncing,
    HoldsUnderTheBrim,
    WithheldCursor,
    UnansweredCommit,
    FirstObeyingPacket,
    Generations,
    WaitingForOpenLocks,
    RestatedCommits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lock {
    pub sequence: u8,
    /// `None` if it is invented.
    pub transfer: Option<u8>,
    pub amount: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Packet {
    pub sequence: u8,
    pub verdicts: Vec<(u8, bool)>,
    pub lock: Option<Lock>,
}

/// What a header of the source proves.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Offer {
    pub packets: Vec<Packet>,
    pub generation: u8,
    pub obeys_from: Option<u8>,
    pub restatement: Option<(u8, Vec<u8>)>,
}

/// What a header of the destination proves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Answer {
    pub cursor: u8,
    pub generation: u8,
    pub grant: Option<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum End {
    #[default]
    Open,
    Paused,
    Frozen,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Source {
    pub end: End,
    pub generation: u8,
    pub sent: u8,
    acknowledged: u8,
    pub packets: Vec<Packet>,
    /// With the blocks that each has left.
    pub open: Vec<(Lock, u8)>,
    committed_total: u8,
    /// The highest grant seen, and the first packet that obeys.
    granted: Option<(u8, u8)>,
    pub started: u8,
    /// Sets of transfers, one bit each.
    pub committed: u8,
    pub refunded: u8,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Destination {
    pub end: End,
    pub generation: u8,
    awaits_restatement: bool,
    pub received: u8,
    pub held: Vec<Lock>,
    credited_total: u8,
    grant: u8,
    binds_from: Option<u8>,
}

impl Source {
    pub fn new(knows_first_grant: bool) -> Self {
        Self { granted: knows_first_grant.then_some((LIMIT, 1)), ..Self::default() }
    }

    pub fn offer(&self, without: Option<Without>) -> Offer {
        let has_run_out = self.open.is_empty() || without == Some(Without::WaitingForOpenLocks);
        let restates = self.generation > 0 && self.granted.is_some_and(|(total, _)| total == 0) && has_run_out;
        let commits = self.packets.iter().flat_map(|packet| &packet.verdicts).filter(|(_, commit)| *commit);
        Offer {
            packets: self.packets.clone(),
            generation: self.generation,
            obeys_from: self.granted.map(|(_, first)| first),
            restatement: restates.then(|| (self.sent, commits.map(|(sequence, _)| *sequence).collect())),
        }
    }

    pub fn realign(&mut self) {
        (self.end, self.generation, self.committed_total) = (End::Open, self.generation + 1, 0);
        self.granted = Some((0, self.sent + 1));
    }

    /// The delivery first, then a payment, then the refunds.
    pub fn block(&mut self, answer: Option<Answer>, payment: Option<u8>, without: Option<Without>) {
        let mut verdicts = Vec::new();
        let is_current =
            |answer: &Answer| answer.generation == self.generation || without == Some(Without::Generations);
        match answer.filter(is_current).filter(|_| self.end == End::Open) {
            Some(answer) if answer.cursor > self.sent => self.end = End::Frozen,
            Some(answer) => self.take(answer, &mut verdicts, without),
            None => {}
        }
        let lock = payment.and_then(|amount| self.lock(amount, without));
        for (expired, _) in self.open.extract_if(.., |(_, left)| *left == 1) {
            self.refunded |= bit(expired);
            verdicts.push((expired.sequence, false));
        }
        self.open.iter_mut().for_each(|(_, left)| *left -= 1);
        self.open.extend(lock.map(|lock| (lock, TIMEOUT_BLOCKS)));
        if lock.is_some() || !verdicts.is_empty() {
            self.sent += 1;
            self.packets.push(Packet { sequence: self.sent, verdicts, lock });
        }
    }

    fn take(&mut self, answer: Answer, verdicts: &mut Vec<(u8, bool)>, without: Option<Without>) {
        self.acknowledged = self.acknowledged.max(answer.cursor);
        self.packets.retain(|packet| packet.sequence > answer.cursor);
        for (lock, _) in self.open.extract_if(.., |(lock, _)| lock.sequence <= answer.cursor) {
            self.committed |= bit(lock);
            self.committed_total += lock.amount;
            verdicts.push((lock.sequence, true));
        }
        if let Some(grant) = answer.grant {
            let first = if without == Some(Without::FirstObeyingPacket) { 1 } else { self.sent + 1 };
            let (total, _) = self.granted.get_or_insert((grant, first));
            *total = grant.max(*total);
        }
    }

    fn lock(&mut self, amount: u8, without: Option<Without>) -> Option<Lock> {
        let lock = Lock { sequence: self.sent + 1, transfer: Some(self.started), amount };
        self.started += 1;
        let used = self.committed_total + self.open.iter().map(|(lock, _)| lock.amount).sum::<u8>();
        let fits = self.granted.is_none_or(|(total, _)| used + amount <= total) || without == Some(Without::Bouncing);
        let bounces = !fits || self.packets.len() >= BACKLOG_PACKETS;
        self.refunded |= if bounces { bit(lock) } else { 0 };
        (!bounces).then_some(lock)
    }
}

pub fn bit(lock: Lock) -> u8 {
    lock.transfer.map_or(0, |transfer| 1 << transfer)
}

impl Destination {
    pub fn new(source_knows_first_grant: bool) -> Self {
        Self { grant: LIMIT, binds_from: source_knows_first_grant.then_some(1), ..Self::default() }
    }

    /// How many of the oldest holds are within the grant.
    fn granted_holds(&self) -> usize {
        let used_by = |count: usize| self.credited_total + self.held[..count].iter().map(|it| it.amount).sum::<u8>();
        (1..=self.held.len()).take_while(|count| used_by(*count) <= self.grant).count()
    }

    pub fn answer(&self, without: Option<Without>) -> Answer {
        let above = self.held.get(self.granted_holds()).filter(|_| without != Some(Without::WithheldCursor));
        let cursor = above.map_or(self.received, |hold| hold.sequence - 1);
        let (cursor, grant) = if self.awaits_restatement { (0, 0) } else { (cursor, self.grant) };
        Answer { cursor, generation: self.generation, grant: Some(grant) }
    }

    /// By time, or by a commit the other way.
    pub fn refill(&mut self, without: Option<Without>) {
        let held: u8 = self.held.iter().map(|hold| hold.amount).sum();
        let brim = self.credited_total + LIMIT + if without == Some(Without::HoldsUnderTheBrim) { held } else { 0 };
        self.grant = self.grant.max(brim.min(self.grant + 1));
    }

    pub fn realign(&mut self) {
        (self.end, self.generation, self.awaits_restatement) = (End::Open, self.generation + 1, true);
    }

    pub fn awaits_restatement(&self) -> bool {
        self.awaits_restatement
    }

    /// Returns what it credits.
    pub fn deliver(&mut self, offer: &Offer, without: Option<Without>) -> Vec<Lock> {
        let next = offer.packets.iter().find(|packet| packet.sequence > self.received);
        let has_gap = !self.awaits_restatement && next.is_some_and(|packet| packet.sequence != self.received + 1);
        let is_current = offer.generation == self.generation || without == Some(Without::Generations);
        if self.end != End::Open || !is_current || has_gap {
            return Vec::new();
        }
        let mut after = self.clone();
        let Some(credits) = after.take(offer, without) else {
            self.end = End::Frozen;
            return Vec::new();
        };
        *self = Self { binds_from: after.binds_from.or(offer.obeys_from), ..after };
        credits
    }

    /// `None` on a lie.
    fn take(&mut self, offer: &Offer, without: Option<Without>) -> Option<Vec<Lock>> {
        let mut credits = Vec::new();
        if self.awaits_restatement {
            if let Some((sent, commits)) = &offer.restatement {
                let granted = self.held[..self.granted_holds()].iter().filter(|hold| commits.contains(&hold.sequence));
                credits.extend(granted.filter(|_| without != Some(Without::RestatedCommits)));
                *self = Self { generation: self.generation, received: *sent, ..Self::new(false) };
            }
            return Some(credits);
        }
        let received = self.received;
        for packet in offer.packets.iter().filter(|packet| packet.sequence > received) {
            for &(sequence, commit) in &packet.verdicts {
                let index = self.held.iter().position(|hold| hold.sequence == sequence)?;
                if commit && index >= self.granted_holds() && without != Some(Without::UnansweredCommit) {
                    return None;
                }
                let hold = self.held.remove(index);
                if commit {
                    self.credited_total += hold.amount;
                    credits.push(hold);
                }
            }
            self.received = packet.sequence;
            if let Some(lock) = packet.lock {
                self.held.push(lock);
                let is_bound = self.binds_from.is_some_and(|first| first <= packet.sequence);
                if self.held.len() > TIMEOUT_BLOCKS.into() || is_bound && self.granted_holds() < self.held.len() {
                    return None;
                }
            }
        }
        Some(credits)
    }
}
