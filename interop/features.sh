#!/usr/bin/env bash
# Checks that each feature builds alone, and that none brings in another runtime.
set -euo pipefail
cd "$(dirname "$0")/.."
source .ci/lib.sh

tree() { within 5m cargo tree --locked -p onbeat --edges normal --prefix none --format '{p} [{f}]' "$@"; }

# `rustls` implies `serve`, which implies `hyper`. `tokio` shares code with `hyper` alone.
for features in tokio hyper serve rustls; do
  step 10m cargo clippy --locked -p onbeat --features $features -- -D warnings
done
step 10m cargo clippy --locked -p onbeat --all-features -- -D warnings
RUSTDOCFLAGS='-D warnings' step 10m cargo doc --locked -p onbeat --no-deps --all-features

default=$(tree)
all=$(tree --all-features)
if grep -E '^(tokio|hyper) ' <<<"$default"; then fail "a default build has tokio or hyper"; fi
tokio=$(grep '^tokio ' <<<"$all") || fail "tokio is missing from a build with every feature"
if grep -w rt <<<"$tokio"; then fail "a feature brings in tokio's runtime"; fi
