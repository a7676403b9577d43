// Cholesky factorization in place, column by column.

#include "kernel.h"

KERNEL void kernel(double *a, int n) {
    for (int j = 0; j < n; j++) {
        double diagonal = a[j * n + j];
        for (int k = 0; k < j; k++)
            diagonal -= a[j * n + k] * a[j * n + k];
        a[j * n + j] = __builtin_sqrt(diagonal);
        for (int i = j + 1; i < n; i++) {
            double rest = a[i * n + j];
            for (int k = 0; k < j; k++)
                rest -= a[i * n + k] * a[j * n + k];
            a[i * n + j] = rest / a[j * n + j];
        }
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
