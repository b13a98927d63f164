//! Every connection is an open file, and clients must never take those that the process needs itself.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// With fewer for each server, a monitor and a client would close each other's connections.
const MIN_CONNECTIONS: usize = 2;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the process may open only {limit} files: raise `ulimit -n` or LimitNOFILE to {wanted}")]
pub struct TooFewFiles {
    limit: usize,
    wanted: usize,
}

/// How many connections each server may have, so that `own_files` stay free. Raises the process's
/// limit as far as it needs and may.
pub fn fit_connections<const N: usize>(own_files: usize, wanted: [usize; N]) -> Result<[usize; N], TooFewFiles> {
    // Each server also has its listener, and a newcomer that waits for a place.
    let own_files = own_files + 2 * N;
    let (limits, total) = (getrlimit(Resource::Nofile), (own_files + wanted.iter().sum::<usize>()) as u64);
    let raised = limits.current.map(|current| current.max(total).min(limits.maximum.unwrap_or(u64::MAX)));
    let limit = setrlimit(Resource::Nofile, Rlimit { current: raised, ..limits }).map_or(limits.current, |()| raised);
    share(limit.unwrap_or(total).min(total) as usize, own_files, wanted)
}

fn share<const N: usize>(limit: usize, own_files: usize, wanted: [usize; N]) -> Result<[usize; N], TooFewFiles> {
    let total: usize = wanted.iter().sum();
    let shares = wanted.map(|wanted| wanted * limit.saturating_sub(own_files) / total);
    let shortage = TooFewFiles { limit, wanted: own_files + total };
    if shares.iter().any(|share| *share < MIN_CONNECTIONS) {
        return Err(shortage);
    }
    if shares != wanted {
        tracing::warn!(
            "taking {} connections of clients in place of {total}, as {shortage}",
            shares.iter().sum::<usize>()
        );
    }
    Ok(shares)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_share_what_the_process_does_not_need() {
        assert_eq!(share(828, 60, [512, 256]), Ok([512, 256]));
        assert_eq!(share(150, 60, [512, 256]), Ok([60, 30]));
        assert_eq!(share(62, 60, [512, 256]), Err(TooFewFiles { limit: 62, wanted: 828 }));
    }
}
