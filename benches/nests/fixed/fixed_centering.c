// Takes from each column of a static table its weighted mean.

#include "kernel.h"

static double table[N][N], centered[N][N], weight[N], mean[N];

KERNEL void kernel(void) {
    for (int col = 0; col < N; col++) {
        mean[col] = 0;
        for (int row = 0; row < N; row++)
            mean[col] += weight[row] * table[row][col];
        mean[col] /= N;
        for (int row = 0; row < N; row++)
            centered[row][col] = table[row][col] - mean[col];
    }
}

const struct array arrays[] = {ARRAY(table), ARRAY(centered), ARRAY(weight), ARRAY(mean), {0}};

void prepare(int n) {
    (void)n;
}

uint64_t step(void) {
    kernel();
    return 0;
}
