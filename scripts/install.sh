# shellcheck shell=bash
# Finds or installs the tools that ./dev needs: with apt where we may, else into the user's cache
# folder, which needs no privileges.

CACHE="${XDG_CACHE_HOME:-$HOME/.cache}/catraca"
WASM=wasm32-unknown-unknown
CONDA_RUST=1.96.0

say() { echo "dev: $*" >&2; }
die() { say "$*"; exit 1; }
have() { command -v "$1" >/dev/null; }

# Last on the PATH, so the machine's own programs win. Debian keeps PostgreSQL and nginx off it.
add_cached_programs() {
  local folder
  for folder in /usr/sbin /usr/lib/postgresql/*/bin "$CACHE"/programs/*/bin; do
    if [[ -d $folder && :$PATH: != *":$folder:"* ]]; then PATH="$PATH:$folder"; fi
  done
}

apt_install() {
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  have apt-get || return 1
  if ((EUID != 0)); then
    have sudo && { [[ -t 0 ]] || sudo -n true 2>/dev/null; } || return 1
    as_root=(sudo "${as_root[@]}")
  fi
  say "installing $* with apt"
  "${as_root[@]}" apt-get update -qq >&2 &&
    "${as_root[@]}" apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

# conda_install FOLDER PACKAGE...
conda_install() {
  have micromamba || return 1
  say "installing ${*:2} from conda-forge into $1"
  micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
}

# apt_unpack PROGRAM PACKAGE: unpacks the package, and the libraries that the machine lacks, into the
# cache folder. It needs no privileges, and starts no service.
apt_unpack() {
  have apt-get || return 1
  local folder="$CACHE/programs/$2" package program
  local apt=(apt-get -qq -o Debug::NoLocking=1 -o "Dir::State::Lists=$folder/apt/lists" -o "Dir::Cache=$folder/apt")
  say "unpacking $2 from apt into $folder"
  mkdir -p "$folder"/apt/{archives,lists}/partial "$folder/bin"
  "${apt[@]}" update >&2 && "${apt[@]}" install -y --download-only --no-install-recommends "$2" >&2 || return 1
  for package in "$folder"/apt/archives/*.deb; do dpkg --extract "$package" "$folder/root"; done
  rm -r "${folder:?}/apt"
  # Chromium's launcher in usr/bin works only where it was meant to be installed.
  for program in "$folder/root/usr/lib/chromium/$1" "$folder"/root/usr/{bin,sbin}/"$1"; do
    [[ -f $program && -x $program ]] || continue
    local libraries=("$folder"/root/{,usr/}lib/*-linux-gnu{,/pulseaudio,/systemd})
    (IFS=:; printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' "${libraries[*]}" "$program") >"$folder/bin/$1"
    chmod +x "$folder/bin/$1"
    return
  done
}

# need_program PROGRAM APT_PACKAGE [CONDA_PACKAGE]
need_program() {
  add_cached_programs
  have "$1" && return
  apt_install "$2" || { [[ -n ${3:-} ]] && conda_install "$CACHE/programs/$3" "$3"; } ||
    apt_unpack "$1" "$2" || true
  add_cached_programs
  have "$1" || die "$1 is missing: install the package \"$2\" and run this again"
}

need_redis() { need_program redis-server redis-server redis-server; }

# Debian has no Valkey before release 13, so conda-forge comes first.
need_valkey() {
  add_cached_programs
  have valkey-server || conda_install "$CACHE/programs/valkey-server" valkey-server || true
  need_program valkey-server valkey-server
}

need_redis_6() {
  [[ -x $CACHE/redis-6.2/bin/redis-server ]] || conda_install "$CACHE/redis-6.2" redis-server=6.2.6 ||
    die "Redis 6.2 is missing: install \"micromamba\" and run this again"
}

# need_library VARIABLE APT_PACKAGE FILE: exports the path of a library that tests preload.
need_library() {
  local folder="$CACHE/programs/$2/root" path
  [[ -d $folder ]] || apt_unpack "$2" "$2" || true
  for path in {"$folder",}/usr/lib/*/"$3"; do
    [[ -f $path ]] && export "$1=$path" && return
  done
  die "$2 is missing: install the package \"$2\" and run this again"
}

# Lets a test set the clock of a Redis.
need_faketime() { need_library TEST_FAKETIME libfaketime faketime/libfaketimeMT.so.1; }

# Lets a test give a loopback server the name of another host.
need_nss_wrapper() { need_library TEST_NSS_WRAPPER libnss-wrapper libnss_wrapper.so; }

# The headless shell draws no browser around each page, so the tests take far less time in it.
need_chromium() {
  (need_program chromium-headless-shell chromium-headless-shell) || need_program chromium chromium
  add_cached_programs
}

# Sets TEST_POSTFIX to the folder that holds its files, which is the root if it is installed.
need_postfix() {
  export TEST_POSTFIX=/
  [[ -x /usr/lib/postfix/sbin/master ]] && return
  TEST_POSTFIX="$CACHE/programs/postfix/root"
  [[ -d $TEST_POSTFIX ]] || apt_unpack postfix postfix ||
    die "Postfix is missing: install the package \"postfix\" and run this again"
}

# need_packages FOLDER: the npm packages of that folder's lockfile.
need_packages() {
  need_program npm npm nodejs
  [[ $1/node_modules/.package-lock.json -nt $1/package-lock.json ]] && return
  say "installing the npm packages of $1"
  (cd "$1" && npm ci --no-audit --no-fund --ignore-scripts >&2)
}

# As published, limitador compiles only together with RocksDB, since a module that its Redis store
# needs is behind the wrong feature. This copy lacks those two attributes, and OpenSSL.
need_limitador() {
  local version=0.14.0 copy=target/peers/limitador file
  grep -qsx "version = \"$version\"" "$copy/Cargo.toml" && return
  cargo info --quiet "limitador@$version" >/dev/null
  local published=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"limitador-$version")
  rm -rf "$copy"
  mkdir -p "$copy"
  cp -R "${published[0]}"/{build.rs,benches,src,tests} "$copy"
  for file in src/counter.rs src/storage/keys.rs; do
    grep -vF '#[cfg(feature = "disk_storage")]' "${published[0]}/$file" >"$copy/$file"
  done
  sed '/native-tls/d' "${published[0]}/Cargo.toml" >"$copy/Cargo.toml"
  printf '\n[lints.rust]\nwarnings = "allow"\n' >>"$copy/Cargo.toml"
}

has_wasm() { have "$1" && [[ -d $("$1" --print target-libdir --target "$WASM" 2>/dev/null) ]]; }

# A toolchain that can build the islands.
need_rust() {
  export CARGO_TARGET_DIR="$PWD/target"
  has_wasm rustc && return
  if has_wasm "$CACHE/rust/bin/rustc" ||
    conda_install "$CACHE/rust" "rust=$CONDA_RUST" "rust-std-$WASM=$CONDA_RUST"; then
    PATH="$CACHE/rust/bin:$PATH"
  elif have rustup; then
    say "installing the $WASM target with rustup"
    rustup target add "$WASM"
  else
    die "Rust with the $WASM target is missing: install the package \"rustup\" and run this again"
  fi
}

# need_server PROGRAM APT_PACKAGE: for a package that would start a service if it were installed.
need_server() {
  add_cached_programs
  have "$1" || apt_unpack "$1" "$2" || true
  add_cached_programs
  have "$1" || die "$1 is missing: install the package \"$2\" and run this again"
}
