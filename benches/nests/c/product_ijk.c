// The textbook product of square matrices.

#include "kernel.h"

KERNEL void kernel(double *c, const double *a, const double *b, int n) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            c[i * n + j] = 0;
            for (int k = 0; k < n; k++)
                c[i * n + j] += a[i * n + k] * b[k * n + j];
        }
}

static double *a, *b, *c;
static int size;

void prepare(int n) {
    size = n;
    a = random_doubles(n * n, 1);
    b = random_doubles(n * n, 1);
    c = random_doubles(n * n, 1);
}

uint64_t step(void) {
    kernel(c, a, b, size);
    return 0;
}
