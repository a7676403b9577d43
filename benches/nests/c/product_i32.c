// A product of 32-bit integers.

#include "kernel.h"

KERNEL void kernel(uint32_t *c, const uint32_t *a, const uint32_t *b, int m, int p, int n) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++)
            for (int k = 0; k < p; k++)
                c[i * n + j] += a[i * p + k] * b[k * n + j];
}

static uint32_t *a, *b, *c;
static int rows, inner, columns;

void prepare(int n) {
    rows = n, inner = n + n / 16 + 1, columns = n - n / 16;
    a = random_bytes(rows * inner * sizeof(uint32_t));
    b = random_bytes(inner * columns * sizeof(uint32_t));
    c = random_bytes(rows * columns * sizeof(uint32_t));
}

uint64_t step(void) {
    kernel(c, a, b, rows, inner, columns);
    return 0;
}
