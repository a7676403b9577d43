// Seeded inputs that look to a codec like real ones.

#include "driver.h"
#include <stdlib.h>

static uint32_t state;

void seed_inputs(uint32_t seed) { state = seed; }

uint32_t random_below(uint32_t limit) {
    state = state * 1664525 + 1013904223;
    return (uint64_t)state * limit >> 32;
}

float random_signed(void) { return random_below(1 << 24) / 8388608.0f - 1; }

const char *random_word(void) {
    static const char *const words[] = {
        "the", "of", "and", "a", "to", "in", "with", "for", "new", "small", "order", "steel", "garden", "cotton", "window",
        "delivery", "kitchen", "portable", "warranty", "adjustable", "waterproof", "lightweight", "rechargeable", "café",
    };
    // Short words are the common ones.
    return words[random_below(1 + random_below(sizeof words / sizeof *words))];
}

enum { LATTICE = 64 };
static int8_t lattice[LATTICE][LATTICE];

// From -128 to 127, and smooth over 2^scale pixels.
static int cloud(int x, int y, int scale) {
    int size = 1 << scale, right = x % size, down = y % size, column = x >> scale, row = y >> scale;
    const int8_t *above = lattice[row % LATTICE], *below = lattice[(row + 1) % LATTICE];
    int left_column = column % LATTICE, right_column = (column + 1) % LATTICE;
    int top = above[left_column] * (size - right) + above[right_column] * right;
    int bottom = below[left_column] * (size - right) + below[right_column] * right;
    return (top * (size - down) + bottom * down) >> 2 * scale;
}

static uint8_t clamp(int value) { return value < 0 ? 0 : value > 255 ? 255 : value; }

uint8_t *photo(int width, int height) {
    for (int row = 0; row < LATTICE; row++)
        for (int column = 0; column < LATTICE; column++)
            lattice[row][column] = (int)random_below(256) - 128;
    uint8_t *pixels = malloc(3 * width * height), *pixel = pixels;
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < width; x++) {
            int light = 120 + cloud(x, y, 7) / 2 + (int)random_below(5);
            int warmth = cloud(x + 900, y, 6) / 4;
            // Textured things stand before a smooth background.
            if (cloud(x, y + 700, 6) > 0) {
                light += cloud(x, y, 3) / 4 + cloud(x, y, 1) / 8 - 30;
                warmth += 20;
            }
            *pixel++ = clamp(light + warmth);
            *pixel++ = clamp(light + warmth / 4);
            *pixel++ = clamp(light - warmth);
        }
    }
    return pixels;
}

// Pulses or breath, through three resonances that change with each syllable.
static void speak(float *samples, int frames, int rate) {
    float tuning[3], last[3] = {0}, earlier[3] = {0}, damping = 1 - 300.0f / rate;
    int syllable = rate / 8, period = 1, is_voiced = 0;
    for (int frame = 0; frame < frames; frame++) {
        if (frame % syllable == 0) {
            period = rate / (100 + random_below(120));
            is_voiced = frame == 0 || random_below(5) > 0;
            for (int i = 0; i < 3; i++) {
                float angle = 6.2832f * (300 + 750 * i + random_below(500)) / rate, square = angle * angle;
                tuning[i] = damping * (2 - square + square * square / 12);
            }
        }
        float source = is_voiced ? frame % period == 0 : random_signed() / 16;
        float phase = (float)(frame % syllable) / syllable, sum = 0;
        for (int i = 0; i < 3; i++) {
            float now = source * 8000 / rate + tuning[i] * last[i] - damping * damping * earlier[i];
            earlier[i] = last[i];
            sum += last[i] = now;
        }
        samples[frame] = sum * (0.2f + 3 * phase * (1 - phase));
    }
}

int16_t *sound(int frames, int channels, int rate) {
    float *voices = malloc(frames * channels * sizeof *voices);
    for (int channel = 0; channel < channels; channel++)
        speak(voices + channel * frames, frames, rate);
    int16_t *samples = malloc(frames * channels * sizeof *samples);
    for (int frame = 0; frame < frames; frame++) {
        for (int channel = 0; channel < channels; channel++) {
            float own = voices[channel * frames + frame], other = voices[(channel + 1) % channels * frames + frame];
            samples[frame * channels + channel] = (int)(2400 * own + 1000 * other + 30 * random_signed());
        }
    }
    free(voices);
    return samples;
}
