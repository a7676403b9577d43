// What a C kernel gets from the driver, and what it must define.

#include <stddef.h>
#include <stdint.h>

// Keeps the measured loop in a function of its own, with arguments that are unknown to it.
#define KERNEL __attribute__((noinline))

// Allocates the buffers for `n` elements. Not timed.
void prepare(int n);
// Calls the kernel for one round, and returns what it computed besides its buffers.
uint64_t step(void);

// Buffers, aligned as `malloc` would. The checksum covers them and the gaps between them.
void *random_bytes(size_t size);
float *random_floats(size_t count, float limit);
double *random_doubles(size_t count, double limit);
char *random_text(size_t size);

#ifdef N
// A kernel whose size is the constant `N` lists its static arrays of `double`, and then an empty
// entry. They are random, between -1 and 1, when `prepare` is called, and the checksum covers them.
extern const struct array {
    void *data;
    size_t size;
} arrays[];
#define ARRAY(name) {name, sizeof name}
#endif
