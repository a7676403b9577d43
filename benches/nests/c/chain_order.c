// The cheapest way to put brackets in a product of matrices, by dynamic programming.

#include "kernel.h"

KERNEL void kernel(int *cost, const int *sides, int n) {
    for (int first = n - 1; first >= 0; first--) {
        cost[first * n + first] = 0;
        for (int last = first + 1; last < n; last++) {
            int best = INT32_MAX;
            for (int cut = first; cut < last; cut++) {
                int total = cost[first * n + cut] + cost[(cut + 1) * n + last] +
                            sides[first] * sides[cut + 1] * sides[last + 1];
                if (total < best)
                    best = total;
            }
            cost[first * n + last] = best;
        }
    }
}

static int *cost, *sides;
static int size;

void prepare(int n) {
    size = n;
    cost = random_bytes(n * n * sizeof *cost);
    sides = random_bytes((n + 1) * sizeof *sides);
    for (int i = 0; i <= n; i++)
        sides[i] = 2 + (sides[i] & 63);
}

uint64_t step(void) {
    kernel(cost, sides, size);
    return 0;
}
