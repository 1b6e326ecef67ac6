# shellcheck shell=bash disable=SC2154
# Sourced by build.sh: builds $side.bin, where $side is old or new.
src=$(crate_dir "$side" zstd-sys)/zstd/lib
gcc -O3 -w -fno-pie -no-pie -I"$src" -DZSTD_DISABLE_ASM -DDYNAMIC_BMI2=0 \
    driver.c "$src"/{common,compress,decompress}/*.c -Wl,--emit-relocs -o "$side.bin"
