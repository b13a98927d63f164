# shellcheck shell=bash
# Shared by the steps of .ci/run. Sourcing it moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need COMMAND PACKAGE...: installs Debian's packages unless the command is there.
need() {
    command -v "$1" >/dev/null && return
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${@:2}" >/dev/null
}

# unpack COMMAND PACKAGE: puts a Debian package's programs on PATH unless the command is there. Installing the package
# would start a server.
unpack() {
    local folder=$target/debian/$2
    PATH=$PATH:$folder/usr/bin:$folder/usr/sbin
    command -v "$1" >/dev/null && return
    mkdir -p "$folder"
    as_root apt-get update -qq
    (cd "$folder" && apt-get download -qq "$2" && dpkg-deb --extract ./*.deb .)
}

# Builds what `cargo test` builds, so that nothing is compiled twice, and puts it on PATH.
use_built_binary() {
    [[ -n ${NEUROCHAIN_BUILT:-} ]] || cargo test --locked --workspace --no-run --quiet
    export PATH="$target/debug:$PATH" XDG_STATE_HOME="$target/tmp/state"
}
