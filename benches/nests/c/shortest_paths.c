// The distance between each pair of towns.

#include "kernel.h"

KERNEL void kernel(int *distance, int n) {
    for (int via = 0; via < n; via++)
        for (int from = 0; from < n; from++)
            for (int to = 0; to < n; to++) {
                int detour = distance[from * n + via] + distance[via * n + to];
                int direct = distance[from * n + to];
                distance[from * n + to] = detour < direct ? detour : direct;
            }
}

static int *distance, *original;
static int size;

void prepare(int n) {
    size = n;
    distance = random_bytes(n * n * sizeof *distance);
    original = random_bytes(n * n * sizeof *original);
    for (int i = 0; i < n * n; i++)
        original[i] = i % (n + 1) ? 1 + (original[i] & 0xffff) : 0;
}

uint64_t step(void) {
    __builtin_memcpy(distance, original, size * size * sizeof *original);
    kernel(distance, size);
    return 0;
}
