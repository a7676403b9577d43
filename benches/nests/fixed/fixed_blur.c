// Blurs a static image again and again, along the rows and then along the columns.

#include "kernel.h"

static double image[N][N], across[N][N];

KERNEL void kernel(void) {
    for (int pass = 0; pass < N / 8; pass++) {
        for (int y = 0; y < N; y++)
            for (int x = 1; x < N - 1; x++)
                across[y][x] = 0.25 * (image[y][x - 1] + image[y][x + 1]) + 0.5 * image[y][x];
        for (int y = 1; y < N - 1; y++)
            for (int x = 1; x < N - 1; x++)
                image[y][x] = 0.25 * (across[y - 1][x] + across[y + 1][x]) + 0.5 * across[y][x];
    }
}

const struct array arrays[] = {ARRAY(image), ARRAY(across), {0}};

void prepare(int n) {
    (void)n;
}

uint64_t step(void) {
    kernel();
    return 0;
}
