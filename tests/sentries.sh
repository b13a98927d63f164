#!/usr/bin/env bash
# The steps of docs/sentries.md, on hosts of their own. .ci/namespaces runs it.
#
# Validators a and b hide behind s and t, c behind t and u, and d is in the open. No firewall protects a hidden
# host: all but its sentries reach it through a door, on which every packet is counted.
# shellcheck source=tests/namespaces.sh
source "$(dirname "$0")/namespaces.sh"
export NEUROCHAIN_EMPTY_BLOCK_MS=300
declare -A SENTRIES_OF=([a]="s t" [b]="s t" [c]="t u")
declare -A INSIDE=([a]=198.51.100.101 [b]=198.51.100.102 [c]=198.51.100.103 [s]=198.51.100.1 [t]=198.51.100.2 [u]=198.51.100.3)
declare -A PID

start() {
    (cd "$1" && RUST_LOG=warn,neurochain=debug,arc_malachitebft=error,quinn=error \
        exec ip netns exec "$1" neurochain node --home node >>node.log 2>&1) &
    PID[$1]=$!
}
stop() {
    kill -KILL "${PID[$1]}"
    wait "${PID[$1]}" 2>/dev/null || true
}
goes_on() { wait_until health_is "$1" ".status == \"ok\" and .height > $(height_of "$1") + 4"; }
peers_are() { on "$1" neurochain peers --home node --json | jq --exit-status --null-input "input | [.peers[].role] == $2"; }

# packets HOST rx|tx: how many it has had from outside, or has sent there.
packets() { ip -netns "$1" -json -statistics link show dev door | jq ".[0].stats64.$2.packets"; }
was_knocked_at() { (($(packets "$1" rx) > 2)); }

echo "-- hosts"
make_hosts d n s t u
echo 1 >/proc/sys/net/ipv4/ip_forward
ip link add name inside up type bridge
for host in "${!INSIDE[@]}"; do plug "$host" inside eth1 "${INSIDE[$host]}"; done
for host in d n; do ip -netns "$host" route add default via 192.0.2.1; done
for host in "${!SENTRIES_OF[@]}"; do
    # Without ARP and IPv6, a door carries only what a program sends.
    quiet=(address 02:00:00:00:00:01 arp off addrgenmode none)
    ip link add name "door-$host" type veth peer name door netns "$host"
    ip link set dev "door-$host" "${quiet[@]}"
    ip -netns "$host" link set dev door "${quiet[@]}"
    ip link set dev "door-$host" up
    ip -netns "$host" link set dev door up
    ip route add "${INSIDE[$host]}" dev "door-$host"
    ip -netns "$host" route add default dev door
    for sentry in ${SENTRIES_OF[$host]}; do
        ip -netns "$host" route add "$(awk "/ $sentry\\./ { print \$1 }" hosts)" via "${INSIDE[$sentry]}"
    done
done

echo "-- ceremony"
mkdir entries
for host in a b c d; do
    read -r first second <<<"${SENTRIES_OF[$host]:-}"
    reached=(--advertise "$host.example.org:26700")
    [[ -z $first ]] || reached=(--sentries "$first.example.org:26700,$second.example.org:26700" --grpc http://s.example.org:26701)
    on "$host" neurochain init --home node --name pilot --stake 10000 --owner-key owner.key --no-passphrase "${reached[@]}" >/dev/null
    cp "$host/node/entry.json" "entries/$host.json"
done
alice=$(neurochain wallet new --out alice.key --shards 1 --no-passphrase --json | jq -r .address)
printf 'address,amount\n%s,1000\n' "$alice" >balances.csv
neurochain genesis entries/*.json --balances balances.csv --out pilot >/dev/null
export NEUROCHAIN_NETWORK=$PWD/pilot/network.toml

echo "-- launch"
for host in s t u; do
    on "$host" neurochain init --home node --observer --advertise "$host.example.org:26700" --grpc "http://$host.example.org:26701" >/dev/null
    start "$host"
done
for host in a b c d; do
    on "$host" neurochain init --home node >/dev/null
    start "$host"
done
wait_until peers_are d '["sentry", "sentry", "sentry"]'
wait_until peers_are t '["hidden", "hidden", "hidden", "validator", "sentry", "sentry"]'
wait_until peers_are c '["sentry", "sentry"]'
on t neurochain peers --home node
wait_until health_is s '.status == "ok" and .height > 1'

echo "-- only hidden validators are left, each with one sentry"
stop d
stop t
[[ $(pay alice.key "$alice" 1) == credited ]]
goes_on c

echo "-- a hidden validator starts again from its sentry's snapshot"
start d
stop c
goes_on a
on c neurochain snapshot fetch --home node >/dev/null 2>>wallet.log
start c
assert_agreement a b c d s u
stop d
goes_on c

echo "-- nothing has come from outside or gone there, and no address is written down"
for host in a b c; do
    (($(packets "$host" rx) == 0 && $(packets "$host" tx) == 0)) || fail "$host has had to do with the outside"
    grep --recursive --fixed-strings "${INSIDE[$host]}" entries pilot d s t u && fail "the address of $host is known"
done

echo "-- a node that knows the address gets no answer"
on n neurochain init --home node --observer --peers "${INSIDE[a]}:26700" >/dev/null
start n
wait_until was_knocked_at a
(($(packets a tx) == 0)) || fail "a has answered"
echo "passed in $SECONDS s"
