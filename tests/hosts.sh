#!/usr/bin/env bash
# The launch of docs/operating.md, on hosts that share only a bridge. .ci/namespaces runs it.
#
# Hosts a to d validate shard 0, e to h shard 1, and n joins later. The coordinator is on the bridge.
set -euo pipefail
cd "$1"
((BASHPID == 1)) || { echo "run .ci/namespaces, which isolates this script" >&2 && exit 2; }
unset "${!NEUROCHAIN_@}" RELAY_TIMEOUT_BLOCKS
export NEUROCHAIN_PASSPHRASE="only a test" NEUROCHAIN_EMPTY_BLOCK_MS=500
readonly PATIENCE_SECONDS=90
declare -A SHARD_OF=([a]=0 [b]=0 [c]=0 [d]=0 [e]=1 [f]=1 [g]=1 [h]=1)

fail() {
    tail -n 8 ./*/node.log relayer.log wallet.log >&2 || true
    echo "FAILED: $*. The files are kept in $PWD" >&2
    exit 1
}
trap 'fail "line $LINENO"' ERR

wait_until() {
    local deadline=$((SECONDS + PATIENCE_SECONDS))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || fail "waited for: $*"
        sleep 0.2
    done
}

# on HOST COMMAND...: in that host's network and folder.
on() { (cd "$1" && exec ip netns exec "$1" "${@:2}"); }
get() { on "$1" curl --silent --noproxy '*' --max-time 5 "http://127.0.0.1:26702$2"; }
health_is() { get "$1" /health | jq --exit-status --null-input "input | $2"; }
height_of() { get "$1" /health | jq .height; }
status_is() { { neurochain status --json || true; } | jq --exit-status --null-input "input | $1"; }
start_node() { on "$1" neurochain node --home node >"$1/node.log" 2>&1 & }
balance_is() { [[ $(neurochain wallet balance "$1" --json | jq -r .balance) == "$2" ]]; }

# pay KEY ADDRESS NRO: prints how it ended.
pay() { { neurochain wallet send --key "$1" --to "$2" --amount "$3" --json 2>>wallet.log || (($? == 3)); } | jq -r .state; }

# move BRIDGE HOST...: hosts on different bridges cannot reach each other.
move() { for host in "${@:2}"; do ip link set dev "to-$host" master "$1"; done; }

assert_agreement() {
    local height host
    height=$(height_of "$1")
    for host in "$@"; do
        wait_until health_is "$host" ".status == \"ok\" and .height >= $height"
        [[ $(get "$host" "/api/v1/blocks/$height") == "$(get "$1" "/api/v1/blocks/$height")" ]] || fail "$host forked"
    done
}

echo "-- hosts"
mount -t tmpfs none /run
ip link set dev lo up
for bridge in mainland island; do ip link add name "$bridge" up type bridge; done
ip address add 192.0.2.1/24 dev mainland
echo "127.0.0.1 localhost" >hosts
number=10
for host in "${!SHARD_OF[@]}" n; do
    mkdir "$host"
    ip netns add "$host"
    ip link add name "to-$host" up master mainland type veth peer name eth0 netns "$host"
    ip -netns "$host" address add "192.0.2.$((++number))/24" dev eth0
    for device in lo eth0; do ip -netns "$host" link set dev "$device" up; done
    echo "192.0.2.$number $host.example.org" >>hosts
done
mount --bind hosts /etc/hosts

echo "-- ceremony"
mkdir entries
for host in "${!SHARD_OF[@]}"; do
    on "$host" neurochain init --home node --name pilot --shards 2 --shard "${SHARD_OF[$host]}" --stake 10000 \
        --owner-key owner.key --advertise "$host.example.org:26700" --grpc "http://$host.example.org:26701" >/dev/null
    cp "$host/node/entry.json" "entries/$host.json"
    mv "$host/owner.key" "offline-$host.key"
done
alice=$(neurochain wallet new --out alice.key --shards 2 --shard 0 --no-passphrase --json | jq -r .address)
bob=$(neurochain wallet new --out bob.key --shards 2 --shard 1 --no-passphrase --json | jq -r .address)
printf 'address,amount\n%s,1000000\n%s,250.5\n' "$alice" "$bob" >balances.csv
hash=$(neurochain genesis entries/*.json --balances balances.csv --reward-pool 50000 --out pilot --json | jq -r .genesis_hash)

echo "-- launch"
for host in "${!SHARD_OF[@]}"; do
    cp -r pilot "$host/"
    on "$host" neurochain init --home node --network pilot/network.toml | grep --count "$hash" >/dev/null
    start_node "$host"
done
export NEUROCHAIN_NETWORK=$PWD/pilot/network.toml
neurochain relayer >relayer.log 2>&1 &
wait_until status_is '[.shards[].nodes[] | .status == "ok" and .height > 1] | all'
[[ $(pay alice.key "$bob" 10) == credited ]]

echo "-- one validator is cut off, and its shard goes on"
move island d
[[ $(pay alice.key "$bob" 20) == credited ]]
wait_until health_is d '.status == "stalled"'

echo "-- shard 1 is split in half: it stops, and transfers to it are refunded"
move mainland d
move island g h
wait_until health_is e '.status == "stalled"'
stopped_at=$(height_of e)
[[ $(pay alice.key "$bob" 40) == refunded ]]
neurochain status && fail "status missed the partition"
status_is '.shards[1].status == "stalled" and .channels[0].status == "stuck"' >/dev/null
(($(height_of e) == stopped_at && $(height_of g) <= stopped_at + 1))

echo "-- the partition heals"
move mainland g h
wait_until health_is g ".height > $stopped_at + 3"
wait_until status_is '.ok and .problems == [] and ([.channels[].status == "idle"] | all)'
[[ $(pay alice.key "$bob" 80) == credited && $(pay bob.key "$alice" 0.5) == credited ]]
wait_until balance_is "$bob" 359999000

echo "-- a newcomer joins with one command"
cp -r pilot n/
on n neurochain init --home node --network pilot/network.toml --shard 1 >/dev/null
start_node n
assert_agreement a b c d
assert_agreement e f g h n
neurochain status
neurochain audit --json | jq --exit-status '.ok and .in_flight == "0"' >/dev/null
echo "passed in $SECONDS s"
