// Copies many words of two to nine letters in lower case, a call for each.

#include "kernel.h"

KERNEL void kernel(char *out, const char *in, int n) {
    for (int i = 0; i < n; i++)
        out[i] = in[i] >= 'A' && in[i] <= 'Z' ? in[i] + 32 : in[i];
}

static char *out, *in;
static int count;

void prepare(int n) {
    in = random_text(n);
    out = random_text(n);
    count = n;
}

uint64_t step(void) {
    for (int i = 0; i + 9 <= count; i += 9)
        kernel(out + i, in + i, i % 8 + 2);
    return 0;
}
