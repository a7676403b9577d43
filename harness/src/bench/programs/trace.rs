//! All that a workload did to a library, for an engine in another process to repeat.

/// The first word of an event. An address, a length and that many bytes follow, padded to a word.
const WRITE: u32 = 0;
/// The number of the export follows, then the count of its arguments, those, and the result.
const CALL: u32 = 1;

/// Events as words. The files in `peers/` read them.
#[derive(Default)]
pub(super) struct Trace {
    words: Vec<u32>,
    /// The exports that were called, by their numbers.
    pub exports: Vec<Export>,
    /// The [`checksum`] of the memory at the end.
    pub checksum: u32,
}

#[derive(PartialEq)]
pub(super) struct Export {
    pub name: String,
    pub arity: usize,
}

impl Trace {
    pub fn write(&mut self, address: u32, bytes: &[u8]) {
        self.words.extend([WRITE, address, bytes.len() as u32]);
        self.words.extend(words(bytes));
    }

    pub fn call(&mut self, name: &str, args: &[u32], result: u32) {
        let (name, arity) = (name.to_owned(), args.len());
        let export = Export { name, arity };
        let known = self.exports.iter().position(|own| *own == export);
        let number = known.unwrap_or_else(|| {
            self.exports.push(export);
            self.exports.len() - 1
        });
        self.words.extend([CALL, number as u32, arity as u32]);
        self.words.extend(args.iter().chain([&result]));
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        Vec::from_iter(self.words.iter().flat_map(|word| word.to_le_bytes()))
    }
}

pub(super) fn checksum(memory: &[u8]) -> u32 {
    words(memory).fold(0, |sum, word| sum.wrapping_mul(31).wrapping_add(word))
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    let word = |chunk: &[u8]| (chunk.iter().rev()).fold(0, |word, &b| word << 8 | u32::from(b));
    bytes.chunks(4).map(word)
}
