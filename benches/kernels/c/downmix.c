// Averages interleaved stereo into mono.

#include "kernel.h"

KERNEL void kernel(int16_t *mono, const int16_t *stereo, int frames) {
    while (frames-- > 0) {
        *mono++ = (stereo[0] + stereo[1]) >> 1;
        stereo += 2;
    }
}

static int16_t *mono, *stereo;
static int count;

void prepare(int n) {
    stereo = random_bytes(2 * n * sizeof *stereo);
    mono = random_bytes(n * sizeof *mono);
    count = n;
}

uint64_t step(void) {
    kernel(mono, stereo, count);
    return 0;
}
