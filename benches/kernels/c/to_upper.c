// Copies ASCII text in upper case.

#include "kernel.h"

KERNEL void kernel(char *out, const char *in, size_t n) {
    for (size_t i = 0; i < n; i++) {
        char c = in[i];
        if (c >= 'a' && c <= 'z')
            c -= 'a' - 'A';
        out[i] = c;
    }
}

static char *out, *in;
static int count;

void prepare(int n) {
    in = random_text(n);
    out = random_text(n);
    count = n;
}

uint64_t step(void) {
    kernel(out, in, count);
    return 0;
}
