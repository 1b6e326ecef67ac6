#!/usr/bin/env bash
# Shuffles Debian's own programs and libraries, and compares what they do under real workloads:
#     shuffle-system.sh OUT_DIR [SEED]
# It needs perl, git, gdb, g++ and sqlite3. SHUFFLE names a shuffler that is built already.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
out=$(realpath -m "${1:?usage: shuffle-system.sh OUT_DIR [SEED]}") seed=${2:-1}
if [ -z "${SHUFFLE:-}" ]; then
    cargo build --quiet --release --manifest-path "$root/Cargo.toml" --example shuffle
    SHUFFLE=$root/target/release/examples/shuffle
fi
libraries=/usr/lib/x86_64-linux-gnu
mkdir -p "$out"/{before,after}

# Each workload gets the folder with the file under test.
perl_work() {
    local lib=/usr/share/perl/5.36
    "$1/perl" /usr/bin/pod2text "$lib/CPAN.pm"
    "$1/perl" -MO=Deparse "$lib/Getopt/Long.pm" 2>&1
    # shellcheck disable=SC2016  # The variables are Perl's.
    "$1/perl" -MMath::BigFloat -MData::Dumper -MJSON::PP -MEncode -Mthreads -e '
        $Data::Dumper::Sortkeys = 1;
        print Math::BigFloat->bpi(300), threads->create(sub { 6 * 7 })->join;
        eval { die { code => 3 } }; print Dumper(decode_json(encode_json($@)));
        local $SIG{ALRM} = sub { print "signal" }; kill ALRM => $$;
        print encode("UTF-16", join ",", sort { $b <=> $a } unpack "(A2)*", sprintf "%040d", 2 ** 60);'
}
git_work() (
    export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@example.com,DATE='2000-01-01T00:00:00Z'}
    git=$1/git
    rm -rf "$out/repository" && "$git" init -q -b main "$out/repository" && cd "$out/repository"
    cp -R "$root/src" . && "$git" add . && "$git" commit -qm first && "$git" checkout -qb side
    sed -i 's/address/place/' src/*/*.rs && "$git" mv src/lib.rs lib.rs && "$git" commit -qam second
    "$git" checkout -q main && echo more >> src/main.rs && "$git" commit -qam third && "$git" merge -q --no-edit side
    "$git" log --graph --stat -p -M --word-diff && "$git" blame -C lib.rs && "$git" grep -nE 'fn [a-z_]+\('
    "$git" pack-objects --all --stdout --threads=1 -q < /dev/null | "$git" index-pack --stdin && "$git" fsck 2>&1
    "$git" archive HEAD | cksum
)
bash_work() {
    # shellcheck disable=SC2016  # The variables are the inner shell's.
    "$1/bash" -c '
        . /usr/share/bash-completion/completions/git; declare -f
        declare -A seen; trap "echo trapped" USR1; kill -USR1 $$
        while read -r line; do [[ $line =~ ^[a-z]+ ]] && seen[${BASH_REMATCH[0]}]=$((${#line} ** 2 % 97)); done < "$0"
        for key in "${!seen[@]}"; do printf "%-20s %x %q\n" "${key^^}" "${seen[$key]}" "${key//e/ }"; done | sort
        echo {a..f}{1..9..2} /etc/*release; cat <<< "$(type -t if)"; (exit 3); echo $?; help; eval "if" 2>&1; true' "$root/README.md"
}
gdb_work() {
    "$1/gdb" -nx -batch --data-directory=/usr/share/gdb -ex 'break add' -ex run -ex backtrace -ex 'info args' \
        -ex 'ptype/o std::tm' -ex finish -ex 'info functions ^add' -ex 'disassemble /s main' \
        -ex 'print no_such_name' -ex 'python print(gdb.lookup_type("int").sizeof)' -ex 'apropos frame' -ex kill \
        "$out/streams" 2>&1 | sed 's/process [0-9]*/process/'
}
libstdcxx_work() { LD_LIBRARY_PATH=$1 "$out/streams" && LD_LIBRARY_PATH=$1 gdb_work /usr/bin; }
libsqlite_work() { LD_LIBRARY_PATH=$1 /usr/bin/sqlite3 -batch 2>&1 < "$root/scripts/stale/sqlite/workload.sql" || true; }

g++ -g -std=c++20 "$root/tests/shuffle/streams.cc" -o "$out/streams"
status=0
check() {
    local file=$1 work=$2 name side verdict=same
    name=$(basename "$file")
    cp -L "$file" "$out/before/$name"
    "$SHUFFLE" "$file" "$out/after/$name" "$seed" > "$out/$name.stayed"
    for side in before after; do
        # One path for both, since programs print their own.
        rm -rf "${out:?}/run" && mkdir "$out/run" && cp "$out/$side/$name" "$out/run"
        "$work" "$out/run" > "$out/$name.$side" || verdict="FAILED $side"
    done
    cmp -s "$out/$name".{before,after} || verdict=DIFFERS
    [ "$verdict" = same ] || status=1
    echo "$name: $(tail -n 1 "$out/$name.stayed"); $(wc -c < "$out/$name.before") bytes of output, $verdict"
}
check /usr/bin/perl perl_work
check /usr/bin/git git_work
check /usr/bin/bash bash_work
check /usr/bin/gdb gdb_work
check "$libraries/libstdc++.so.6" libstdcxx_work
check "$libraries/libsqlite3.so.0" libsqlite_work
[ "$status" = 0 ]
