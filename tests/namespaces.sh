# shellcheck shell=bash
# What the tests in network namespaces share. Each is given an empty folder.
set -euo pipefail
cd "$1"
((BASHPID == 1)) || { echo "run .ci/namespaces, which isolates this script" >&2 && exit 2; }
unset "${!NEUROCHAIN_@}" RELAY_TIMEOUT_BLOCKS
export NEUROCHAIN_PASSPHRASE="only a test" NEUROCHAIN_EMPTY_BLOCK_MS=500
readonly PATIENCE_SECONDS=90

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

assert_agreement() {
    local height host
    height=$(height_of "$1")
    for host in "$@"; do
        wait_until health_is "$host" ".status == \"ok\" and .height >= $height"
        [[ $(get "$host" "/api/v1/blocks/$height") == "$(get "$1" "/api/v1/blocks/$height")" ]] || fail "$host forked"
    done
}

# make_hosts HOST...: puts each on the bridge `mainland`, as HOST.example.org. The script itself is there as 192.0.2.1.
make_hosts() {
    local host number=10
    mount -t tmpfs none /run
    ip link set dev lo up
    ip link add name mainland up type bridge
    ip address add 192.0.2.1/24 dev mainland
    echo "127.0.0.1 localhost" >hosts
    for host in "$@"; do
        plug "$host" mainland eth0 "192.0.2.$((++number))"
        echo "192.0.2.$number $host.example.org" >>hosts
    done
    mount --bind hosts /etc/hosts
}

# plug HOST BRIDGE DEVICE ADDRESS: also makes the host, if it is new.
plug() {
    [[ -d $1 ]] || { mkdir "$1" && ip netns add "$1"; }
    ip link add name "$3-$1" up master "$2" type veth peer name "$3" netns "$1"
    ip -netns "$1" address add "$4/24" dev "$3"
    ip -netns "$1" link set dev lo up
    ip -netns "$1" link set dev "$3" up
}
