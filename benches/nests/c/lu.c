// LU factorization in place, with no pivoting: each step updates the rest of the matrix.

#include "kernel.h"

KERNEL void kernel(double *a, int n) {
    for (int k = 0; k < n; k++)
        for (int i = k + 1; i < n; i++) {
            a[i * n + k] /= a[k * n + k];
            for (int j = k + 1; j < n; j++)
                a[i * n + j] -= a[i * n + k] * a[k * n + j];
        }
}

static double *a, *original;
static int size;

void prepare(int n) {
    size = n;
    a = random_doubles(n * n, 1);
    original = random_doubles(n * n, 1);
    for (int i = 0; i < n; i++)
        original[i * n + i] += n + 1;
}

uint64_t step(void) {
    __builtin_memcpy(a, original, size * size * sizeof *original);
    kernel(a, size);
    return 0;
}
