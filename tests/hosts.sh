#!/usr/bin/env bash
# The launch of docs/operating.md, on hosts that share only a bridge. .ci/namespaces runs it.
#
# Hosts a to d validate shard 0, e to h shard 1, and n joins later. The coordinator is on the bridge.
# shellcheck source=tests/namespaces.sh
source "$(dirname "$0")/namespaces.sh"
declare -A SHARD_OF=([a]=0 [b]=0 [c]=0 [d]=0 [e]=1 [f]=1 [g]=1 [h]=1)

# move BRIDGE HOST...: hosts on different bridges cannot reach each other.
move() { for host in "${@:2}"; do ip link set dev "eth0-$host" master "$1"; done; }

echo "-- hosts"
make_hosts "${!SHARD_OF[@]}" n
ip link add name island up type bridge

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
