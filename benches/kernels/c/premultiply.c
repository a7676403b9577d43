// Multiplies the colours of RGBA pixels by their alpha.

#include "kernel.h"

struct pixel {
    uint8_t r, g, b, a;
};

KERNEL void kernel(struct pixel *out, const struct pixel *in, int n) {
    for (int i = 0; i < n; i++) {
        struct pixel p = in[i];
        out[i].r = (p.r * p.a + 255) >> 8;
        out[i].g = (p.g * p.a + 255) >> 8;
        out[i].b = (p.b * p.a + 255) >> 8;
        out[i].a = p.a;
    }
}

static struct pixel *out, *in;
static int count;

void prepare(int n) {
    in = random_bytes(n * sizeof *in);
    out = random_bytes(n * sizeof *out);
    count = n;
}

uint64_t step(void) {
    kernel(out, in, count);
    return 0;
}
