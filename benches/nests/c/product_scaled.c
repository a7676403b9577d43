// C = alpha A B + beta C.

#include "kernel.h"

KERNEL void kernel(int m, int p, int n, double alpha, double a[m][p], double b[p][n], double beta,
                   double c[m][n]) {
    for (int row = 0; row < m; row++)
        for (int col = 0; col < n; col++) {
            double sum = 0;
            for (int k = 0; k < p; k++)
                sum += a[row][k] * b[k][col];
            c[row][col] = alpha * sum + beta * c[row][col];
        }
}

static void *a, *b, *c;
static int rows, inner, columns;

void prepare(int n) {
    rows = n, inner = n + n / 16 + 1, columns = n - n / 16;
    a = random_doubles(rows * inner, 1);
    b = random_doubles(inner * columns, 1);
    c = random_doubles(rows * columns, 1);
}

uint64_t step(void) {
    kernel(rows, inner, columns, 1.25, a, b, 0.5, c);
    return 0;
}
