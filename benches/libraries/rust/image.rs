//! Prepares a photo for the web: shrinks it, sharpens it, raises its contrast, and encodes a JPEG.

mod driver;

use driver::Random;
use image::codecs::jpeg::JpegEncoder;
use image::imageops::FilterType;
use image::{DynamicImage, Rgb, RgbImage};

/// Smooth areas, with textured discs on them, and grain.
fn photo(random: &mut Random) -> RgbImage {
    RgbImage::from_fn(640, 480, |x, y| {
        let (across, down) = ((x % 150) as f32 - 75.0, (y % 130) as f32 - 65.0);
        let is_disc = across * across + down * down < 2500.0;
        let (base, grain) = if is_disc { (60.0, 40.0) } else { (110.0, 3.0) };
        let light = base + y as f32 / 6.0 + grain * random.signed();
        let warmth = x as f32 / 10.0 - 32.0;
        Rgb([light + warmth, light, light - warmth].map(|value| value as u8))
    })
}

fn prepare(mut random: Random) -> impl Fn() -> Vec<u8> {
    let original = DynamicImage::from(photo(&mut random));
    move || {
        let small = original.resize(320, 320, FilterType::Lanczos3);
        let finished = small.unsharpen(1.0, 2).adjust_contrast(10.0);
        let mut file = Vec::new();
        let encoder = JpegEncoder::new_with_quality(&mut file, 85);
        finished.write_with_encoder(encoder).unwrap();
        file
    }
}
