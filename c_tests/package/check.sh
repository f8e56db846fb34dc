#!/usr/bin/env bash
# Runs one check of the package in a scratch directory; CMakeLists.txt sets the variables.
# The ways of linking are the snippets of the manual, so that it cannot go stale.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
PREFIX=$(dirname "$LIBRARY_DIR")

fail() {
    echo "$*" >&2
    exit 1
}

# snippet NAME [PAGE]
snippet() {
    local page=${2:-docs/linking.md}
    sed -n "/^\`\`\`[a-z]* $1\$/,/^\`\`\`\$/{//!p}" "$TENSORMEM_SOURCE/$page" | grep . ||
        fail "$page has no snippet $1"
}

run_app() {
    [[ $("$1") == "tensormem $VERSION" ]] || fail "$1 did not print the version"
}

# Shares Cargo's build with the package under test.
cmake() {
    if [[ $1 == -S ]]; then
        set -- "$@" --no-warn-unused-cli -DCMAKE_INSTALL_LIBDIR=lib \
            ${TENSORMEM_CARGO_TARGET_DIR:+"-DTENSORMEM_CARGO_TARGET_DIR=$TENSORMEM_CARGO_TARGET_DIR"}
    fi
    "$CMAKE" "$@"
}

# Builds and runs main.c in a project that ends with standard input.
cmake_project() {
    printf '%s\n' "cmake_minimum_required(VERSION 3.20)" "project(app C)" \
        "add_executable(app main.c)" "$(cat)" >CMakeLists.txt
    cmake -S . -B app -DCMAKE_PREFIX_PATH="$PREFIX" -DTENSORMEM_SOURCE="$TENSORMEM_SOURCE" &&
        cmake --build app && run_app app/app
}

check_header() {
    local strict=(-Wall -Wextra -Wpedantic -Werror -I"$INCLUDE_DIR" main.c
        "$LIBRARY_DIR/libtensormem.so" "-Wl,-rpath,$LIBRARY_DIR")
    "$CC" -std=c99 -Wstrict-prototypes "${strict[@]}" -o c99
    run_app ./c99
    "$CXX" -std=c++17 "${strict[@]}" -o cxx17
    run_app ./cxx17
}

check_exports() {
    # In the preprocessed header, only a function's name is followed directly by a parenthesis.
    grep -v '#include' "$INCLUDE_DIR/tensormem.h" | "$CC" -E -P - | grep -oE '\w+\(' | tr -d '(' |
        sort >declared
    grep -q tensormem_version declared
    nm -D --defined-only "$LIBRARY_DIR/libtensormem.so" | awk '{print $3}' | sort | diff declared -
    nm -g --defined-only "$LIBRARY_DIR/libtensormem.a" | awk 'NF == 3 {print $3}' | sort |
        diff declared -
}

check_shared_object() {
    readelf -d "$LIBRARY_DIR/libtensormem.so" | tee dynamic
    grep -q 'SONAME.*\[libtensormem\.so\.0\]' dynamic || fail "wrong SONAME"
    grep -q NODELETE dynamic || fail "dlclose would unmap the library"
    ! grep STATIC_TLS dynamic || fail "dlopen could fail for lack of static TLS"
    ! grep NEEDED dynamic | grep -vE '\[(lib(c|m|dl|rt|pthread|gcc_s)\.so|ld-)' ||
        fail "it needs more than the C runtime"
    nm -C "$LIBRARY_DIR/libtensormem.so" >symbols
    ! grep -E '\b(clap\w*|csv\w*|indicatif|serde\w*)::' symbols ||
        fail "it holds crates of the command line"
}

check_beside_rust() {
    local ours=$LIBRARY_DIR/libtensormem.a
    for lto in no fat; do
        rustc --edition 2024 --crate-type staticlib -C opt-level=1 -C lto=$lto \
            "$here/other_archive.rs" -o other.a
        for flag in -fno-lto -flto; do
            local link=("$CC" $flag -I"$INCLUDE_DIR" -I"$here/.." "$here/two_archives.c" -o app)
            "${link[@]}" "$ours" other.a -lpthread -ldl -lm
            ./app
            "${link[@]}" other.a -Wl,--whole-archive "$ours" -Wl,--no-whole-archive -lpthread -ldl -lm
            ./app
        done
    done
}

check_find_package() {
    snippet find_package | cmake_project
}

check_wrong_version() {
    ! snippet find_package | sed 's/ [0-9.]* CONFIG/ 99 CONFIG/' | cmake_project &>log ||
        fail "version 99 was accepted"
    grep 'requested version "99"' log
}

check_pkg_config() {
    command -v pkg-config || exit 77
    eval "$(snippet "${1:-pkg_config}")"
    run_app ./app
}

check_pkg_config_static() {
    [[ -f $("$CC" -print-file-name=libc.a) ]] || exit 77
    check_pkg_config pkg_config_static
}

check_install() {
    PREFIX="$scratch/a prefix"
    eval "$(snippet install)"
    rm -r build
    ! grep -rlF -e "$scratch" -e "$(realpath "$TENSORMEM_SOURCE")/" -I "$PREFIX" ||
        fail "an installed file names an absolute path"
    snippet find_package | sed s/::tensormem/::static/ | cmake_project
}

check_readme() {
    PREFIX=$scratch/.local
    eval "$(snippet install README.md | sed 's|-S \.|-S "$TENSORMEM_SOURCE"|; s|~|"$scratch"|')"
    snippet find_package README.md | cmake_project
}

check_add_subdirectory() {
    snippet add_subdirectory | cmake_project
}

check_fetch_content() {
    snippet fetch_content | cmake_project
}

snippet main.c >main.c
"check_$1"
