"""Transfers from alice on shard 0 to bob on shard 1, one block at a time."""

from conftest import Devnet
from neurochain.v1.shard_pb2 import TRANSFER_STATE_COMMITTED, TRANSFER_STATE_CREDITED, TRANSFER_STATE_REFUNDED
from send import NRO, Network


def test_prepared_then_refunded(devnet: Devnet, network: Network) -> None:
    alice, bob = network.funded[:2]
    before = network.holdings(bob)
    devnet.hold(1, 0)  # Shard 1's answer will be late.
    sent = network.submit(network.sign(alice, bob, 5 * NRO))
    devnet.advance(0)  # Locked.
    devnet.advance(1)  # Prepared.
    assert int(network.holdings(bob).incoming) == 5 * NRO
    devnet.advance(0, 10)
    assert network.status(0, sent).state == TRANSFER_STATE_REFUNDED
    devnet.advance(1)
    assert network.holdings(bob) == before


def test_a_verdict_that_is_lost_and_then_repeated_pays_once(devnet: Devnet, network: Network) -> None:
    alice, bob = network.funded[:2]
    before = network.holdings(bob).balance
    sent = network.submit(network.sign(alice, bob, 5 * NRO))
    for shard in (0, 1, 0):
        devnet.advance(shard)  # Locked, prepared, committed.
    devnet.drop(0, 1)
    devnet.advance(1, 3)
    assert (network.status(0, sent).state, network.holdings(bob).balance) == (TRANSFER_STATE_COMMITTED, before)
    devnet.repeat(0, 1)
    devnet.settle()
    assert (network.status(0, sent).state, network.holdings(bob).balance) == (TRANSFER_STATE_CREDITED, before + 5 * NRO)
