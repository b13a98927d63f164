"""Gives each test a stepped devnet at its genesis. It needs `neurochain` on the path."""

import json
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import pytest

from send import Network


class Devnet:
    """The controls of docs/testing.md. When one returns, the nodes show its effect."""

    def __init__(self, folder: Path) -> None:
        self.url = json.loads((folder / "devnet.json").read_text())["control"]
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def control(self, name: str, fields: dict[str, int | str | None]) -> None:
        try:
            self.opener.open(f"{self.url}/{name}", json.dumps(fields).encode()).close()
        except urllib.error.HTTPError as refusal:
            raise RuntimeError(json.load(refusal)["error"]["message"]) from None

    def advance(self, shard: int, blocks: int = 1) -> None:
        self.control("advance", {"shard": shard, "blocks": blocks})

    def settle(self) -> None:
        self.control("settle", {})

    def hold(self, source: int, destination: int) -> None:
        self.control("hold", {"from": source, "to": destination})

    def drop(self, source: int, destination: int) -> None:
        self.control("drop", {"from": source, "to": destination})

    def repeat(self, source: int, destination: int) -> None:
        self.control("repeat", {"from": source, "to": destination})

    def release(self, source: int, destination: int) -> None:
        self.control("release", {"from": source, "to": destination})

    def save(self, name: str | None = None) -> None:
        self.control("save", {"name": name})

    def revert(self, name: str | None = None) -> None:
        self.control("revert", {"name": name})


@pytest.fixture(scope="session")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    folder = tmp_path_factory.mktemp("devnet")
    command = ["neurochain", "devnet", "up", "--stepped", "--stop-with-stdin", "--dir", str(folder)]
    # It ends when its stdin closes, so also if pytest is killed.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as up:
        assert up.stdout and up.stdout.readline().startswith("ready"), "the devnet did not start"
        yield folder


@pytest.fixture(autouse=True)
def devnet(folder: Path) -> Devnet:
    devnet = Devnet(folder)
    devnet.revert()
    return devnet


@pytest.fixture(scope="session")
def network(folder: Path) -> Network:
    return Network(folder)
