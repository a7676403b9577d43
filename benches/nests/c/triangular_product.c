// Multiplies B in place by an upper triangular matrix.

#include "kernel.h"

KERNEL void kernel(double *b, const double *upper, int n, int width) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < width; j++) {
            b[i * width + j] *= upper[i * n + i];
            for (int k = i + 1; k < n; k++)
                b[i * width + j] += upper[i * n + k] * b[k * width + j];
        }
}

static double *b, *original, *upper;
static int size, width;

void prepare(int n) {
    size = n, width = n - n / 8;
    upper = random_doubles(n * n, 1);
    original = random_doubles(n * width, 1);
    b = random_doubles(n * width, 1);
}

uint64_t step(void) {
    __builtin_memcpy(b, original, size * width * sizeof *original);
    kernel(b, upper, size, width);
    return 0;
}
