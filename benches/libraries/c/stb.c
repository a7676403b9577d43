// Makes a thumbnail: decodes a JPEG, shrinks it, and encodes the result.

#include "driver.h"
#include <stb_image.h>
#include <stb_image_resize.h>
#include <stb_image_write.h>
#include <string.h>

enum { WIDTH = 640, HEIGHT = 480, SMALL_WIDTH = 256, SMALL_HEIGHT = 192 };

static struct file {
    int size;
    uint8_t bytes[1 << 19];
} original, thumbnail;

static void append(void *context, void *bytes, int size) {
    struct file *file = context;
    REQUIRE(file->size + size <= (int)sizeof file->bytes);
    memcpy(file->bytes + file->size, bytes, size);
    file->size += size;
}

void prepare(void) { REQUIRE(stbi_write_jpg_to_func(append, &original, WIDTH, HEIGHT, 3, photo(WIDTH, HEIGHT), 90)); }

void work(void) {
    static uint8_t small[3 * SMALL_WIDTH * SMALL_HEIGHT];
    int width, height, channels;
    uint8_t *pixels = stbi_load_from_memory(original.bytes, original.size, &width, &height, &channels, 3);
    REQUIRE(pixels);
    REQUIRE(stbir_resize_uint8(pixels, width, height, 0, small, SMALL_WIDTH, SMALL_HEIGHT, 0, 3));
    stbi_image_free(pixels);
    thumbnail.size = 0;
    REQUIRE(stbi_write_jpg_to_func(append, &thumbnail, SMALL_WIDTH, SMALL_HEIGHT, 3, small, 85));
}

void digest(void) { absorb(thumbnail.bytes, thumbnail.size); }
