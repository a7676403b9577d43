// A product in single precision, of matrices whose rows are padded.

#include "kernel.h"

KERNEL void kernel(int m, int n, int p, const float *a, int lda, const float *b, int ldb, float *c,
                   int ldc) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            float sum = 0;
            for (int k = 0; k < p; k++)
                sum += a[i * lda + k] * b[k * ldb + j];
            c[i * ldc + j] = sum;
        }
}

static float *a, *b, *c;
static int rows, inner, columns;

void prepare(int n) {
    rows = n, inner = n + n / 16 + 1, columns = n - n / 16;
    a = random_floats(rows * (inner + 3), 1);
    b = random_floats(inner * (columns + 1), 1);
    c = random_floats(rows * (columns + 2), 1);
}

uint64_t step(void) {
    kernel(rows, columns, inner, a, inner + 3, b, columns + 1, c, columns + 2);
    return 0;
}
