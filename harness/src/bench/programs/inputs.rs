//! Seeded inputs with enough structure for a compressor, a codec or a parser to have real work.

use fastrand::Rng;

/// Which of a program's two sets of inputs it gets.
#[derive(Clone, Copy)]
pub(in crate::bench) enum Inputs {
    Measured,
    /// Other data and other scripts, for a profile.
    Training,
}

/// Made-up words, of which a few are common and most are rare.
struct Words {
    rng: Rng,
    vocabulary: Vec<String>,
}

impl Words {
    fn new(inputs: Inputs) -> Self {
        let mut rng = inputs.rng(1);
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
    fn fill(inputs: Inputs, bytes: usize, mut piece: impl FnMut(&mut Self) -> String) -> String {
        let (mut words, mut text) = (Self::new(inputs), String::new());
        while text.len() < bytes {
            text += &piece(&mut words);
        }
        text
    }
}

impl Inputs {
    pub(super) fn either<T>(self, measured: T, training: T) -> T {
        match self {
            Self::Measured => measured,
            Self::Training => training,
        }
    }

    fn rng(self, seed: u64) -> Rng {
        Rng::with_seed(seed + self.either(0, 100))
    }

    pub(super) fn prose(self, bytes: usize) -> String {
        Words::fill(self, bytes, |words| words.sentence() + "\n")
    }

    pub(super) fn json(self, bytes: usize) -> String {
        let records = Words::fill(self, bytes, |words| {
            let (key, text, id) = (words.word(), words.sentence(), words.rng.u32(..));
            format!(r#"{{"id":{id},"_{key}":[1.5,true,null],"note":{{"text":"{text}"}}}},"#)
        });
        format!("[{records}null]")
    }

    pub(super) fn markdown(self, bytes: usize) -> String {
        Words::fill(self, bytes, |words| {
            let [a, b, c] = [(); 3].map(|()| words.word());
            let [first, second] = [(); 2].map(|()| words.sentence());
            format!(
                "## {a}\n{first} *{b}* and [`{c}`]({a}.md).\n\n* {second}\n    * __{a}__\n\n\
             |{a}|{b}|\n|-|-:|\n|{first}|{c}|\n\n"
            )
        })
    }

    pub(super) fn typescript(self, bytes: usize) -> String {
        let mut id = 0;
        Words::fill(self, bytes, |words| {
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
    pub(super) fn image(self, width: u32, height: u32) -> Vec<u8> {
        let mut rng = self.rng(2);
        let pixels = (0..width * height).flat_map(|index| {
            let (x, y) = (index % width, index / width);
            let ring = (x * x + y * y) / self.either(4096, 1500) % 2 * 128;
            let channels = [x / 3 + rng.u32(..4), y / 2 + ring, (x + y) / 4, 255 - x / 8];
            channels.map(|channel| channel as u8)
        });
        pixels.collect()
    }

    /// Two sawtooth tones and noise, in the range of 16-bit samples.
    pub(super) fn sound(self, samples: u32) -> impl Iterator<Item = i16> {
        let mut rng = self.rng(3);
        let saw = |time: u32, period: u32| (time % period * 8000 / period) as i16 - 4000;
        (0..samples).map(move |time| saw(time, 218) + saw(time, 97) + rng.i16(-500..500))
    }
}
