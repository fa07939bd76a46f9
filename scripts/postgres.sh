# shellcheck shell=bash
# A throwaway PostgreSQL for the tests, on a free loopback port, stopped when ./dev exits.

# PostgreSQL refuses to run as root.
as_postgres_user() {
  if ((EUID == 0)); then (cd / && setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"); else "$@"; fi
}

stop_postgres() {
  as_postgres_user pg_ctl stop --silent --pgdata "$POSTGRES_DATA" --mode immediate || true
  rm -rf "$POSTGRES_DATA"
}

# Its argument is the setting `fsync`, which is off by default.
start_postgres() {
  [[ -n ${TEST_POSTGRES:-} ]] && return
  need_program pg_ctl postgresql postgresql
  POSTGRES_DATA="$(mktemp -d)"
  trap stop_postgres EXIT
  if ((EUID == 0)); then chown nobody "$POSTGRES_DATA"; fi
  as_postgres_user pg_ctl initdb --silent --pgdata "$POSTGRES_DATA" \
    -o "--username=catraca --auth=trust --encoding=UTF8 --locale=C --no-sync" >/dev/null

  local port
  for _ in 1 2 3 4 5; do
    port=$((10000 + RANDOM % 2000))
    if as_postgres_user pg_ctl start --silent --wait --pgdata "$POSTGRES_DATA" --log "$POSTGRES_DATA/log" \
      -o "-h 127.0.0.1 -p $port -k '' -c fsync=${1:-off} -c max_connections=300"; then
      export TEST_POSTGRES="127.0.0.1:$port"
      return
    fi
  done
  die "PostgreSQL did not start: $(tail -n 5 "$POSTGRES_DATA/log")"
}
