// Solves U x = b, from the last unknown to the first.

#include "kernel.h"

KERNEL void kernel(double *x, const double *upper, const double *b, int n) {
    for (int i = n - 1; i >= 0; i--) {
        x[i] = b[i];
        for (int j = n - 1; j > i; j--)
            x[i] -= upper[i * n + j] * x[j];
        x[i] /= upper[i * n + i];
    }
}

static double *x, *upper, *b;
static int size;

void prepare(int n) {
    size = n;
    x = random_doubles(n, 1);
    b = random_doubles(n, 1);
    upper = random_doubles(n * n, 1);
    for (int i = 0; i < n; i++)
        upper[i * n + i] += n + 1;
}

uint64_t step(void) {
    kernel(x, upper, b, size);
    return 0;
}
