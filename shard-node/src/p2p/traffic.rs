//! The life of a link: its lanes both ways, and the order in which the handler hears of it.

use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use tokio::sync::mpsc;

use super::admit::{Admitted, Greeter};
use super::endpoint::LINK_WINDOW_BYTES;
use super::frame::End;
use super::handler::Handler;
use super::link::{LANES, Link};
use super::mesh::Mesh;
use super::{control, dial};
use crate::peer::Tie;

pub async fn carry_all(greeter: Greeter, handler: Arc<impl Handler>, mut links: mpsc::UnboundedReceiver<Admitted>) {
    while let Some(admitted) = links.recv().await {
        // Not `Mesh::spawn`: the handler hears of the end even when the transport closes.
        tokio::spawn(carry(greeter.clone(), handler.clone(), admitted));
    }
}

async fn carry(greeter: Greeter, handler: Arc<impl Handler>, admitted: Admitted) {
    let Admitted { link, mut session, queues, own_key, owes_welcome } = admitted;
    let (mesh, peer) = (&greeter.mesh, link.peer);
    link.connection.set_receive_window(LINK_WINDOW_BYTES.into());
    link.connection.set_max_concurrent_uni_streams((LANES.len() as u32).into());
    tracing::debug!(%peer, key = ?link.identity.key, "connected to {link}");

    let sending = async {
        let talk = async {
            if owes_welcome {
                session.say_welcome().await?;
            }
            let lanes = LANES.into_iter().zip(queues).map(|(lane, queue)| link.write_lane(lane, queue));
            tokio::try_join!(try_join_all(lanes), control::exchange(&greeter, &link, &mut session))
        };
        let end = tokio::select! {
            Err(end) = talk => end,
            cause = link.connection.closed() => cause.into(),
            () = mesh.until_key_is_not(own_key) => End::Lost("the node has changed its key".into()),
        };
        end.close(&link.connection);
        mesh.remove(peer);
        match end {
            End::Refused(_) if !mesh.is_stranger(&link) => tracing::warn!("lost {link}: {end}"),
            _ => tracing::debug!(%peer, %end, "disconnected from {link}"),
        }
        dial::redial_lost(&greeter, &link);
    };
    // A call to the handler is never cancelled: each reader ends by itself with the connection.
    let receiving = async {
        handler.connected(peer, link.identity.key).await;
        let mut sentry_of = link.sentry_of.subscribe();
        let first = first_tie(mesh, &link);
        if let Some(tie) = first {
            handler.tied(peer, tie).await;
        }
        let lanes = join_all(LANES.map(|_| async {
            let Err(end) = link.read_lane(&*handler, || mesh.mind_memory(&link)).await;
            mesh.end(&link, &end);
        }));
        let ties = async {
            while !mesh.is_hidden() {
                tokio::select! {
                    _ = sentry_of.changed() => {}
                    _ = link.connection.closed() => break,
                }
                let keys = sentry_of.borrow_and_update().clone();
                handler.tied(peer, Tie::SentryOf(keys)).await;
            }
        };
        tokio::join!(lanes, ties);
    };
    tokio::join!(sending, receiving);
    handler.disconnected(peer).await;
}

fn first_tie(mesh: &Mesh, link: &Link) -> Option<Tie> {
    if mesh.is_hidden() {
        Some(Tie::OurSentry)
    } else if link.is_hidden {
        Some(Tie::Ward)
    } else {
        link.is_sentry().then(|| Tie::SentryOf(link.sentry_of.borrow().clone()))
    }
}
