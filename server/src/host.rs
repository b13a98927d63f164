//! Who a limit applies to, and how often each may ask.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZero;

use governor::{DefaultKeyedRateLimiter, Quota};

/// A host that has been quiet may use this many seconds of its rate at once.
const BURST_SECONDS: NonZero<u32> = NonZero::new(2).unwrap();

/// An IPv4 address, or the /64 of an IPv6 address, since one machine usually owns all of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Host(IpAddr);

impl Host {
    pub fn of(ip: IpAddr) -> Self {
        match ip.to_canonical() {
            IpAddr::V6(ip) if !ip.is_loopback() => Self(Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into()),
            ip => Self(ip),
        }
    }

    pub fn is_loopback(self) -> bool {
        self.0.is_loopback()
    }
}

/// A rate for each host. Loopback has none, because local networks and proxies put everyone there.
pub struct RateLimit {
    /// Keyed by a secret hash of the host, so that no number of hosts makes it pass 65,536 entries.
    buckets: Option<DefaultKeyedRateLimiter<u16>>,
    hasher: RandomState,
}

impl RateLimit {
    /// A rate of 0 is no limit.
    pub fn per_second(rate: u32) -> Self {
        let quota =
            NonZero::new(rate).map(|rate| Quota::per_second(rate).allow_burst(rate.saturating_mul(BURST_SECONDS)));
        Self { buckets: quota.map(DefaultKeyedRateLimiter::keyed), hasher: RandomState::new() }
    }

    /// Counts one use, unless the host is past its rate.
    pub fn allows(&self, host: Host) -> bool {
        let has_room =
            |buckets: &DefaultKeyedRateLimiter<u16>| buckets.check_key(&(self.hasher.hash_one(host) as u16)).is_ok();
        host.is_loopback() || self.buckets.as_ref().is_none_or(has_room)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(text: &str) -> Host {
        Host::of(text.parse().unwrap())
    }

    #[test]
    fn an_ipv6_host_is_its_prefix_and_a_mapped_one_is_its_ipv4_address() {
        assert_eq!(host("2001:db8:0:1::1"), host("2001:db8:0:1:ffff::2"));
        assert_ne!(host("2001:db8:0:1::1"), host("2001:db8:0:2::1"));
        assert_eq!(host("::ffff:192.0.2.7"), host("192.0.2.7"));
        assert_ne!(host("::ffff:192.0.2.7"), host("::ffff:192.0.2.8"));
    }

    #[test]
    fn a_host_gets_its_burst_and_neither_loopback_nor_a_rate_of_zero_has_a_limit() {
        let allowed = |rate, text| {
            let limit = RateLimit::per_second(rate);
            (0..1_000).filter(|_| limit.allows(host(text))).count()
        };
        assert!((2..100).contains(&allowed(1, "192.0.2.7")));
        assert_eq!(allowed(500, "192.0.2.7"), 1_000);
        assert_eq!((allowed(0, "192.0.2.7"), allowed(u32::MAX, "192.0.2.7")), (1_000, 1_000));
        for loopback in ["127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1"] {
            assert_eq!(allowed(1, loopback), 1_000, "{loopback}");
        }
    }

    #[test]
    fn any_number_of_hosts_takes_bounded_memory() {
        let limit = RateLimit::per_second(100);
        assert!((0..200_000).all(|prefix: u128| limit.allows(Host::of(Ipv6Addr::from_bits(prefix << 64).into()))));
        assert!(limit.buckets.unwrap().len() <= 1 << 16);
    }
}
