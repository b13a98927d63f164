//! Keeps the home's files on peers up to date.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use neurochain_files::FileError;

use crate::handle::NodeHandle;
use crate::p2p::{AddressBook, Transport};
use crate::roster::{self, LISTING_INTERVAL};

/// A node that is killed has lost at most this much news.
const BOOK_INTERVAL: Duration = Duration::from_millis(250);

pub(super) async fn keep(home: PathBuf, mut saved: AddressBook, transport: Transport, node: NodeHandle) {
    let (mut listed_at, mut has_failed) = (None::<Instant>, false);
    loop {
        let (book, home, view) = (transport.address_book(), home.clone(), node.view());
        let changed = (book != saved).then(|| book.clone());
        let listings = listed_at.is_none_or(|at| at.elapsed() >= LISTING_INTERVAL).then(|| transport.listings());
        if changed.is_some() || listings.is_some() {
            listed_at = listings.as_ref().map(|_| Instant::now()).or(listed_at);
            let write = move || -> Result<(), FileError> {
                let listed = listings.map_or(Ok(()), |listings| roster::write_peers(&home, &view.state, listings));
                changed.map_or(Ok(()), |book| roster::write_book(&home, view.state.domain(), book)).and(listed)
            };
            match tokio::task::spawn_blocking(write).await {
                Ok(Ok(())) => saved = book,
                // A home may be read-only but for its `data/`.
                Ok(Err(cause)) if !std::mem::replace(&mut has_failed, true) => {
                    tracing::warn!("the node cannot remember or list its peers: {cause}");
                }
                _ => {}
            }
        }
        tokio::time::sleep(BOOK_INTERVAL).await;
    }
}
