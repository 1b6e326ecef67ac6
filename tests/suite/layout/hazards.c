/* Each type's name says what is right for it: `kept_` ones must not change, `free_` ones get advice,
   and `first_` ones get advice that leaves their first member where it is. */
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif
#define HOT(name) APART long hot_##name(struct name **all, long n) { \
    long sum = 0; while (n--) sum += all[n]->a + all[n]->b; return sum; }
#define MEMBERS long kind; char text[120]; long a; char more[120]; long b; long last;
#define TYPE(name) struct name { MEMBERS }; HOT(name)
#define CASE(name, ...) TYPE(name) APART long use_##name(struct name *p, int fd, long n) { __VA_ARGS__; return 1; }

APART void write_all(int fd, const void *data, size_t size) {
    for (const char *at = data; size;) { long done = write(fd, at, size); if (done < 0) exit(1); at += done, size -= done; }
}
APART void save(const void *data, size_t size) { write_all(3, data, size); puts("saved"); }
APART void *allocate(size_t size) { void *block = malloc(size); if (!block) abort(); return block; }
APART char *slurp(int fd) { char *data = allocate(4096); return read(fd, data, 4096) > 0 ? data : 0; }
APART int checksum(const void *data, size_t size) {
    int sum = 0; for (size_t i = 0; i < size; i++) sum = sum * 31 + ((const char *)data)[i]; return sum;
}
APART long kind_of(void *object) { return *(long *)object; }
APART long relay(void *object) { return kind_of(object) + 1; }
APART void increment(long *counter) { ++*counter; }
APART void count(long *counter) { __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED); }
APART int by_kind(const void *a, const void *b) { return *(const long *)a < *(const long *)b; }
APART void ninth(long a, long b, long c, long d, long e, long f, long g, long h, void *data) { write_all(a + b + c + d, data, e + f + g + h); }
static inline void system_call(long fd, void *data) {
#ifdef __x86_64__
    long number = 1; __asm__ volatile("syscall" : "+a"(number) : "D"(fd), "S"(data), "d"(400L) : "rcx", "r11", "memory");
#else
    register long number __asm__("x8") = 64, x0 __asm__("x0") = fd, x2 __asm__("x2") = 400; register void *x1 __asm__("x1") = data;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(number), "r"(x1), "r"(x2) : "memory");
#endif
}
void imported(void *) __attribute__((weak));

/* Files, sockets and the kernel */
CASE(kept_written, fwrite(p, sizeof *p, n, stdout))
CASE(kept_read, return read(fd, p, sizeof *p))
CASE(kept_sent, send(fd, p + n, sizeof *p, 0))
CASE(kept_wrapped, save(p, sizeof *p))
CASE(kept_on_stack, struct kept_on_stack local; if (read(fd, &local, sizeof local) > 0) return local.a)
CASE(kept_global, static struct kept_global all[4]; save(all, sizeof all))
CASE(kept_from_member, write_all(fd, &p->a, 136))
CASE(kept_ninth, ninth(n, n, n, n, n, n, n, n, p))
CASE(kept_gathered, struct iovec part = { p, sizeof *p }; return writev(fd, &part, 1))
CASE(kept_controlled, ioctl(fd, 7, p))
CASE(kept_system_call, system_call(fd, p))
CASE(kept_imported, imported(p))
CASE(kept_mapped, p = mmap(0, n, PROT_READ, MAP_PRIVATE, fd, 0); return p->a * p->b)
CASE(kept_parsed, p = (void *)slurp(fd); return p->a * p->b)
APART void load(char **data) { *data = allocate(4096); if (read(3, *data, 4096) < 0) abort(); }
CASE(kept_loaded, char *data; load(&data); p = (void *)data; return p->a * p->b)
CASE(kept_overlaid, static char bytes[4096]; if (read(fd, bytes, n) < 0) return 0; return use_kept_overlaid((void *)bytes, fd, n) + p->a)
CASE(kept_copied_out, char bytes[999]; memcpy(bytes + n, p, sizeof *p); save(bytes, 999))
CASE(kept_copied_in, memcpy(p, slurp(fd), sizeof *p))
struct message { void *data; long size; };
APART void deliver(struct message *message) { save(message->data, message->size); }
APART void post(struct message *message, void *data) { message->data = data; }
CASE(kept_posted, post(allocate(16), p))
TYPE(kept_embedded)
TYPE(free_pointee)
struct file { long magic; struct kept_embedded rows[2]; struct free_pointee *cache; };
APART void store(struct file *file) { save(file, sizeof *file); }
TYPE(kept_pointee)
struct request { struct kept_pointee *argument; };
APART void submit(struct request *request) { imported(request); }
CASE(kept_called_back, ((void (*)(void *, size_t))n)(p, sizeof *p))
struct kept_temporary { MEMBERS char odd[72]; }; HOT(kept_temporary)
APART void stamp(int fd) { write(fd, &(struct kept_temporary){ fd }, sizeof(struct kept_temporary)); }
TYPE(kept_in_section)
__attribute__((section("table"), used)) struct kept_in_section entry = { 1 };

/* Devices and threads */
struct kept_volatile { volatile MEMBERS }; HOT(kept_volatile)
struct kept_atomic { _Atomic MEMBERS _Atomic long other; }; HOT(kept_atomic)
struct kept_own_line { MEMBERS _Alignas(64) _Atomic long other; }; HOT(kept_own_line)
struct kept_locks { MEMBERS pthread_mutex_t one; char gap[64]; pthread_mutex_t other; }; HOT(kept_locks)
CASE(kept_builtin_atomic, __atomic_fetch_add(&p->a, n, __ATOMIC_RELAXED); __atomic_exchange_n(&p->b, n, __ATOMIC_SEQ_CST))
CASE(kept_atomic_helper, count(&p->a); count(&p->b))
struct free_counted { MEMBERS _Atomic long references; }; HOT(free_counted)

/* Other types */
CASE(first_read_raw, return kind_of(p) == 3)
CASE(first_relayed, return relay(p) == 3)
CASE(first_sorted, qsort(p, n, sizeof *p, by_kind))
APART void set_kind(void *object, long kind) { *(long *)object = kind; }
CASE(first_written_raw, set_kind(p, n))
struct box { void *object; };
APART long kind_in(struct box *box) { return *(long *)box->object; }
CASE(first_boxed, struct box *box = (void *)n; box->object = p)
struct header { long tag; };
APART long tag_of(struct header *header) { return header->tag; }
CASE(first_cast, return tag_of((struct header *)p) == 3)
CASE(kept_summed, return checksum(p, sizeof *p) == 3)
TYPE(kept_mirror)
TYPE(kept_mirrored)
APART long through_mirror(struct kept_mirror *mirror) { return mirror->b; }
APART long mirror(struct kept_mirrored *p) { return through_mirror((void *)p) + 1; }
TYPE(kept_in_union)
union bytes { struct kept_in_union record; char raw[sizeof(struct kept_in_union)]; } bytes;
struct __attribute__((packed, aligned(8))) kept_packed { char c; MEMBERS }; HOT(kept_packed)
struct kept_marked { long a; char from[0]; char text[120]; long b; char to[0]; long last; }; HOT(kept_marked)

/* What looks like a hazard and is none */
CASE(free_released, free(p))
CASE(free_cleared, memset(p, 0, n * sizeof *p))
CASE(free_assigned, p[0] = p[n])
CASE(free_allocated, p = allocate(sizeof *p); p->a = n; save(allocate(n), n); return (long)p)
CASE(free_anonymous, p = mmap(0, n, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); return p->a * p->b)
CASE(free_printed, printf("%s %p", p->text, (void *)p); return strlen(p->more))
CASE(free_member_written, save(p->text, n); fwrite(&p->a, sizeof p->a, 1, stdout); fwrite(&p->kind, 8, 1, stdout))
CASE(free_member_passed, increment(&p->a); return checksum(p->text, n))
CASE(free_beside_call, return sin(p->a))
struct free_locked { MEMBERS pthread_mutex_t lock; }; HOT(free_locked)
APART void lock(struct free_locked *p) { pthread_mutex_lock(&p->lock); }

int main(void) { return 0; }
