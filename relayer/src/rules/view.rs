//! One endpoint's latest word on one channel, and how much of it can be checked.

use neurochain_shared::{ChannelPosition, Delivery, DeliveryError, FlowPosition, LightClient, SetHistory, TrustError};

use super::messages::Step;
use super::{Action, Call, Fault, Route, Update};

/// Where a stream starts.
#[derive(Clone)]
pub(super) struct Request {
    pub after_sequence: u64,
    pub start: LightClient,
}

impl Request {
    pub fn trusted_set(&self) -> u64 {
        self.start.set().id().number
    }

    pub fn open(&self, route: Route, endpoint: usize, step: &mut Step) -> Call {
        let call = step.call(route, endpoint);
        step.actions.push(Action::Watch { call, after_sequence: self.after_sequence, trusted_set: self.trusted_set() });
        call
    }
}

pub(super) struct View {
    pub request: Request,
    pub height: u64,
    /// `acknowledged` and `trusted_set` are the endpoint's word. The rest is proven with the outbox.
    pub position: ChannelPosition,
    pub delivery: Option<Delivery>,
    pub truncated: bool,
    verified: bool,
}

/// What a verified view proves about the source.
#[derive(Clone, Copy)]
pub(super) struct Proof {
    height: u64,
    /// The first and last of some packets that were unacknowledged at that height.
    packets: Option<(u64, u64)>,
    has_grant: bool,
}

impl View {
    /// Checks all that needs no hash and no signature.
    pub fn new(route: Route, request: Request, update: Update) -> Result<Self, Fault> {
        let Update { height, position, delivery, truncated } = update;
        let asked = ChannelPosition {
            received: request.after_sequence,
            trusted_set: request.trusted_set(),
            flow: Some(FlowPosition::default()),
            ..ChannelPosition::default()
        };
        let delivery = delivery.map(|delivery| delivery.trimmed(asked));
        let view = Self { request, height, position, delivery, truncated, verified: false };
        view.check_shape(route).map_err(Fault::lie)?;
        Ok(view)
    }

    fn check_shape(&self, route: Route) -> Result<(), &'static str> {
        let require = |holds: bool, otherwise| if holds { Ok(()) } else { Err(otherwise) };
        let Some(delivery) = &self.delivery else {
            let flow = self.position.flow.map(|flow| FlowPosition { granted: flow.granted, ..FlowPosition::default() });
            let is_unmoved = self.position == ChannelPosition { flow, ..ChannelPosition::default() };
            let is_genesis = self.height == 0 && is_unmoved && !self.truncated;
            return require(is_genesis, "it sends no proof");
        };
        let ours = (delivery.source, delivery.destination) == (route.source, route.destination);
        require(ours, "its delivery is for another channel")?;
        let mut changes = delivery.set_changes.iter().zip(self.request.trusted_set()..);
        require(changes.all(|(change, number)| change.retiring_set() == number), "it skips a set change")?;
        let has_contents = !delivery.set_changes.is_empty() || self.packets().is_some();
        require(has_contents || !self.truncated, "it calls an empty delivery full")?;
        let Some(outbox) = &delivery.outbox else { return require(self.truncated, "it sends no proof") };
        require(outbox.certified.header.height == self.height, "its height is not its header's")?;
        require(self.position.is_shown_by(outbox), "its position is not the one that it proves")?;
        require(outbox.rival.is_none(), "it sends two headers")?;
        let follows_on = self.packets().is_none_or(|(first, _)| first.checked_sub(1) == Some(self.left_out()));
        require(follows_on, "its packets do not follow from its position")
    }

    pub fn verify(&mut self, sets: &mut SetHistory) -> Result<(), Fault> {
        if let Some(delivery) = self.delivery.as_ref().filter(|_| !self.verified) {
            sets.follow_delivery(&self.request.start, delivery).map_err(|error| match error {
                DeliveryError::Trust(TrustError::RetiredSet { .. }) => Fault::Behind,
                DeliveryError::Trust(TrustError::UnadoptedRestart { height, .. }) => Fault::UnlistedRestart(height),
                error => Fault::lie(error),
            })?;
        }
        self.verified = true;
        Ok(())
    }

    /// Whether only the height differs from an earlier view of the same stream.
    pub fn repeats(&self, earlier: &Self) -> bool {
        let gist = |view: &Self| {
            let set_changes = view.delivery.as_ref().map(|delivery| delivery.set_changes.len());
            let grant = view.delivery.as_ref().and_then(Delivery::grant).cloned();
            (view.position, grant, view.packets(), set_changes, view.truncated, view.reaches_tip())
        };
        gist(self) == gist(earlier)
    }

    /// False while set changes alone fill the delivery.
    pub fn reaches_tip(&self) -> bool {
        self.delivery.as_ref().is_none_or(|delivery| delivery.outbox.is_some())
    }

    /// The sequences of the first and the last packet.
    pub fn packets(&self) -> Option<(u64, u64)> {
        let delivery = self.delivery.as_ref()?;
        Some((delivery.packets().next()?.sequence, delivery.packets().next_back()?.sequence))
    }

    /// The last packet that the stream has a reason to leave out.
    fn left_out(&self) -> u64 {
        self.request.after_sequence.max(self.position.acknowledged)
    }

    /// Only for a verified view.
    pub fn proof(&self) -> Proof {
        let last_change = self.delivery.as_ref().and_then(|delivery| delivery.set_changes.last());
        let height = match last_change {
            Some(change) if !self.reaches_tip() => change.certified.header.height,
            _ => self.height,
        };
        Proof { height, packets: self.packets(), has_grant: self.delivery.as_ref().and_then(Delivery::grant).is_some() }
    }

    /// What another endpoint's proof shows to be wrong with this verified view.
    pub fn against(&self, proof: Proof) -> Option<Fault> {
        if !self.reaches_tip() {
            return None;
        }
        if proof.has_grant && self.height >= proof.height && self.position.flow.is_none() {
            return Some(Fault::lie("it withholds its grant"));
        }
        if let Some((first, last)) = proof.packets {
            if self.height <= proof.height && first <= self.position.acknowledged {
                return Some(Fault::lie(format_args!("packet {first} is not acknowledged, as it claims")));
            }
            let shown = self.packets().map_or(self.left_out(), |(_, last)| last);
            if self.height >= proof.height && shown < last && !self.truncated {
                return Some(Fault::lie(format_args!("it withholds packet {last}")));
            }
        }
        (self.height < proof.height).then_some(Fault::Behind)
    }
}
