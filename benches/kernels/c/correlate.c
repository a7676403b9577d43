// The dot product of two 16-bit signals.

#include "kernel.h"

KERNEL uint32_t kernel(const int16_t *a, const int16_t *b, int n) {
    uint32_t sum = 0;
    for (int i = 0; i < n; i++)
        sum += a[i] * b[i];
    return sum;
}

static int16_t *a, *b;
static int count;

void prepare(int n) {
    a = random_bytes(n * sizeof *a);
    b = random_bytes(n * sizeof *b);
    count = n;
}

uint64_t step(void) {
    return kernel(a, b, count);
}
