//! All that can happen to a channel, and what must hold whatever does.
//!
//! The relayer may stay silent, keep any header of each end for later, leave out the grant, and deliver any prefix of
//! the packets, any number of times. Either shard may stall.

use crate::rules::{Answer, Destination, End, LIMIT, Lock, Offer, Packet, Source, Without, bit};

/// How often each thing may happen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Budget {
    pub payments: u8,
    pub refills: u8,
    pub pauses: u8,
    pub realignments: u8,
    /// Deliveries that whoever holds the source's keys makes up.
    pub forgeries: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct World {
    budget: Budget,
    source: Source,
    destination: Destination,
    kept_offer: Offer,
    kept_answer: Answer,
    /// The bound, counted apart from the destination's own grant.
    may_pay: i8,
    credited: u8,
    is_credited_twice: bool,
    is_forged: bool,
}

impl World {
    /// An upgraded network's source knows no grant until one is delivered, which may be never.
    pub fn new(budget: Budget, is_upgraded: bool) -> Self {
        Self {
            budget,
            source: Source::new(!is_upgraded),
            destination: Destination::new(!is_upgraded),
            kept_offer: Offer::default(),
            kept_answer: Answer::default(),
            may_pay: LIMIT as i8,
            credited: 0,
            is_credited_twice: false,
            is_forged: false,
        }
    }

    pub fn successors(&self, without: Option<Without>) -> Vec<Self> {
        let mut next = Vec::new();
        let mut add = |change: &dyn Fn(&mut Self)| {
            let mut world = self.clone();
            change(&mut world);
            next.push(world);
        };
        let (offer, answer) = (self.source.offer(without), self.destination.answer(without));
        add(&|world| world.kept_offer = offer.clone());
        add(&|world| world.kept_answer = answer);
        let bare = |answer: Answer| Answer { grant: None, generation: 0, ..answer };
        let answers = [answer, self.kept_answer].into_iter().flat_map(|it| [Some(it), Some(bare(it))]).chain([None]);
        for answer in answers {
            add(&|world| world.source.block(answer, None, without));
            for amount in (1..=LIMIT + 1).filter(|_| self.source.started < self.budget.payments) {
                add(&|world| world.source.block(answer, Some(amount), without));
            }
        }
        for offer in [&offer, &self.kept_offer] {
            for packets in (0..=offer.packets.len()).map(|count| offer.packets[..count].to_vec()) {
                add(&|world| world.deliver(&Offer { packets: packets.clone(), ..offer.clone() }, without));
                add(&|world| world.deliver(&Offer { packets: packets.clone(), ..Offer::default() }, without));
            }
        }
        for forgery in self.forgeries().iter().filter(|_| self.budget.forgeries > 0) {
            add(&|world| {
                (world.budget.forgeries, world.is_forged) = (self.budget.forgeries - 1, true);
                world.deliver(forgery, without);
            });
        }
        if self.budget.refills > 0 {
            add(&|world| {
                (world.budget.refills, world.may_pay) = (self.budget.refills - 1, (self.may_pay + 1).min(LIMIT as i8));
                world.destination.refill(without);
            });
        }
        let ends: [fn(&mut Self) -> &mut End; 2] = [|world| &mut world.source.end, |world| &mut world.destination.end];
        for end in ends {
            add(&|world| match *end(world) {
                End::Open if self.budget.pauses > 0 => {
                    (*end(world), world.budget.pauses) = (End::Paused, self.budget.pauses - 1)
                }
                End::Paused => *end(world) = End::Open,
                _ => {}
            });
        }
        if self.source.generation < self.budget.realignments {
            add(&|world| world.source.realign());
        }
        if self.destination.generation < self.budget.realignments {
            add(&|world| world.destination.realign());
        }
        next
    }

    /// Any next packet with one verdict and one lock, or any restatement.
    fn forgeries(&self) -> Vec<Offer> {
        let Destination { generation, received, ref held, .. } = self.destination;
        let sequence = received + 1;
        let verdicts = held.iter().flat_map(|hold| [true, false].map(|commit| vec![(hold.sequence, commit)]));
        let packets = verdicts.chain([vec![], vec![(sequence, true)]]).flat_map(|verdicts| {
            (0..=LIMIT + 1).map(move |amount| {
                let lock = (amount > 0).then_some(Lock { sequence, transfer: None, amount });
                Packet { sequence, verdicts: verdicts.clone(), lock }
            })
        });
        let restatement = Some((received, held.iter().map(|hold| hold.sequence).collect()));
        let offers = packets.map(|packet| Offer { packets: vec![packet], generation, ..Offer::default() });
        offers.chain([Offer { generation, restatement, ..Offer::default() }]).collect()
    }

    fn deliver(&mut self, offer: &Offer, without: Option<Without>) {
        let was_waiting = self.destination.awaits_restatement();
        for credit in self.destination.deliver(offer, without) {
            self.may_pay -= credit.amount as i8;
            self.is_credited_twice |= self.credited & bit(credit) != 0;
            self.credited |= bit(credit);
        }
        if was_waiting && !self.destination.awaits_restatement() && self.may_pay >= 0 {
            // The vote that began the generation has also given it a full bucket.
            self.may_pay = LIMIT as i8;
        }
    }

    /// Honest operators and an honest relayer take over. `None` if traffic never stops.
    fn settled(&self, without: Option<Without>) -> Option<Self> {
        let mut world = self.clone();
        let generation = self.source.generation.max(self.destination.generation) + u8::from(self.is_forged);
        (world.source.generation..generation).for_each(|_| world.source.realign());
        (world.destination.generation..generation).for_each(|_| world.destination.realign());
        for end in [&mut world.source.end, &mut world.destination.end] {
            *end = if *end == End::Paused { End::Open } else { *end };
        }
        for _ in 0..20 {
            let before = world.clone();
            world.source.block(Some(world.destination.answer(without)), None, without);
            world.deliver(&world.source.offer(without), without);
            if world == before {
                return Some(world);
            }
        }
        None
    }

    fn breach(&self) -> Option<&'static str> {
        let is_frozen = [self.source.end, self.destination.end].contains(&End::Frozen);
        if self.may_pay < 0 {
            Some("more is paid than the bucket and its refill")
        } else if self.is_credited_twice {
            Some("a transfer is credited twice")
        } else if !self.is_forged && is_frozen {
            Some("an honest channel is frozen")
        } else if !self.is_forged && self.credited & !self.source.committed != 0 {
            Some("a transfer is credited that has not committed")
        } else {
            None
        }
    }

    pub fn fault(&self, without: Option<Without>) -> Option<&'static str> {
        let Some(quiet) = self.settled(without) else { return Some("the channel never falls quiet") };
        let Self { source, destination, .. } = &quiet;
        let is_clear = source.packets.is_empty() && source.open.is_empty() && destination.held.is_empty();
        let is_open = (source.end, destination.end, destination.received) == (End::Open, End::Open, source.sent);
        let has_ended_once = quiet.credited ^ source.refunded == (1 << source.started) - 1;
        (self.breach().or(quiet.breach()))
            .or((!is_clear || !is_open).then_some("the channel is stuck"))
            .or((!self.is_forged && !has_ended_once).then_some("a transfer does not end exactly once"))
    }
}
