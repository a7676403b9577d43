// A product of static matrices.

#include "kernel.h"

static double a[N][N], b[N][N], c[N][N];

KERNEL void kernel(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            for (int k = 0; k < N; k++)
                c[i][j] += a[i][k] * b[k][j];
}

const struct array arrays[] = {ARRAY(a), ARRAY(b), ARRAY(c), {0}};

void prepare(int n) {
    (void)n;
}

uint64_t step(void) {
    kernel();
    return 0;
}
