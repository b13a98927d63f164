//! Fetching a snapshot.

use super::*;

fn offer(node: &Peer, chunks: impl Iterator<Item = Vec<u8>> + Send + 'static) {
    node.recorder.snapshot.lock().unwrap().push(Box::new(chunks));
}

async fn fetch(node: &Peer, domain: Domain) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let sink = |chunk: &[u8]| io::Write::write_all(&mut bytes, chunk);
    in_time(fetch_snapshot(domain, &node.address(), None, sink)).await.map_err(|error| error.to_string())?;
    Ok(bytes)
}

#[tokio::test]
async fn a_snapshot_arrives_whole_and_its_client_is_no_peer() {
    let node = Peer::start(0, &[]);
    let chunks = || (0..12u8).map(|number| vec![number; usize::from(number % 3) << 19]);
    offer(&node, chunks());
    assert!(fetch(&node, DOMAIN).await.unwrap() == chunks().flatten().collect::<Vec<_>>());
    assert_eq!(node.heard().connections, 0);
}

#[tokio::test]
async fn each_failure_names_its_cause() {
    let node = Peer::start(0, &[]);
    assert!(fetch(&node, DOMAIN).await.unwrap_err().contains("no snapshot yet"));
    assert!(fetch(&node, Domain { shard: 0, ..DOMAIN }).await.unwrap_err().contains("shard 1, not shard 0"));
    offer(&node, std::iter::repeat(vec![1; 1 << 20]));
    let full = fetch_snapshot(DOMAIN, &node.address(), None, |_| Err(io::Error::other("the disk is full"))).await;
    assert_eq!(full.unwrap_err().to_string(), "cannot store the snapshot: the disk is full");
    eventually(|| (node.transport.0.snapshot_streams.available_permits() == 2).then_some(())).await;
}

#[tokio::test]
async fn a_third_client_is_turned_away_and_a_cut_snapshot_is_an_error() {
    let node = Peer::start(0, &[]);
    let _taps = [(); 2].map(|()| {
        let (tap, chunks) = std::sync::mpsc::channel();
        tap.send(vec![1]).unwrap();
        offer(&node, chunks.into_iter());
        tap
    });
    let third = async {
        eventually(|| node.recorder.snapshot.lock().unwrap().is_empty().then_some(())).await;
        let outcome = fetch(&node, DOMAIN).await;
        node.transport.close().await;
        outcome
    };
    let (first, second, third) = tokio::join!(fetch(&node, DOMAIN), fetch(&node, DOMAIN), third);
    assert!(third.unwrap_err().contains("already serving 2 snapshots"));
    for cut in [first, second] {
        assert!(cut.unwrap_err().contains("no complete snapshot"));
    }
}
