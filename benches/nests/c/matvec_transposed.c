// y += A' x, which walks down the columns of A.

#include "kernel.h"

KERNEL void kernel(double *y, const double *a, const double *x, int m, int n) {
    for (int j = 0; j < n; j++)
        for (int i = 0; i < m; i++)
            y[j] += a[i * n + j] * x[i];
}

static double *y, *a, *x;
static int rows, columns;

void prepare(int n) {
    rows = n, columns = n + n / 8;
    y = random_doubles(columns, 1);
    a = random_doubles(rows * columns, 1);
    x = random_doubles(rows, 1);
}

uint64_t step(void) {
    kernel(y, a, x, rows, columns);
    return 0;
}
