#!/usr/bin/env bash
# Runs the tests and benchmarks of a published frontend as it is, and with each of its patches here.
#
#     run.sh roto [SCRIPT.roto ...]    the scripts are run besides those in roto/scripts
#     run.sh jitexpr
#
# STEPS chooses among `build`, `test` and `bench`, VARIANTS what is built and tested, and ROUNDS how often each build
# takes its turn. The crates and their builds go to ~/.cache/flyjib/frontends, or to FRONTEND_DIR.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
out=$(realpath --canonicalize-missing "${FRONTEND_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/flyjib/frontends}")
steps=${STEPS:-build test bench}
name=${1:-}

case $name in
roto)
    version=0.13.0 cranelift=0.136 variants=(stock line facts)
    own_benchmarks=(fibonacci insertion_sort primes script_bench_rs)
    mapfile -t inputs < <(realpath --canonicalize-existing "${@:2}" "$here"/roto/scripts/*.roto)
    ;;
jitexpr)
    version=0.1.0 cranelift=0.134 variants=(stock line) own_benchmarks=() inputs=()
    ;;
*)
    echo "usage: $0 roto [SCRIPT.roto ...] | jitexpr" >&2
    exit 2
    ;;
esac
crate=$out/$name/source
export CARGO_TARGET_DIR=$out/target

# Has cargo download the crate, and links to the unpacked copy.
fetch() {
    local folder=$out/$name/fetch manifest
    mkdir -p "$folder/src"
    touch "$folder/src/lib.rs"
    printf '[package]\nname = "fetch"\nedition = "2024"\n[workspace]\n[dependencies]\n%s = "=%s"\n' \
        "$name" "$version" >"$folder/Cargo.toml"
    manifest=$(cargo metadata --quiet --format-version 1 --manifest-path "$folder/Cargo.toml" |
        grep -o "\"manifest_path\":\"[^\"]*/$name-$version/Cargo.toml" | cut -d'"' -f4)
    ln -sfn "$(dirname "$manifest")" "$out/$name/published"
}

# Makes $crate the published source with the driver, and with the patches up to the variant's.
prepare() {
    local variant
    rm -rf "$crate"
    cp -r "$out/$name/published/" "$crate"
    cd "$crate"
    printf '\n[workspace]\n[[example]]\nname = "driver"\npath = "%s"\n' "$here/$name/main.rs" >>Cargo.toml
    # Roto asks for a listing that it does not read. A wrapped module makes none, which would flatter Flyjib.
    [[ $name != roto ]] || sed -i '/set_disasm(true)/d' src/codegen/mod.rs
    [[ $1 == stock ]] ||
        cargo add --quiet flyjib --path "$here/../.." --no-default-features --features "cranelift-$cranelift"
    for variant in "${variants[@]}"; do
        [[ $variant == stock ]] || patch --quiet --strip=1 <"$here/$name/$variant.patch"
        [[ $variant != "$1" ]] || break
    done
}

build() {
    local benchmark path
    mkdir -p "$out/$name/$1"
    cargo build --quiet --release --ignore-rust-version --example driver
    cp "$CARGO_TARGET_DIR/release/examples/driver" "$out/$name/$1/"
    for benchmark in "${own_benchmarks[@]}"; do
        path=$(cargo build --quiet --release --ignore-rust-version --bench "$benchmark" --message-format json |
            grep "\"kind\":\[\"bench\"\]" | grep -o '"executable":"[^"]*' | cut -d'"' -f4)
        cp "$path" "$out/$name/$1/$benchmark"
    done
}

# Only the crate itself is unoptimized, so that it shares its dependencies with the benchmarks.
run_tests() {
    echo "The tests of $name, as $1:"
    cargo test --quiet --release --ignore-rust-version --no-fail-fast --lib --tests \
        --config "profile.release.package.$name.opt-level=0" 2>&1 | grep -E '^(test result|error|failures|    [a-z_:]+$)'
}

measure() {
    local benchmark
    echo "variant $1"
    "$out/$name/$1/driver" "${inputs[@]}"
    for benchmark in "${own_benchmarks[@]}"; do
        "$out/$name/$1/$benchmark" --bench --noplot --discard-baseline --warm-up-time 0.1 --measurement-time 0.2 \
            --nresamples 1001 --color never 2>/dev/null
    done
}

fetch
for variant in ${VARIANTS:-${variants[*]}}; do
    prepare "$variant"
    [[ $steps != *build* ]] || build "$variant"
    [[ $steps != *test* ]] || run_tests "$variant"
done
if [[ $steps == *bench* ]]; then
    grep --max-count=1 '^model name' /proc/cpuinfo || uname -m
    for ((round = 0; round < ${ROUNDS:-3}; round++)); do
        for variant in "${variants[@]}"; do measure "$variant"; done
    done | node "$here/table.mjs"
fi
