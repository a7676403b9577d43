// Sums the absolute differences of two blocks, as motion search does.

#include "kernel.h"

KERNEL unsigned kernel(const uint8_t *a, const uint8_t *b, int n) {
    unsigned sum = 0;
    for (int i = 0; i < n; i++) {
        int d = a[i] - b[i];
        sum += d < 0 ? -d : d;
    }
    return sum;
}

static uint8_t *a, *b;
static int count;

void prepare(int n) {
    a = random_bytes(n);
    b = random_bytes(n);
    count = n;
}

uint64_t step(void) {
    return kernel(a, b, count);
}
