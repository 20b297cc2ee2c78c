# Sourced by the scripts in tools/. Sets TRAINYARD_TOOLCHAIN and installs what belongs there.
tools=$(dirname "$(readlink -f "$0")")
digest=$(cat "$tools"/toolchain/*.lock | sha256sum | cut -c1-16)
export TRAINYARD_TOOLCHAIN="${XDG_CACHE_HOME:-$HOME/.cache}/trainyard/toolchains/$digest"
[ -e "$TRAINYARD_TOOLCHAIN/installed" ] ||
    python3 "$tools/toolchain/install.py" toolchain "$TRAINYARD_TOOLCHAIN" >&2
