// Adds a multiple of A times its transpose to the lower triangle of C.

#include "kernel.h"

KERNEL void kernel(double *c, const double *a, int n, int rank, double weight) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++)
            for (int k = 0; k < rank; k++)
                c[i * n + j] += weight * a[i * rank + k] * a[j * rank + k];
}

static double *a, *c;
static int size, rank;

void prepare(int n) {
    size = n, rank = n - n / 8;
    a = random_doubles(n * rank, 1);
    c = random_doubles(n * n, 1);
}

uint64_t step(void) {
    kernel(c, a, size, rank, 0.75);
    return 0;
}
