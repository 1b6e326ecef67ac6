/* Functions come in pairs, KIND_TOPIC_1 and KIND_TOPIC_2. The kind says what `boltlite icf` must find:

     same    twins that are safe to fold
     taken   twins whose addresses the program can see
     merged  twins only if the addresses of other functions may merge
     near    no twins */

#ifdef __clang__
#define KEEP __attribute__((noinline, used))
#else
#define KEEP __attribute__((noipa, used))
#endif

/* BODY defines the function that its first argument names. */
#define PAIR(name, BODY, first, second) BODY(name##_1, first) BODY(name##_2, second)
