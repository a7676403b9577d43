// A change of basis: two products, the second of which reads the first.

#include "kernel.h"

KERNEL void kernel(double *out, double *scratch, const double *basis, const double *a, int n) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            scratch[i * n + j] = 0;
            for (int k = 0; k < n; k++)
                scratch[i * n + j] += a[i * n + k] * basis[k * n + j];
        }
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            out[i * n + j] = 0;
            for (int k = 0; k < n; k++)
                out[i * n + j] += basis[k * n + i] * scratch[k * n + j];
        }
}

static double *out, *scratch, *basis, *a;
static int size;

void prepare(int n) {
    size = n;
    out = random_doubles(n * n, 1);
    scratch = random_doubles(n * n, 1);
    basis = random_doubles(n * n, 1);
    a = random_doubles(n * n, 1);
}

uint64_t step(void) {
    kernel(out, scratch, basis, a, size);
    return 0;
}
