//! Where the page finds the other shards. The browser asks them: the node itself never does.

use std::collections::BTreeSet;

use axum::http::Uri;
use neurochain_files::{FileError, NetworkFile};
use neurochain_shared::{Hash, ShardId};
use serde::Serialize;

use crate::config::{Config, NETWORK_FILE};

/// Each is in the policy's header, which a proxy must have room for.
const MAX_URLS_PER_SHARD: usize = 8;

#[derive(Serialize)]
pub(crate) struct Directory {
    network: String,
    genesis_hash: Hash,
    shard: ShardId,
    /// The URLs of each shard's nodes. Each ends in a slash.
    shards: Vec<Vec<String>>,
    #[serde(skip)]
    pub(super) origins: BTreeSet<String>,
}

impl Directory {
    /// From the home's network file, if it has one. A fault in it is no reason to keep a node from running.
    pub fn read(config: &Config) -> Self {
        let (spec, path) = (config.genesis.spec(), config.home.join(NETWORK_FILE));
        let mut directory = Self {
            network: spec.name.clone(),
            genesis_hash: config.genesis.hash(),
            shard: config.shard,
            shards: vec![Vec::new(); spec.shards as usize],
            origins: BTreeSet::new(),
        };
        let listed =
            path.symlink_metadata().map_or(Ok(Vec::new()), |_| NetworkFile::read_endpoints(&path, spec.shards));
        let listed = listed.inspect_err(|cause| tracing::warn!("the explorer shows only this shard: {cause}"));
        for (urls, endpoints) in directory.shards.iter_mut().zip(listed.unwrap_or_default()) {
            for url in endpoints.http.iter().take(MAX_URLS_PER_SHARD) {
                let Some((origin, prefix)) = split(url) else {
                    let problem =
                        format!("{url:?} needs a host name or an IPv4 address, and no user, query or fragment");
                    tracing::warn!("the explorer leaves a node out: {}", FileError::new(&path, problem));
                    continue;
                };
                urls.push(format!("{origin}{prefix}/"));
                directory.origins.insert(origin);
            }
        }
        directory
    }
}

/// A URL's origin and path, if a content security policy can name that origin and no other.
fn split(url: &str) -> Option<(String, String)> {
    let uri: Uri = url.parse().ok().filter(|_| !url.contains(['?', '#']))?;
    let (scheme, host) = (uri.scheme_str()?, uri.host()?);
    let authority = uri.port_u16().map_or_else(|| host.into(), |port| format!("{host}:{port}"));
    let is_plain = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    (is_plain && uri.authority()?.as_str() == authority)
        .then(|| (format!("{scheme}://{}", authority.to_ascii_lowercase()), uri.path().trim_end_matches('/').into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_adds_its_own_origin_to_the_policy_and_nothing_else() {
        let parts = |origin: &str, path: &str| Some((origin.into(), path.into()));
        assert_eq!(split("http://127.0.0.1:26702"), parts("http://127.0.0.1:26702", ""));
        assert_eq!(split("https://A.example.org/shard-1/"), parts("https://a.example.org", "/shard-1"));
        for host in ["*", "*.example.org", "a;script-src", "a b", "a,b", "u@a", "a:*", "a:70000", "[::1]", "a/?q", ""] {
            assert_eq!(split(&format!("https://{host}")), None, "{host}");
        }
    }
}
