/* The hot loop reads four fields, each in a cache line of its own. */
#include <stdio.h>
#include <stdlib.h>

struct particle {
    long x;
    char name[56];
    long y;
    double history[7];
    long z;
    long owner;
    char note[48];
    long mass;
    int flags;
    char tag[52];
};

enum { COUNT = 4096, ROUNDS = 200 };

__attribute__((noinline)) static void fill(struct particle *p, long seed) {
    snprintf(p->name, sizeof p->name, "p%ld", seed);
    p->x = seed;
    p->y = seed * 3;
    p->z = seed * 7;
    p->mass = seed % 13 + 1;
    p->owner = seed / 64;
    p->flags = (int)(seed & 3);
}

__attribute__((noinline)) static long moment(const struct particle *all, long count, long round) {
    long sum = 0;
    for (long i = 0; i < count; i++)
        sum += (all[i].x + all[i].y + (all[i].z ^ round)) * all[i].mass;
    return sum;
}

int main(void) {
    struct particle *all = aligned_alloc(64, COUNT * sizeof *all);
    if (!all)
        return 1;
    for (long i = 0; i < COUNT; i++)
        fill(&all[i], i);
    long total = 0;
    for (long round = 0; round < ROUNDS; round++)
        total += moment(all, COUNT, round);
    printf("%ld %s %ld %d\n", total, all[99].name, all[99].owner, all[99].flags);
    free(all);
    return 0;
}
