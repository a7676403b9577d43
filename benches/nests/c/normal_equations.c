// The gradient of least squares: the residual A x - b, and then A' times it.

#include "kernel.h"

KERNEL void kernel(int m, int n, double gradient[n], double residual[m], double a[m][n],
                   double x[n], double b[m]) {
    for (int j = 0; j < n; j++)
        gradient[j] = 0;
    for (int i = 0; i < m; i++) {
        residual[i] = -b[i];
        for (int j = 0; j < n; j++)
            residual[i] += a[i][j] * x[j];
        for (int j = 0; j < n; j++)
            gradient[j] += residual[i] * a[i][j];
    }
}

static void *gradient, *residual, *a, *x, *b;
static int rows, columns;

void prepare(int n) {
    rows = n + n / 8, columns = n;
    gradient = random_doubles(columns, 1);
    residual = random_doubles(rows, 1);
    a = random_doubles(rows * columns, 1);
    x = random_doubles(columns, 1);
    b = random_doubles(rows, 1);
}

uint64_t step(void) {
    kernel(rows, columns, gradient, residual, a, x, b);
    return 0;
}
