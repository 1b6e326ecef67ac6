#!/usr/bin/env bash
# Fuzzes one target, starting from the bundled inputs. Needs cargo-fuzz and nightly Rust, and qemu for `recording`.
set -euo pipefail
target=${1:?usage: $0 analysis|lsda|profile|recording|bat|stored [SECONDS]}
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

corpus=tests/fuzz/corpus/$target
mkdir -p "$corpus"
cp Cargo.lock tests/fuzz/
cp tests/fuzz/Cargo.toml.in tests/fuzz/Cargo.toml
case $target in
    analysis) for binary in inputs/*/bin*; do cp "$binary" "$corpus/${binary//\//-}"; done ;;
    profile) cp tests/fuzz/seeds/* "$corpus" ;;
    recording) scripts/sampled/record.py --period 200 -o "$corpus/stacks" inputs/three-way-split/bin ;;
    stored) cp tests/samples/stored-profile-* "$corpus" ;;
esac
# Overflow checks and assertions stay on. The crate's only unsafe code maps a file, which no target does.
cargo +nightly fuzz run --fuzz-dir tests/fuzz --sanitizer none "$target" -- \
    -max_total_time="${2:-600}" -timeout=5 -malloc_limit_mb=1024
