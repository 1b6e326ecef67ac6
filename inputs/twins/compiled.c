#include <stdio.h>
#include <stdlib.h>

#include "pairs.h"

volatile int sink;
KEEP void one(int x) { sink = x + 1; }
KEEP void two(int x) { sink = x + 2; }
KEEP __attribute__((cold)) void complain(int x) { sink = -x; }

#define SCALE(name, k) KEEP int name(int x) { return x * k + sink; }
PAIR(same_leaf, SCALE, 77, 77)
PAIR(near_constant, SCALE, 78, 79)

#define WIDE(name, k) KEEP long name(long x) { return x ^ k; }
PAIR(near_past_zeros, WIDE, 0x0100000000000001, 0x0200000000000001)
/* Without PIE, these numbers are addresses in the image. */
PAIR(near_lookalike, WIDE, 0x400011, 0x400013)
PAIR(same_lookalike, WIDE, 0x400015, 0x400015)

#define REAL(name, k) KEEP double name(double x) { return x * k; }
PAIR(same_real, REAL, 1.2345, 1.2345)
PAIR(near_real, REAL, 1.2346, 1.2347)

#define CALL(name, callee) KEEP int name(int x) { callee(x); return sink + 3; }
PAIR(same_callee, CALL, one, one)
PAIR(near_callee, CALL, one, two)
PAIR(near_import, CALL, putchar, srand)
PAIR(same_import, CALL, putchar, putchar)
PAIR(same_caller, CALL, same_leaf_1, same_leaf_2)
PAIR(near_caller, CALL, near_callee_1, near_callee_2)

#define TAIL(name, callee) KEEP int name(int x) { return callee(x + 5); }
PAIR(same_tail, TAIL, same_leaf_1, same_leaf_2)
PAIR(near_tail, TAIL, near_constant_1, near_constant_2)

#define RECURSE(name, next, k) \
    int next(int); \
    KEEP int name(int x) { if (x < 2) return k; sink = next(x - 1); return sink + 1; }
RECURSE(same_self_1, same_self_1, 11)
RECURSE(same_self_2, same_self_2, 11)
RECURSE(same_even_1, same_odd_1, 12)
RECURSE(same_odd_1, same_even_1, 13)
RECURSE(same_even_2, same_odd_2, 12)
RECURSE(same_odd_2, same_even_2, 13)
RECURSE(near_even_1, near_odd_1, 14)
RECURSE(near_odd_1, near_even_1, 15)
RECURSE(near_even_2, near_odd_2, 14)
RECURSE(near_odd_2, near_even_2, 16)

int left = 1, right = 1;
#define BUMP(name, object) KEEP int name(int x) { return object += x; }
PAIR(same_data, BUMP, left, left)
PAIR(near_data, BUMP, left, right)

/* The low twelve bits of these addresses are equal. */
int pages[2048];
PAIR(near_page, BUMP, pages[1], pages[1025])
PAIR(near_offset, BUMP, pages[2], pages[3])

#define COUNT(name, unused) KEEP int name(int x) { static int count; return count += x; }
PAIR(near_static, COUNT, , )

__thread int local_left, local_right;
PAIR(same_thread, BUMP, local_left, local_left)
PAIR(near_thread, BUMP, local_left, local_right)

#define SAY(name, text) KEEP int name(void) { return puts(text) + 1; }
PAIR(same_text, SAY, "left", "left")
PAIR(near_text, SAY, "a\0left", "a\0right")

#define PRINT(name, stream) KEEP int name(int x) { return fputc(x, stream) + 1; }
PAIR(near_stream, PRINT, stdout, stderr)

#define SPLIT(name, k) \
    KEEP int name(int x) { if (x < 0) { complain(x + k); one(x); two(x); } return x + sink; }
PAIR(same_split, SPLIT, 21, 21)
PAIR(near_cold, SPLIT, 22, 23)

/* GCC cannot split a jump table on AArch64. */
#ifdef __aarch64__
#define rare one
#else
#define rare complain
#endif
#define SWITCH(name, k) \
    KEEP int name(unsigned x) { \
        switch (x) { \
        case 0: one(3); break;          case 1: two(4); break; \
        case 2: sink = 5; break;        case 3: sink += 6; break; \
        case 4: sink *= 7; break;       case 5: one(8); two(8); break; \
        case 6: sink ^= 9; break;       case 7: sink |= 10; break; \
        case 8: rare(k); break;         case 9: sink &= 12; break; \
        case 10: sink /= 13; break;     case 11: sink %= 14; break; \
        } \
        return sink + 1; \
    }
PAIR(same_switch, SWITCH, 31, 31)
PAIR(near_switch, SWITCH, 32, 33)

#define THREADED(name, last) \
    KEEP int name(unsigned x) { \
        static void *const labels[] = {&&a, &&b, &&c, &&last}; \
        goto *labels[x & 3]; \
    a: sink = 1; \
    b: sink = 2; \
    c: return sink; \
    }
/* On AArch64, GCC reaches each array by its own offset from one anchor, so the code differs. */
#if defined __clang__ || !defined __aarch64__
PAIR(same_goto, THREADED, a, a)
#endif
PAIR(near_goto, THREADED, b, c)

/* The labels agree, but not what lies beside them. */
#define BESIDE(name, k) \
    KEEP long name(unsigned x) { \
        static const struct { void *labels[4]; long values[4]; } table = {{&&a, &&b, &&c, &&a}, {1, 2, 3, k}}; \
        long value = table.values[x & 3]; \
        goto *table.labels[x & 3]; \
    a: sink = 1; \
    b: sink = 2; \
    c: return value; \
    }
PAIR(near_beside, BESIDE, 4, 5)

#define LABEL(name, label) KEEP void *name(int x) { if (x) goto b; a: sink = 1; b: sink = 2; return &&label; }
PAIR(same_label, LABEL, a, a)
PAIR(near_label, LABEL, a, b)

typedef int (*Function)(int);
PAIR(taken_in_data, SCALE, 81, 81)
Function hooks[] = {taken_in_data_1, taken_in_data_2};

PAIR(taken_packed, SCALE, 82, 82)
struct __attribute__((packed)) { char tag; Function first, second; } packed = {1, taken_packed_1, taken_packed_2};

PAIR(taken_returned, SCALE, 83, 83)
#define GIVE(name, function) KEEP Function name(void) { return function; }
PAIR(merged_giver, GIVE, taken_returned_1, taken_returned_2)
#define ASK(name, giver) KEEP int name(Function f) { return giver() == f; }
PAIR(merged_asker, ASK, merged_giver_1, merged_giver_2)

PAIR(taken_compared, SCALE, 84, 84)
KEEP int rank(Function f) { return f == taken_compared_1 ? sink : f == taken_compared_2; }

#define ITSELF(name, unused) KEEP void *name(void) { sink = 85; return name; }
PAIR(taken_by_itself, ITSELF, , )

#define START(name, unused) KEEP __attribute__((constructor)) void name(void) { sink = 86; }
PAIR(taken_constructor, START, , )

int main(void) { return 0; }
