// A product by columns, with the sum in a variable.

#include "kernel.h"

KERNEL void kernel(double *c, const double *a, const double *b, int m, int p, int n) {
    for (int j = 0; j < n; j++)
        for (int i = 0; i < m; i++) {
            double sum = 0;
            for (int k = 0; k < p; k++)
                sum += a[i * p + k] * b[k * n + j];
            c[i * n + j] = sum;
        }
}

static double *a, *b, *c;
static int rows, inner, columns;

void prepare(int n) {
    rows = n, inner = n + n / 16 + 1, columns = n - n / 16;
    a = random_doubles(rows * inner, 1);
    b = random_doubles(inner * columns, 1);
    c = random_doubles(rows * columns, 1);
}

uint64_t step(void) {
    kernel(c, a, b, rows, inner, columns);
    return 0;
}
