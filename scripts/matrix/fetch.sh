#!/usr/bin/env bash
# Unpacks a Debian source package once, and prints its folder: fetch.sh OUT_DIR PACKAGE
# shellcheck source-path=SCRIPTDIR source=../accuracy/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../accuracy/lib.sh"
fetch "$1"
pwd
