//! Order, back-pressure and overflow on the lanes.

use super::*;

async fn pair() -> (Peer, PeerId, Peer) {
    let receiver = Peer::start(0, &[]);
    let sender = Peer::start(1, &[&receiver]);
    let peer = sender.only_peer().await;
    (sender, peer, receiver)
}

fn largest() -> Bytes {
    (0..MAX_FRAME_BYTES).map(|index| (index % 251) as u8).collect()
}

#[tokio::test]
async fn frames_of_every_size_arrive_whole_and_in_order() {
    let (sender, peer, receiver) = pair().await;
    let sizes = [0, 1, MAX_FRAME_BYTES, 3_000, MAX_FRAME_BYTES, 70_000].into_iter().chain(0..500);
    let whole = largest();
    let frames: Vec<_> = sizes.map(|size| (Lane::Proposals, whole.slice(..size))).collect();
    let (transport, copies) = (sender.transport.clone(), frames.clone());
    std::thread::spawn(move || copies.into_iter().for_each(|(lane, frame)| transport.send(peer, lane, frame)));
    receiver.until(|heard| heard.frames.len() == frames.len()).await;
    assert!(receiver.heard().frames == frames);
}

#[tokio::test]
async fn votes_pass_a_blocked_lane_whose_excess_transactions_are_dropped() {
    let (sender, peer, receiver) = pair().await;
    receiver.recorder.blocked.send_replace(Some(Lane::Transactions));
    let frame = largest();
    (0..20).for_each(|_| sender.transport.send(peer, Lane::Transactions, frame.clone()));
    let link = sender.transport.0.link(peer).unwrap();
    eventually(|| (link.connection.stats().udp_tx.bytes > MAX_FRAME_BYTES as u64 + (1 << 20)).then_some(())).await;
    sender.transport.send(peer, Lane::Votes, "vote".into());
    receiver.until(|heard| heard.frames == [(Lane::Votes, "vote".into())]).await;

    receiver.recorder.blocked.send_replace(None);
    receiver.until(|heard| heard.frames.len() == 5).await;
    sender.transport.send(peer, Lane::Transactions, "last".into());
    receiver.until(|heard| heard.frames.last().is_some_and(|(_, frame)| frame == "last")).await;
    assert_eq!((receiver.heard().frames.len(), receiver.heard().connections), (6, 1));
}

#[tokio::test]
async fn overflow_on_another_lane_makes_a_new_connection() {
    let (sender, peer, _receiver) = pair().await;
    let frame = largest();
    (0..5).for_each(|_| sender.transport.send(peer, Lane::Sync, frame.clone()));
    sender.until(|heard| heard.live.len() == 1 && !heard.live.contains_key(&peer)).await;
}

#[tokio::test]
async fn a_frame_that_the_handler_refuses_closes_the_connection_with_its_reason() {
    let (sender, peer, receiver) = pair().await;
    let link = sender.transport.0.link(peer).unwrap();
    sender.transport.send(peer, Lane::Votes, "junk".into());
    sender.transport.send(peer, Lane::Votes, "after the junk".into());
    assert_eq!(frame::End::from(in_time(link.connection.closed()).await), frame::End::Refused("that was junk".into()));
    assert!(receiver.heard().frames.is_empty());
}
