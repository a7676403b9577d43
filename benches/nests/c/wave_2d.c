// Sound on a staggered grid: the velocities follow the pressure, and the pressure follows them.

#include "kernel.h"

KERNEL void kernel(int h, int w, double pressure[h][w], double vx[h][w], double vy[h][w], double dt,
                   int steps) {
    for (int t = 0; t < steps; t++) {
        for (int y = 0; y < h; y++)
            for (int x = 0; x < w - 1; x++)
                vx[y][x] += dt * (pressure[y][x] - pressure[y][x + 1]);
        for (int y = 0; y < h - 1; y++)
            for (int x = 0; x < w; x++)
                vy[y][x] += dt * (pressure[y][x] - pressure[y + 1][x]);
        for (int y = 1; y < h - 1; y++)
            for (int x = 1; x < w - 1; x++)
                pressure[y][x] += dt * (vx[y][x - 1] - vx[y][x] + vy[y - 1][x] - vy[y][x]);
    }
}

static void *pressure, *vx, *vy;
static int height, width, steps;

void prepare(int n) {
    height = n, width = n + n / 8, steps = n / 8 + 3;
    pressure = random_doubles(height * width, 1);
    vx = random_doubles(height * width, 1);
    vy = random_doubles(height * width, 1);
}

uint64_t step(void) {
    kernel(height, width, pressure, vx, vy, 0.4, steps);
    return 0;
}
