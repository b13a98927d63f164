"""A wallet in one page: makes a key, pays another shard, and sees the credit there.

It follows docs/encoding.md and needs only the code generated from proto/. It takes the nodes' word;
that page also says how to check their proofs.

Usage: send.py DEVNET_DIR
"""

import hashlib
import itertools
import json
import struct
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import grpc
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA65PrivateKey

from neurochain.v1 import shard_pb2, transaction_pb2
from neurochain.v1.shard_pb2_grpc import ShardStub

NRO = 1_000_000
ANSWER_SECONDS = 10
PATIENCE_SECONDS = 60
BECH32_ALPHABET = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"
BECH32_GENERATOR = (0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3)
BECH32M_CONSTANT = 0x2BC830A3


def bech32m(prefix: str, data: bytes) -> str:
    bits = "".join(f"{byte:08b}" for byte in data)
    groups = [int(bits[at : at + 5].ljust(5, "0"), 2) for at in range(0, len(bits), 5)]
    expanded = [ord(c) >> 5 for c in prefix] + [0] + [ord(c) & 31 for c in prefix]
    check = 1
    for value in expanded + groups + [0] * 6:
        top, check = check >> 25, (check & 0x1FFFFFF) << 5 ^ value
        for bit, term in enumerate(BECH32_GENERATOR):
            check ^= term * (top >> bit & 1)
    groups += [(check ^ BECH32M_CONSTANT) >> shift & 31 for shift in range(25, -1, -5)]
    return prefix + "1" + "".join(BECH32_ALPHABET[group] for group in groups)


@dataclass
class Account:
    key: MLDSA65PrivateKey

    @staticmethod
    def from_file(path: str) -> "Account":
        """Reads a key that has no passphrase, as a devnet's are."""
        seed = json.loads(Path(path).read_text())["seed"]
        return Account(MLDSA65PrivateKey.from_seed_bytes(bytes.fromhex(seed)))

    @property
    def public_key(self) -> bytes:
        return self.key.public_key().public_bytes_raw()

    @property
    def address(self) -> str:
        return bech32m("nro", hashlib.sha3_256(self.public_key).digest())

    @property
    def canonical(self) -> bytes:
        """The key's hash, and a zero for an account that is not a validator's."""
        return hashlib.sha3_256(self.public_key).digest() + b"\0"

    def shard(self, shards: int) -> int:
        fnv = 0xCBF29CE484222325
        for byte in self.address.encode():
            fnv = (fnv ^ byte) * 0x100000001B3 % 2**64
        return fnv % shards


class Network:
    def __init__(self, folder: Path) -> None:
        devnet = json.loads((folder / "devnet.json").read_text())
        urls = {node["shard"]: node["grpc"] for node in devnet["nodes"]}
        self.shards = len(urls)
        self.nodes = {
            shard: ShardStub(grpc.insecure_channel(url.removeprefix("http://"))) for shard, url in urls.items()
        }
        self.parameters = json.loads((folder / "genesis.json").read_text())["genesis"]["parameters"]
        self.funded = [Account.from_file(account["key"]) for account in devnet["accounts"]]

    def new_account(self, shard: int) -> Account:
        accounts = (Account(MLDSA65PrivateKey.generate()) for _ in itertools.count())
        return next(account for account in accounts if account.shard(self.shards) == shard)

    def sign(self, sender: Account, to: Account, amount: int, memo: str = "") -> transaction_pb2.Transaction:
        shard, memo_bytes = sender.shard(self.shards), memo.encode()
        node = self.nodes[shard]
        status = node.GetStatus(shard_pb2.GetStatusRequest(), timeout=ANSWER_SECONDS)
        genesis_hash = status.genesis_hash
        nonce = node.GetAccount(shard_pb2.GetAccountRequest(address=sender.address), timeout=ANSWER_SECONDS).next_nonce
        # The validators can vote on the fees. Nodes of release 0.1.0 list none, and there the genesis's hold.
        governed = node.GetValidators(shard_pb2.GetValidatorsRequest(), timeout=ANSWER_SECONDS).parameters
        names = ("fee_base", "fee_per_output", "fee_per_byte")
        base, per_output, per_byte = (governed.get(name, int(self.parameters[name])) for name in names)
        fee = base + per_output + per_byte * len(memo_bytes)

        # An amount above the channel's limit would come back, without its fee. The last quarter takes a fee of 0.1%.
        for channel in status.channels:
            room = channel.available - (0 if fee * 1000 >= amount else channel.limit // 4)
            if channel.peer == to.shard(self.shards) and channel.HasField("limit") and amount > room:
                sys.exit(f"the channel's limit leaves room for {max(room, 0)} uNRO")

        domain = genesis_hash + struct.pack("<I", shard)
        no_last_valid_height, pay_one_output = b"\0", struct.pack("<BI", 0, 1)
        output = to.canonical + struct.pack("<QI", amount, len(memo_bytes)) + memo_bytes
        intent = (
            domain + sender.canonical + struct.pack("<QQ", nonce, fee) + no_last_valid_height + pay_one_output + output
        )
        return transaction_pb2.Transaction(
            genesis_hash=genesis_hash,
            shard=shard,
            sender=sender.address,
            nonce=nonce,
            fee=fee,
            pay=transaction_pb2.Payment(outputs=[transaction_pb2.Output(to=to.address, amount=amount, memo=memo)]),
            public_key=sender.public_key,
            signature=sender.key.sign(b"neuro-transaction|" + intent),
        )

    def submit(self, transaction: transaction_pb2.Transaction) -> bytes:
        """Returns the id once a node has taken it."""
        node = self.nodes[transaction.shard]
        request = shard_pb2.SubmitTransactionsRequest(transactions=[transaction])
        [result] = node.SubmitTransactions(request, timeout=ANSWER_SECONDS).results
        if result.HasField("refusal"):
            sys.exit(f"refused: {result.refusal.message}")
        return bytes(result.id)

    def status(self, shard: int, transaction_id: bytes) -> shard_pb2.TransactionStatus:
        request = shard_pb2.GetTransactionRequest(id=transaction_id)
        status: shard_pb2.TransactionStatus = self.nodes[shard].GetTransaction(request, timeout=ANSWER_SECONDS).status
        return status

    def holdings(self, account: Account) -> shard_pb2.Account:
        node, request = self.nodes[account.shard(self.shards)], shard_pb2.GetAccountRequest(address=account.address)
        holdings: shard_pb2.Account = node.GetAccount(request, timeout=ANSWER_SECONDS).account
        return holdings

    def pay(self, transaction: transaction_pb2.Transaction) -> bytes:
        """Returns the id once it is credited. After an error, call it again with the same transaction."""
        sent = self.submit(transaction)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            status = self.status(transaction.shard, sent)
            if status.state == shard_pb2.TRANSFER_STATE_CREDITED:
                return sent
            if status.state == shard_pb2.TRANSFER_STATE_REFUNDED:
                reason = shard_pb2.RefundReason.Name(status.outputs[0].reason)
                sys.exit(f"{sent.hex()} was refunded: {reason.removeprefix('REFUND_REASON_').lower()}")
            time.sleep(0.1)
        sys.exit(f"{sent.hex()} has not ended yet, and may still pay")

    def first_deposit(self, account: Account) -> shard_pb2.AccountEvent:
        """Reads the feed of final events, as an exchange would."""
        request = shard_pb2.WatchEventsRequest(addresses=[account.address])
        feed = self.nodes[account.shard(self.shards)].WatchEvents(request, timeout=PATIENCE_SECONDS)
        deposit: shard_pb2.AccountEvent = next(e for reply in feed for e in reply.events if e.kind == "deposit")
        feed.cancel()
        return deposit


def main(folder: Path) -> None:
    network = Network(folder)
    sender, recipient = network.new_account(0), network.new_account(1)
    network.pay(network.sign(network.funded[0], sender, 10 * NRO))
    print(f"funded {sender.address} on shard 0")
    paid = network.pay(network.sign(sender, recipient, 2 * NRO, "hello from Python"))

    deposit = network.first_deposit(recipient)
    if (deposit.transaction_id, deposit.counterparty, deposit.change) != (paid, sender.address, 2 * NRO):
        sys.exit(f"shard 1 shows another deposit:\n{deposit}")
    print(f"credited {deposit.change} uNRO to {recipient.address} on shard 1, with the memo {deposit.memo!r}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
