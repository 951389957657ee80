# shellcheck shell=bash
# What the CI scripts share: steps with time limits, and the installation of tools. Source it.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/rust-cross

fail() { echo "${0##*/}: $*" >&2; exit 1; }

# usage: step LIMIT COMMAND [ARGS...]
# Prints a heading, and runs the command as `within` does.
step() {
  printf '\n== %d s: %s\n' $SECONDS "${*:2}" >&2
  within "$@"
}

# usage: within LIMIT COMMAND [ARGS...]
# Runs a program or a shell function in a subshell, and returns its status. After LIMIT, such as 30s
# or 5m, it kills the command and its children, names it, and returns 124. Calls may nest.
within() (
  [[ $1 =~ ^[0-9]+[sm]$ ]] || fail "a time limit is like 30s or 5m, not $1"
  supervisor=$BASHPID job='' watchdog=''
  # The command has a process group of its own, which would be suspended if it read the terminal.
  [[ ! -t 0 ]] || exec </dev/null

  abort() {
    trap '' ALRM HUP INT PIPE TERM
    echo "${0##*/}: $2" >&2 || true
    # The shell would report each job that it finds killed.
    stop_children ${job:+"-$job"} ${watchdog:+"-$watchdog"} 2>/dev/null
    exit "$1"
  }
  trap 'abort 124 "timed out after $1: ${*:2}"' ALRM
  trap 'abort 130 "interrupted: ${*:2}"' INT
  trap 'abort 143 "stopped: ${*:2}"' HUP TERM

  set -m
  (set +m; "${@:2}") <&0 &
  job=$!
  (set +m; sleep "$1" && kill -ALRM "$supervisor") </dev/null &>/dev/null &
  watchdog=$!
  set +m
  disown "$watchdog"

  status=0
  wait "$job" || status=$?
  kill -KILL -- "-$watchdog" 2>/dev/null || true
  if ((status != 0)); then
    echo "${0##*/}: failed with status $status: ${*:2}" >&2
    # It may have left a server running.
    kill -KILL -- "-$job" 2>/dev/null || true
  fi
  exit "$status"
)

# usage: stop_children [-GROUP...]
# Ends this shell's descendants, the process groups that they lead, and the given groups. They get
# SIGTERM, and five seconds later SIGKILL. A script with background steps calls it when it exits.
stop_children() {
  local shell=$BASHPID targets tries
  # Nested steps have groups of their own, so one group is not enough.
  mapfile -t targets < <(ps -A -o pid= -o ppid= -o pgid= | awk -v root="$shell" '
    { parent[$1] = $2; group[$1] = $3 }
    END {
      for (pid in parent) {
        for (up = parent[pid]; up != root && up > 1 && up in parent; ) up = parent[up]
        if (up == root) print (group[pid] == pid ? "-" pid : pid)
      }
    }')
  targets+=("$@")
  kill -TERM -- "${targets[@]}" 2>/dev/null || true
  for ((tries = 0; tries < 50; tries++)); do
    any_alive "${targets[@]}" || return 0
    sleep 0.1
  done
  kill -KILL -- "${targets[@]}" 2>/dev/null || true
}

# It returns an explicit status, as in a trap a bare `return` has that of the interrupted command.
any_alive() {
  local target
  for target; do kill -0 -- "$target" 2>/dev/null && return 0; done
  return 1
}

# usage: locked NAME COMMAND [ARGS...]
# Runs the command under a lock that all of this user's checkouts share. Call it within a step.
locked() {
  mkdir -p "$cache"
  # A daemon that the command starts, such as Wine's server, must not inherit the lock.
  { flock 9; "${@:2}" 9>&-; } 9>"$cache/$1"
}

# usage: require THING[=PACKAGE[,PACKAGE...]]...
# Makes sure of each THING: a program, an absolute path, or a pkg-config module as NAME.pc. As root
# on Debian, it installs those that are missing. Elsewhere it names them and fails.
require() {
  local entry things=() packages=() names
  for entry; do
    is_present "${entry%%=*}" && continue
    IFS=, read -ra names <<<"${entry#*=}"
    things+=("${entry%%=*}") packages+=("${names[@]}")
  done
  ((${#things[@]})) || return 0
  if ((EUID != 0)) || ! is_present apt-get; then
    echo "${0##*/}: missing ${things[*]}. On Debian: sudo apt-get install ${packages[*]}" >&2
    return 1
  fi
  step 15m locked apt.lock apt_install "${packages[@]}"
}

is_present() {
  case $1 in
    /*) [[ -e $1 ]] ;;
    *.pc) pkg-config --exists "${1%.pc}" 2>/dev/null ;;
    *) command -v "$1" >/dev/null ;;
  esac
}

apt_install() {
  apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "$@" >/dev/null
}

# usage: conda_install PREFIX PACKAGE[=VERSION]
# Installs a package of conda-forge in a prefix of its own, unless it is there.
conda_install() {
  # The package's record is written last, so an interrupted installation is done again.
  compgen -G "$1/conda-meta/${2%%=*}-*.json" >/dev/null && return
  rm -rf "$1"
  step 10m micromamba create -q -y -p "$1" -c conda-forge "$2" >&2
}

# Prints the directory of the standard library's source: the toolchain's, or else conda-forge's.
rust_source() {
  local prefix version library=lib/rustlib/src/rust/library
  prefix=$(rustc --print sysroot)
  if [[ ! -d $prefix/$library ]]; then
    version=$(rustc -V | cut -d' ' -f2)
    prefix=$cache/rust-src-$version
    [[ -d $prefix/$library ]] || is_present micromamba ||
      fail "std's source is missing. Run \`rustup component add rust-src\`, or install micromamba."
    within 15m locked rust-src.lock conda_install "$prefix" "rust-src=$version" || return
  fi
  echo "$prefix/$library"
}
