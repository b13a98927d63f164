//! Log lines: none while all is well, and few while it is not.

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_files::ShardEndpoints;
use neurochain_shared::ShardId;
use tracing::{debug, info, warn};

use crate::{Fault, Report, Route};

/// The same fault of the same endpoint is told no more often than this.
const REPEAT_AFTER: Duration = Duration::from_secs(300);

pub struct Log {
    shards: Vec<ShardEndpoints>,
    told: BTreeMap<(ShardId, usize, &'static str), Duration>,
}

impl Log {
    pub fn new(shards: Vec<ShardEndpoints>) -> Self {
        Self { shards, told: BTreeMap::new() }
    }

    pub fn record(&mut self, route: Route, report: &Report, now: Duration) {
        match report {
            Report::FailedOver { shard, endpoint, fault } if self.is_news((*shard, *endpoint, fault.kind()), now) => {
                let url = &self.shards[*shard as usize].grpc[*endpoint];
                match fault {
                    // An honest node has such moments.
                    Fault::Behind | Fault::Unmoving => info!("leaving {url} of shard {shard}: {fault}"),
                    _ => warn!("leaving {url} of shard {shard}: {fault}"),
                }
            }
            Report::Stalled(reason) => warn!("the route from {route} makes no progress: {reason}"),
            Report::Recovered => info!("the route from {route} moves again"),
            _ => debug!("{route}: {report:?}"),
        }
    }

    fn is_news(&mut self, what: (ShardId, usize, &'static str), now: Duration) -> bool {
        let is_news = self.told.get(&what).is_none_or(|at| *at + REPEAT_AFTER <= now);
        if is_news {
            self.told.insert(what, now);
        }
        is_news
    }
}
