//! Loopback ports that stay a devnet's own, also while one of its processes is stopped.
//!
//! They lie below the range from which the system numbers outgoing connections. To keep other
//! devnets off a process's ports, the supervisor holds the UDP port with its HTTP port's number.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

use super::DevnetError;

/// Ends before the default ports of a node.
const PORTS: Range<u16> = 10_000..26_700;
/// Browsers, and Node's `fetch`, refuse to connect to it.
const BARRED_PORT: u16 = 10_080;

/// Two neighbouring port numbers, in TCP and UDP, for one process.
pub(super) struct Ports {
    pub http: SocketAddr,
    pub grpc: SocketAddr,
    pub quic: SocketAddr,
    pub claim: UdpSocket,
}

pub(super) fn reserve(processes: usize) -> Result<Vec<Ports>, DevnetError> {
    let pairs = PORTS.step_by(2);
    let start = getrandom::u32().map_err(std::io::Error::other)? as usize % pairs.len();
    let candidates = pairs.clone().cycle().skip(start).take(pairs.len());
    let found: Vec<_> = candidates.filter_map(try_reserve).take(processes).collect();
    if found.len() == processes { Ok(found) } else { Err(DevnetError::NoFreePorts) }
}

pub(super) fn claim(http: SocketAddr) -> Option<UdpSocket> {
    UdpSocket::bind(http).ok()
}

pub(super) fn is_free(address: SocketAddr) -> bool {
    TcpListener::bind(address).is_ok()
}

fn try_reserve(port: u16) -> Option<Ports> {
    let [http, next] = [port, port + 1].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    let claim = claim(http).filter(|_| port != BARRED_PORT)?;
    let free = is_free(http) && is_free(next) && UdpSocket::bind(next).is_ok();
    free.then_some(Ports { http, grpc: next, quic: next, claim })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reserved_ports_are_free_for_their_process_and_closed_to_other_devnets() {
        for ports in reserve(3).unwrap() {
            assert!(is_free(ports.http) && is_free(ports.grpc));
            assert!(try_reserve(ports.http.port()).is_none());
        }
        assert!(try_reserve(BARRED_PORT).is_none());
    }
}
