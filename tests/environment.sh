# Sourced from the repository's root by the scripts that run tests. Everything it installs goes under target/,
# except PostgreSQL, which is the system's package.

export DO_NOT_TRACK=1 DBT_SEND_ANONYMOUS_USAGE_STATS=false DBT_VERSION_CHECK=false PIP_DISABLE_PIP_VERSION_CHECK=1

fail() {
    echo "error: $*" >&2
    exit 2
}

# python_environment FOLDER REQUIREMENTS: makes the environment, unless it was made from these requirements.
python_environment() {
    cmp -s "$2" "$1/requirements.txt" && return
    echo "Installing $2 in $1" >&2
    [ -x "$1/bin/python" ] || python3 -m venv "$1" ||
        fail "Python 3.10 or later is needed, with venv (Debian: apt-get install python3-venv)"
    "$1/bin/python" -m pip install --quiet --requirement "$2"
    cp "$2" "$1/requirements.txt"
}

use_test_environment() {
    python_environment target/test-env tests/requirements.txt
    export PATH="$PWD/target/test-env/bin:$PATH"
}

build_binary() {
    cargo build --locked --bins --examples
    DBT_IDEM="$(cd "${CARGO_TARGET_DIR:-target}" && pwd)/debug/dbt-idem"
    export DBT_IDEM
}

# debian_install PACKAGE: fails where that would need a password, or there is no apt.
debian_install() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    command -v apt-get >/dev/null || return 1
    [ "$(id -u)" = 0 ] || as_root=(sudo --non-interactive "${as_root[@]}")
    echo "Installing $1" >&2
    "${as_root[@]}" apt-get update -qq && "${as_root[@]}" apt-get install -qq --yes --no-install-recommends "$1" >/dev/null
}

find_postgres() {
    local initdb
    initdb=$({ command -v initdb || printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V; } | tail -n 1)
    [ -x "$initdb" ] && postgres_programs=$(dirname "$initdb")
}

# PostgreSQL refuses to run as root.
postgres_run() {
    local as_user=()
    [ "$(id -u)" != 0 ] || as_user=(runuser -u nobody --)
    (cd "$postgres_folder" && ${as_user[@]+"${as_user[@]}"} "$postgres_programs/$1" "${@:2}" >/dev/null)
}

stop_postgres() {
    postgres_run pg_ctl --pgdata data --mode immediate stop || true
    rm -rf "$postgres_folder"
}

# Starts a server that listens only on a socket in a private folder, and removes it when the script ends.
start_postgres() {
    find_postgres || { debian_install postgresql && find_postgres; } ||
        fail "the tests need PostgreSQL's server: 'sudo apt-get install postgresql', or put initdb on PATH"
    # Not under target/: a socket's path must be short, and the server's user must be able to reach it.
    postgres_folder=$(mktemp -d /tmp/dbt-idem-postgres.XXXXXX)
    trap stop_postgres EXIT
    [ "$(id -u)" != 0 ] || chown nobody "$postgres_folder"
    unset PGHOSTADDR PGSERVICE
    export PGHOST="$postgres_folder" PGPORT=5432 PGUSER=postgres PGDATABASE=postgres
    postgres_run initdb --pgdata data --username postgres --auth trust --encoding UTF8 --locale C --no-sync
    postgres_run pg_ctl --pgdata data --log log --wait start \
        --options "-c listen_addresses= -c unix_socket_directories=$PGHOST -c fsync=off -c timezone=UTC"
}
