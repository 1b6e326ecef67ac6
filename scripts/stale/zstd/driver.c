/* Compresses and restores a generated log at a range of levels, ROUNDS times. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "zstd.h"

enum { SIZE = 300000, DICTIONARY = 8192, PIECE = 4000 };
static char text[SIZE + 256], packed[2 * SIZE], restored[SIZE];

static unsigned pick(unsigned n) {
    static unsigned long state = 1;
    state = state * 6364136223846793005ul + 1442695040888963407ul;
    return (state >> 33) % n;
}

static void generate(void) {
    static const char *words[] = {"alpha", "bravo", "charlie", "delta", "timeout", "request",
                                  "cache", "index", "proxy", "the", "of", "running"};
    for (char *at = text; at < text + SIZE;) {
        at += sprintf(at, "2024-%02u-%02u id=%x", pick(12), pick(28), pick(1 << 20));
        for (int n = 2 + pick(8); n > 0; n--) at += sprintf(at, " %s", words[pick(12)]);
        for (int n = pick(16) ? 0 : pick(60); n > 0; n--) *at++ = pick(256);
        *at++ = '\n';
    }
}

static size_t checked(size_t result) {
    if (ZSTD_isError(result)) abort();
    return result;
}

static size_t same(const char *original, size_t size) {
    if (memcmp(original, restored, size)) abort();
    return size;
}

static size_t whole(int level, size_t size) {
    size_t length = checked(ZSTD_compress(packed, sizeof packed, text, size, level));
    return same(text, checked(ZSTD_decompress(restored, SIZE, packed, length)));
}

static size_t streamed(ZSTD_CCtx *c, ZSTD_DCtx *d, int level) {
    ZSTD_CCtx_reset(c, ZSTD_reset_session_and_parameters);
    ZSTD_CCtx_setParameter(c, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setParameter(c, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(c, ZSTD_c_windowLog, 16);
    ZSTD_CCtx_setParameter(c, ZSTD_c_enableLongDistanceMatching, level == 5);
    ZSTD_outBuffer out = {packed, sizeof packed, 0}, back = {restored, SIZE, 0};
    for (size_t at = 0; at < SIZE; at += PIECE) {
        ZSTD_inBuffer in = {text + at, PIECE, 0};
        checked(ZSTD_compressStream2(c, &out, &in, at + PIECE < SIZE ? ZSTD_e_continue : ZSTD_e_end));
    }
    for (ZSTD_inBuffer in = {packed, 0, 0}; in.pos < out.pos;) {
        in.size = in.pos + PIECE < out.pos ? in.pos + PIECE : out.pos;
        checked(ZSTD_decompressStream(d, &back, &in));
    }
    return same(text, back.pos);
}

static size_t with_dictionary(ZSTD_CCtx *c, ZSTD_DCtx *d, int level) {
    ZSTD_CDict *dictionary = ZSTD_createCDict(text, DICTIONARY, level);
    size_t total = 0;
    for (const char *piece = text + DICTIONARY; piece < text + SIZE / 4; piece += PIECE) {
        size_t length = checked(ZSTD_compress_usingCDict(c, packed, sizeof packed, piece, PIECE, dictionary));
        total += same(piece, checked(ZSTD_decompress_usingDict(d, restored, SIZE, packed, length, text, DICTIONARY)));
    }
    ZSTD_freeCDict(dictionary);
    return total;
}

int main(int argc, char **argv) {
    static const int levels[] = {-3, 1, 2, 3, 5, 7, 9, 12};
    ZSTD_CCtx *c = ZSTD_createCCtx();
    ZSTD_DCtx *d = ZSTD_createDCtx();
    size_t total = 0;
    generate();
    for (int rounds = argc > 1 ? atoi(argv[1]) : 3; rounds > 0; rounds--) {
        for (int i = 0; i < 8; i++)
            total += whole(levels[i], SIZE) + streamed(c, d, levels[i]) + with_dictionary(c, d, levels[i]);
        total += whole(13, SIZE / 4) + whole(16, SIZE / 8) + whole(19, SIZE / 16);
    }
    printf("%zu\n", total);
    return 0;
}
