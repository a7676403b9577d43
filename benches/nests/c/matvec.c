// y = A x.

#include "kernel.h"

KERNEL void kernel(double *y, const double *a, const double *x, int m, int n) {
    for (int i = 0; i < m; i++) {
        double sum = 0;
        for (int j = 0; j < n; j++)
            sum += a[i * n + j] * x[j];
        y[i] = sum;
    }
}

static double *y, *a, *x;
static int rows, columns;

void prepare(int n) {
    rows = n, columns = n + n / 8;
    y = random_doubles(rows, 1);
    a = random_doubles(rows * columns, 1);
    x = random_doubles(columns, 1);
}

uint64_t step(void) {
    kernel(y, a, x, rows, columns);
    return 0;
}
