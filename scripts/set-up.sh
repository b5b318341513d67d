#!/bin/sh
# Make .venv hold gpucf (with the extra named by $1, if any), and see that there is a Redis server.
# What is there already is left alone.
set -eu
cd "$(dirname "$0")/.."
extra=${1:-}

say() { echo "set-up: $*" >&2; }
has() { command -v "$1" >/dev/null 2>&1; }
as_root() {
    say "running: $*"
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}
apt_install() {
    as_root apt-get update -qq || true # one broken source need not stop the install
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

find_python() {
    for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            return
        fi
    done
    say "gpucf needs Python 3.11 or newer; name one with PYTHON=/path/to/python"
    exit 1
}

create_environment() {
    find_python
    if ! "$python" -c 'import ensurepip' 2>/dev/null && has apt-get; then
        apt_install "$("$python" -c 'import sys; print("python3.%d-venv" % sys.version_info[1])')"
    fi
    say "creating .venv with $("$python" --version)"
    "$python" -m venv .venv
}

install_package() {
    stamp=.venv/installed${extra:+-$extra}
    wanted=$(cat pyproject.toml scripts/constraints.txt | cksum)
    if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
        say "installing gpucf${extra:+[$extra]} and its libraries into .venv; torch is large"
        .venv/bin/python -m pip install --disable-pip-version-check \
            --constraint scripts/constraints.txt --editable ".${extra:+[$extra]}"
        echo "$wanted" >"$stamp"
    fi
}

# First choice, since it needs no root and starts no system service.
redis_from_conda_forge() {
    for conda in micromamba mamba conda; do
        if [ ! -x .redis/bin/redis-server ] && has $conda; then
            say "installing redis-server from conda-forge into .redis/, with $conda"
            $conda create -y -q -p "$PWD/.redis" --override-channels -c conda-forge redis-server ||
                say "$conda failed"
        fi
    done
    [ -x .redis/bin/redis-server ] && ln -sf ../../.redis/bin/redis-server .venv/bin/
}

redis_from_system() {
    say "installing a Redis server with the system's package manager"
    if has apt-get; then apt_install redis-server
    elif has dnf; then as_root dnf install -y valkey || as_root dnf install -y redis
    elif has pacman; then as_root pacman -S --noconfirm valkey
    elif has zypper; then as_root zypper --non-interactive install redis
    elif has apk; then as_root apk add redis
    elif has brew; then brew install redis
    else
        say "found no package manager; put redis-server or valkey-server on PATH"
        exit 1
    fi
}

.venv/bin/python -m pip --version >/dev/null 2>&1 || create_environment
install_package
has redis-server || has valkey-server || redis_from_conda_forge || redis_from_system
