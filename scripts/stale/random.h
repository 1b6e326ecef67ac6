// What the C++ drivers share: a repeatable source of choices, and the number of rounds.
#include <cstdlib>

static unsigned pick(unsigned n) {
    static unsigned long state = 1;
    state = state * 6364136223846793005ul + 1442695040888963407ul;
    return (state >> 33) % n;
}

static int rounds(int argc, char **argv) { return argc > 1 ? atoi(argv[1]) : 5; }
