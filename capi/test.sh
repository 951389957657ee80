#!/usr/bin/env bash
# Checks the header, installs into a temporary prefix, and uses that as a C programmer would.
set -euo pipefail
capi=$(cd "$(dirname "$0")" && pwd)
target=$(realpath -m "${CARGO_TARGET_DIR:-$capi/../target}")
scratch=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill -KILL "$server"; rm -rf "$scratch"' EXIT

section() { printf -- '-- %s\n' "$*"; }
fail() { echo "failed: $*" >&2; exit 1; }
prints() { [[ $(timeout 60 "$1") == $2 ]] || fail "$1 should print: $2"; }

# Starts an echo server, talks to it, and ends it while the connection is open.
echoes() {
  local address reply output connection
  # Not under `timeout`, which can pass a signal on twice, or die of it.
  exec {output}< <(exec "$1")
  server=$!
  read -r -t 30 -u "$output" address
  exec {connection}<>"/dev/tcp/${address/://}"
  echo "there and back" >&"$connection"
  read -r -t 30 -u "$connection" reply
  [[ $reply == "there and back" ]] || fail "$1 answered: $reply"
  kill -TERM "$server"
  timeout 60 cat <&"$output" >/dev/null || fail "$1 did not end"
  wait "$server" || { server=; fail "$1 did not end cleanly"; }
  server=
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

section "the header is current"
(cd "$capi" && cargo test --quiet --locked -p onbeat-capi)

section "install"
cd "$scratch"
cmake -S "$capi" -B build -DONBEAT_CARGO_DIR="$target" -DCMAKE_INSTALL_LIBDIR=lib >/dev/null
cmake --build build
cmake --install build --prefix prefix >/dev/null
lib=$scratch/prefix/lib
export PKG_CONFIG_PATH=$lib/pkgconfig
warnings=(-Wall -Wextra -Wpedantic -Werror)
sanitize=(-g -fsanitize=address,undefined -fno-sanitize-recover=all)
read -ra cflags < <(pkg-config --cflags onbeat)
read -ra shared < <(echo "$(pkg-config --libs onbeat) -Wl,-rpath,$lib")
read -ra static < <(pkg-config --static --libs onbeat | sed 's/-lonbeat/-l:libonbeat.a/')
read -ra glib < <(pkg-config --cflags --libs glib-2.0)

section "both libraries export the header's functions, and nothing else"
grep -oP '^[a-z].*\b\Konbeat_\w+(?=\()' prefix/include/onbeat.h | sort >declared
nm -D --defined-only "$lib/libonbeat.so" | awk '{ print $3 }' | sort | diff declared -
nm -g --defined-only "$lib/libonbeat.a" | awk 'NF == 3 { print $3 }' | sort | diff declared -
[[ $(readelf -d "$lib/libonbeat.so") == *'soname: [libonbeat.so.'[0-9]* ]] || fail "no version"

section "the header suits C99 and C++"
program=$'#include <onbeat.h>\nint main(void) { return onbeat_now() < 0; }'
cc -std=c99 "${warnings[@]}" "${cflags[@]}" -x c - "${shared[@]}" <<<"$program" && ./a.out || fail C99
c++ -std=c++11 "${warnings[@]}" "${cflags[@]}" -x c++ - "${shared[@]}" <<<"$program" && ./a.out || fail C++

section "the manual's program"
sed -n '/^```c$/,/^```$/{/^```/d;p}' "$capi/../docs/c.md" >manual.c
cc -std=c99 "${warnings[@]}" "${sanitize[@]}" "${cflags[@]}" manual.c "${shared[@]}" -o manual
prints ./manual '*ticks'

section "the examples, through pkg-config and with sanitizers"
mkdir plain
example() { cc -std=c99 "${warnings[@]}" "${sanitize[@]}" "${cflags[@]}" "$capi/examples/$1.c" "${@:3}" -o "plain/$2"; }
for name in hello semaphore echo_steps echo_fibers; do example $name $name "${shared[@]}"; done
example hello hello_static "${static[@]}"
example glib glib "${shared[@]}" "${glib[@]}"
run_examples plain

section "the examples, through find_package"
cmake -S "$capi/examples" -B found -DCMAKE_PREFIX_PATH="$scratch/prefix" >/dev/null
cmake --build found >/dev/null
run_examples found

check() {
  section "tests/$1.c"
  cc -std=gnu11 -Wall -Wextra -Werror -pthread "${cflags[@]}" "$capi/tests/$1.c" "${@:2}" -o "test-$1"
  timeout 60 "./test-$1"
}
for name in loop step fiber socket system threads diagnostics portable; do check $name "${sanitize[@]}" "${shared[@]}"; done
check ending "${shared[@]}"
check allocation "${static[@]}" -Wl,--wrap={malloc,calloc,realloc,posix_memalign}

section "fibers under valgrind"
if command -v valgrind >/dev/null; then
  check fiber "${shared[@]}" >/dev/null
  timeout 120 valgrind -q --error-exitcode=1 ./test-fiber
else
  echo "skipped: valgrind is not installed"
fi
