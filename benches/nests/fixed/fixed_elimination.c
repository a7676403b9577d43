// Gaussian elimination on a static matrix, whose last column is the right-hand side.

#include "kernel.h"

static double original[N][N + 1], m[N][N + 1];

KERNEL void kernel(void) {
    for (int pivot = 0; pivot < N - 1; pivot++)
        for (int row = pivot + 1; row < N; row++) {
            double factor = m[row][pivot] / m[pivot][pivot];
            for (int col = pivot; col <= N; col++)
                m[row][col] -= factor * m[pivot][col];
        }
}

const struct array arrays[] = {ARRAY(original), ARRAY(m), {0}};

void prepare(int n) {
    for (int i = 0; i < n; i++)
        original[i][i] += n + 1;
}

uint64_t step(void) {
    __builtin_memcpy(m, original, sizeof m);
    kernel();
    return 0;
}
