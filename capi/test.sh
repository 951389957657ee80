#!/usr/bin/env bash
# Checks the header, installs into a temporary prefix, and uses that as a C programmer would.
set -euo pipefail
capi=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=.ci/lib.sh
source "$capi/../.ci/lib.sh"
target=$(realpath -m "${CARGO_TARGET_DIR:-$capi/../target}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

prints() { [[ $(within 1m "$1") == $2 ]] || fail "$1 should print: $2"; }

# Starts an echo server, talks to it, and ends it while the connection is open.
echoes() {
  local address reply output connection server
  # It is started directly, so that it gets the signal itself. The enclosing step limits it.
  exec {output}< <(exec "$1")
  server=$!
  read -r -t 30 -u "$output" address
  exec {connection}<>"/dev/tcp/${address/://}"
  echo "there and back" >&"$connection"
  read -r -t 30 -u "$connection" reply
  [[ $reply == "there and back" ]] || fail "$1 answered: $reply"
  kill -TERM "$server"
  within 1m cat <&"$output" >/dev/null || fail "$1 did not end"
  wait "$server" || fail "$1 did not end cleanly"
  exec {connection}>&- {output}<&-
}

run_examples() {
  prints "$1/hello" 'hello, world*'
  prints "$1/hello_static" 'hello, world*'
  prints "$1/semaphore" '10 items add up to 285'
  prints "$1/glib" '*beat 3'
  echoes "$1/echo_steps"
  echoes "$1/echo_fibers"
}

header_is_current() { cd "$capi" && cargo test --quiet --locked -p onbeat-capi; }

build_and_install() {
  cmake -S "$capi" -B build -DONBEAT_CARGO_DIR="$target" -DCMAKE_INSTALL_LIBDIR=lib >/dev/null
  cmake --build build
  cmake --install build --prefix prefix >/dev/null
}

# Both libraries export the header's functions, and nothing else.
check_exports() {
  grep -oP '^[a-z].*\b\Konbeat_\w+(?=\()' prefix/include/onbeat.h | sort >declared
  nm -D --defined-only "$lib/libonbeat.so" | awk '{ print $3 }' | sort | diff declared -
  nm -g --defined-only "$lib/libonbeat.a" | awk 'NF == 3 { print $3 }' | sort | diff declared -
  [[ $(readelf -d "$lib/libonbeat.so") == *'soname: [libonbeat.so.'[0-9]* ]] || fail "no version"
}

header_suits_c99_and_cxx() {
  local program=$'#include <onbeat.h>\nint main(void) { return onbeat_now() < 0; }'
  cc -std=c99 "${warnings[@]}" "${cflags[@]}" -x c - "${shared[@]}" <<<"$program" && ./a.out || fail C99
  c++ -std=c++11 "${warnings[@]}" "${cflags[@]}" -x c++ - "${shared[@]}" <<<"$program" && ./a.out || fail C++
}

program_in_the_manual() {
  sed -n '/^```c$/,/^```$/{/^```/d;p}' "$capi/../docs/c.md" >manual.c
  cc -std=c99 "${warnings[@]}" "${sanitize[@]}" "${cflags[@]}" manual.c "${shared[@]}" -o manual
  prints ./manual '*ticks'
}

example() { cc -std=c99 "${warnings[@]}" "${sanitize[@]}" "${cflags[@]}" "$capi/examples/$1.c" "${@:3}" -o "plain/$2"; }

# These are built with sanitizers.
examples_through_pkg_config() {
  mkdir plain
  for name in hello semaphore echo_steps echo_fibers; do example $name $name "${shared[@]}"; done
  example hello hello_static "${static[@]}"
  example glib glib "${shared[@]}" "${glib[@]}"
  run_examples plain
}

examples_through_find_package() {
  cmake -S "$capi/examples" -B found -DCMAKE_PREFIX_PATH="$scratch/prefix" >/dev/null
  cmake --build found >/dev/null
  run_examples found
}

build_test() {
  within 2m cc -std=gnu11 -Wall -Wextra -Werror -pthread "${cflags[@]}" "$capi/tests/$1.c" "${@:2}" -o "test-$1"
}
check() { build_test "$@"; step 1m "./test-$1"; }

require cmake c++=g++ make pkg-config glib-2.0.pc=libglib2.0-dev
step 10m header_is_current

cd "$scratch"
step 15m build_and_install
lib=$scratch/prefix/lib
export PKG_CONFIG_PATH=$lib/pkgconfig
warnings=(-Wall -Wextra -Wpedantic -Werror)
sanitize=(-g -fsanitize=address,undefined -fno-sanitize-recover=all)
read -ra cflags < <(pkg-config --cflags onbeat)
read -ra shared < <(echo "$(pkg-config --libs onbeat) -Wl,-rpath,$lib")
read -ra static < <(pkg-config --static --libs onbeat | sed 's/-lonbeat/-l:libonbeat.a/')
read -ra glib < <(pkg-config --cflags --libs glib-2.0)

step 1m check_exports
step 2m header_suits_c99_and_cxx
step 2m program_in_the_manual
step 5m examples_through_pkg_config
step 5m examples_through_find_package

for name in loop step fiber socket system threads diagnostics portable; do check $name "${sanitize[@]}" "${shared[@]}"; done
check ending "${shared[@]}"
check allocation "${static[@]}" -Wl,--wrap={malloc,calloc,realloc,posix_memalign}

if require valgrind; then
  build_test fiber "${shared[@]}"
  step 1m ./test-fiber
  step 3m valgrind -q --error-exitcode=1 ./test-fiber
else
  echo "skipped: the fibers under valgrind, which is not installed"
fi
