//! Seeded inputs with enough structure for a compressor, a codec or a parser to have real work.

use fastrand::Rng;

/// Made-up words, of which a few are common and most are rare.
struct Words {
    rng: Rng,
    vocabulary: Vec<String>,
}

impl Words {
    fn new() -> Self {
        let mut rng = Rng::with_seed(1);
        let mut word = |_| (0..rng.usize(2..10)).map(|_| rng.lowercase()).collect();
        let vocabulary = (0..4096).map(&mut word).collect();
        Self { rng, vocabulary }
    }

    fn word(&mut self) -> String {
        let among = 1 << self.rng.u32(3..=12);
        self.vocabulary[self.rng.usize(..among)].clone()
    }

    fn sentence(&mut self) -> String {
        let words: Vec<_> = (0..self.rng.u32(4..16)).map(|_| self.word()).collect();
        words.join(" ") + "."
    }

    /// Joins pieces until there are at least `bytes` bytes.
    fn fill(bytes: usize, mut piece: impl FnMut(&mut Self) -> String) -> String {
        let (mut words, mut text) = (Self::new(), String::new());
        while text.len() < bytes {
            text += &piece(&mut words);
        }
        text
    }
}

pub(super) fn prose(bytes: usize) -> String {
    Words::fill(bytes, |words| words.sentence() + "\n")
}

pub(super) fn json(bytes: usize) -> String {
    let records = Words::fill(bytes, |words| {
        let (key, text, id) = (words.word(), words.sentence(), words.rng.u32(..));
        format!(r#"{{"id":{id},"_{key}":[1.5,true,null],"note":{{"text":"{text}"}}}},"#)
    });
    format!("[{records}null]")
}

pub(super) fn markdown(bytes: usize) -> String {
    Words::fill(bytes, |words| {
        let [a, b, c] = [(); 3].map(|()| words.word());
        let [first, second] = [(); 2].map(|()| words.sentence());
        format!(
            "## {a}\n{first} *{b}* and [`{c}`]({a}.md).\n\n* {second}\n    * __{a}__\n\n\
             |{a}|{b}|\n|-|-:|\n|{first}|{c}|\n\n"
        )
    })
}

pub(super) fn typescript(bytes: usize) -> String {
    let mut id = 0;
    Words::fill(bytes, |words| {
        id += 1;
        let (field, text, limit) = (words.word(), words.sentence(), words.rng.u8(..));
        format!(
            "interface Item{id} {{ _{field}?: number; label: string }}
            export function pick{id}(items: Item{id}[], limit = {limit}): string[] {{
              const found: string[] = [];
              for (const {{ _{field}: value, label }} of items) {{
                if ((value ?? 0) > limit * 2) found.push(`${{label}}: {text}`);
                else if (label.length === 0) throw new Error('{text}');
              }}
              return found.map((entry, index) => index + entry.trim());
            }}\n"
        )
    })
}

/// RGBA: gradients, hard edges, and a little noise.
pub(super) fn image(width: u32, height: u32) -> Vec<u8> {
    let mut rng = Rng::with_seed(2);
    let pixels = (0..width * height).flat_map(|index| {
        let (x, y) = (index % width, index / width);
        let ring = (x * x + y * y) / 4096 % 2 * 128;
        let channels = [x / 3 + rng.u32(..4), y / 2 + ring, (x + y) / 4, 255 - x / 8];
        channels.map(|channel| channel as u8)
    });
    pixels.collect()
}

/// Two sawtooth tones and noise, in the range of 16-bit samples.
pub(super) fn sound(samples: u32) -> impl Iterator<Item = i16> {
    let mut rng = Rng::with_seed(3);
    let saw = |time: u32, period: u32| (time % period * 8000 / period) as i16 - 4000;
    (0..samples).map(move |time| saw(time, 218) + saw(time, 97) + rng.i16(-500..500))
}
