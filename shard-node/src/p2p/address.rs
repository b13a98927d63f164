//! Where a peer can be dialled, and where a peer's word may send us.

use std::net::{IpAddr, SocketAddr};

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};

use super::error::P2pError;

/// The longest host name, a colon and a port.
const MAX_ADDRESS_BYTES: usize = 253 + 6;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize, Serialize, Deserialize)]
pub struct PeerAddress {
    /// `host:port`. A name is resolved at each dial.
    #[serde(rename = "address")]
    pub text: String,
    /// It comes from our operator, or only through peers on this host, so it may lead to loopback.
    local: bool,
}

impl PeerAddress {
    pub fn configured(text: &str) -> Self {
        Self { text: text.into(), local: true }
    }

    /// What a peer at `observed` says of itself. A wildcard stands for the address that we see.
    pub fn claimed(text: &str, observed: IpAddr) -> Option<Self> {
        let text = match text.parse::<SocketAddr>() {
            Ok(socket) if socket.ip().is_unspecified() => SocketAddr::new(observed, socket.port()).to_string(),
            _ => text.into(),
        };
        Self { text, local: true }.told_by(observed)
    }

    /// The address as far as a peer at `teller` may vouch for it.
    pub fn told_by(mut self, teller: IpAddr) -> Option<Self> {
        self.local &= teller.is_loopback();
        let allowed = self.text.parse().ok().is_none_or(|socket| self.may_lead_to(socket));
        (allowed && require_host_and_port(&self.text).is_ok()).then_some(self)
    }

    /// The sockets behind the address that we may dial. Never empty.
    pub async fn resolve(&self) -> Result<Vec<SocketAddr>, String> {
        let found = tokio::net::lookup_host(&self.text).await.map_err(|cause| cause.to_string())?;
        let allowed: Vec<_> = found.filter(|socket| self.may_lead_to(*socket)).collect();
        if allowed.is_empty() { Err("it leads to no address that may be dialled".into()) } else { Ok(allowed) }
    }

    fn may_lead_to(&self, socket: SocketAddr) -> bool {
        let ip = socket.ip().to_canonical();
        let (broadcast, link_local) = match ip {
            IpAddr::V4(ip) => (ip.is_broadcast(), ip.is_link_local()),
            IpAddr::V6(ip) => (false, ip.is_unicast_link_local()),
        };
        !(ip.is_unspecified() || ip.is_multicast() || broadcast) && (self.local || !(ip.is_loopback() || link_local))
    }
}

pub fn require_host_and_port(text: &str) -> Result<(), P2pError> {
    let in_name = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
    let well_formed = text.rsplit_once(':').is_some_and(|(host, port)| {
        let host_is_valid = text.parse::<SocketAddr>().is_ok() || (!host.is_empty() && host.chars().all(in_name));
        host_is_valid && port.parse::<u16>().is_ok_and(|port| port != 0)
    });
    if well_formed && text.len() <= MAX_ADDRESS_BYTES { Ok(()) } else { Err(P2pError::BadAddress(text.into())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REMOTE: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 7));
    const LOCAL: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

    #[test]
    fn a_wildcard_is_completed_from_the_observed_address() {
        for wildcard in ["0.0.0.0:26700", "[::]:26700"] {
            assert_eq!(PeerAddress::claimed(wildcard, REMOTE).unwrap().text, "192.0.2.7:26700");
        }
    }

    #[tokio::test]
    async fn a_remote_peer_cannot_point_at_this_host() {
        for text in ["127.0.0.1:1", "127.8.8.8:1", "[::1]:1", "[::ffff:127.0.0.1]:1", "0.0.0.0:1", "224.0.0.1:1"] {
            assert_eq!(PeerAddress::configured(text).told_by(REMOTE), None, "{text}");
        }
        let by_name = PeerAddress::claimed("localhost:1", REMOTE).unwrap();
        assert!(by_name.resolve().await.is_err());
        // Nor through a neighbour on this host that passes its word on.
        assert!(by_name.told_by(LOCAL).unwrap().resolve().await.is_err());
        assert!(PeerAddress::claimed("localhost:1", LOCAL).unwrap().resolve().await.is_ok());
    }

    #[test]
    fn an_address_needs_a_host_and_a_port() {
        for good in ["node-1.example.org:26700", "192.0.2.7:1", "[2001:db8::1]:26700"] {
            assert!(require_host_and_port(good).is_ok(), "{good}");
        }
        for bad in ["", "host", ":1", "host:", "host:0", "host:65536", "http://host:1", "a b:1", "a\n:1", "::1:5"] {
            assert!(require_host_and_port(bad).is_err(), "{bad}");
        }
    }
}
