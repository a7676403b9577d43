// Takes overlapping frames of sound to their spectra and back, and an image to its spectrum.

#include "driver.h"
#include <kiss_fftnd.h>
#include <kiss_fftr.h>

enum { FRAME = 1024, HOP = 256, FRAMES = 400, SAMPLES = FRAMES * HOP + FRAME, WIDTH = 320, HEIGHT = 240 };
static float samples[SAMPLES], restored[FRAME];
static kiss_fft_cpx spectra[FRAMES][FRAME / 2 + 1], image[WIDTH * HEIGHT], image_spectrum[WIDTH * HEIGHT];
static kiss_fftr_cfg forward, inverse;
static kiss_fftnd_cfg planar;

void prepare(void) {
    const int16_t *pcm = sound(SAMPLES, 1, 44100);
    for (int i = 0; i < SAMPLES; i++)
        samples[i] = pcm[i] / 32768.0f;
    const uint8_t *rgb = photo(WIDTH, HEIGHT);
    for (int i = 0; i < WIDTH * HEIGHT; i++)
        image[i].r = rgb[3 * i + 1];
    forward = kiss_fftr_alloc(FRAME, 0, NULL, NULL);
    inverse = kiss_fftr_alloc(FRAME, 1, NULL, NULL);
    planar = kiss_fftnd_alloc((int[]){HEIGHT, WIDTH}, 2, 0, NULL, NULL);
    REQUIRE(forward && inverse && planar);
}

void work(void) {
    for (int n = 0; n < FRAMES; n++) {
        kiss_fftr(forward, samples + n * HOP, spectra[n]);
        kiss_fftri(inverse, spectra[n], restored);
    }
    kiss_fftnd(planar, image, image_spectrum);
}

void digest(void) {
    absorb(spectra, sizeof spectra);
    absorb(restored, sizeof restored);
    absorb(image_spectrum, sizeof image_spectrum);
}
