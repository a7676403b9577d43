// Turns an image into a mask. A byte store may alias the structs, so each round reloads them.

#include "kernel.h"

struct image {
    uint8_t *data;
    int size;
};

KERNEL void kernel(struct image *mask, const struct image *image, uint8_t level) {
    for (int i = 0; i < image->size; i++)
        mask->data[i] = image->data[i] > level ? 255 : 0;
}

static struct image mask, image;

void prepare(int n) {
    image = (struct image){random_bytes(n), n};
    mask = (struct image){random_bytes(n), n};
}

uint64_t step(void) {
    kernel(&mask, &image, 100);
    return 0;
}
