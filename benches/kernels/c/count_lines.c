// Counts the newlines of a text.

#include "kernel.h"

KERNEL size_t kernel(const char *p, const char *end) {
    size_t lines = 0;
    for (; p < end; p++)
        if (*p == '\n')
            lines++;
    return lines;
}

static char *text;
static int count;

void prepare(int n) {
    text = random_text(n);
    count = n;
}

uint64_t step(void) {
    return kernel(text, text + count);
}
