// What the driver of a library in C or C++ defines, and what it may use.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Makes the inputs, once.
void prepare(void);
// Does one round, which is the same every time, and keeps its outputs. Only this is timed.
void work(void);
// Passes the last round's outputs to `absorb`.
void digest(void);

void absorb(const void *data, size_t size);

// A library that fails must not pass for a fast one.
#define REQUIRE(condition) ((condition) ? (void)0 : __builtin_trap())

// The inputs use no libm, so that every build gets the same bits.
void seed_inputs(uint32_t seed);
uint32_t random_below(uint32_t limit);
// From -1 to 1.
float random_signed(void);
const char *random_word(void);
// RGB, with smooth areas, texture, edges and grain.
uint8_t *photo(int width, int height);
// Interleaved channels, each with a voice of its own and some of the others'.
int16_t *sound(int frames, int channels, int rate);

#ifdef __cplusplus
}
#endif
