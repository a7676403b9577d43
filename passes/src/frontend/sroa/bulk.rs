//! Rewrites `memcpy`, `memmove` and `memset` of slots that are being split.
//!
//! All is read before anything is written, which is right for ranges that overlap too. Bytes that
//! are in memory on both sides are left to a shorter call.

use super::bits::{self, Bits, Part, Parts, Shape, integer_for};
use super::promote::{Site, Span};
use super::survey::Bytes;
use crate::ir::insts::constant;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{InstBuilder, InstructionData, MemFlagsData, Value};

/// The flags of the accesses that replace a call. A fault inside `memcpy` is no trap, and its
/// addresses need not be aligned.
pub(super) const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

/// Offsets here count from the start of the copy.
impl Site<'_, '_> {
    pub fn copy(&mut self, to: Value, from: Value, len: u32) {
        let ends = [to, from].map(|address| self.promoter.span(address, 0, len));
        let is_split = |span: &Span| len == 0 || !span.split.kept.contains(span.bytes);
        let [target, source] = ends.map(|span| span.filter(is_split));
        if target.is_none() && source.is_none() {
            return;
        }
        let (sources, targets) = (in_memory(source, len), in_memory(target, len));
        let touches_memory = !sources.is_empty() || !targets.is_empty();
        if touches_memory {
            fence(&mut self.pos());
        }

        let mut parts = Parts::new();
        if let Some(source) = source {
            parts.extend(source.read(self.variables));
        }
        let held = Parts::from_slice(if targets.is_empty() { &[] } else { &parts });
        if let Some(target) = target.filter(|_| !sources.is_empty()) {
            for &range in &sources {
                self.load_pieces(from, range, target, &mut parts);
            }
            parts.sort_unstable_by_key(|part| part.bytes);
        }

        let mut rest = intersection(&sources, &targets);
        if let [Some(target), Some(source)] = ends
            && target.bytes.start > source.bytes.start
        {
            rest.reverse();
        }
        for range in rest {
            self.shorter_call(range, 2);
        }

        for &range in &targets {
            self.store_parts(to, range, &held);
        }
        if let Some(target) = target {
            self.write(target, &parts);
        }
        if touches_memory {
            fence(&mut self.pos());
        }
        self.remove(to);
    }

    pub fn fill(&mut self, to: Value, byte: Value, len: u32) {
        let span = self.promoter.span(to, 0, len);
        let Some(span) = span.filter(|span| len == 0 || !span.split.kept.contains(span.bytes))
        else {
            return;
        };
        const ONES: u64 = u64::MAX / 0xff;
        let byte = self.promoter.leftovers.resolve(byte);
        let mut pos = self.pos();
        let mut bits = Bits(&mut pos);
        let word = match constant::signed(bits.0.func, byte) {
            Some(byte) => bits.integer(I64, u64::from(byte as u8) * ONES),
            None => {
                let byte = bits.resize(byte, I8);
                let (byte, ones) = (bits.resize(byte, I64), bits.integer(I64, ONES));
                pos.ins().imul(byte, ones)
            }
        };
        let pieces = &span.split.pieces[span.split.touching(span.bytes)];
        let ranges = pieces
            .iter()
            .filter_map(|piece| piece.bytes.overlap(span.bytes));
        let words = ranges.flat_map(|range| words(range.moved(span.bytes.start, 0)));
        let parts: Parts = words
            .map(|bytes| Part::new(bytes, word, Shape::little(I64)))
            .collect();
        self.write(span, &parts);
        for range in in_memory(Some(span), len) {
            self.shorter_call(range, 1);
        }
        self.remove(to);
    }

    /// Loads what the pieces of `target` get from `range`, each in its own type if it can.
    fn load_pieces(&mut self, from: Value, range: Bytes, target: Span, parts: &mut Parts) {
        let (start, there) = (target.bytes.start, range.moved(0, target.bytes.start));
        for piece in &target.split.pieces[target.split.touching(there)] {
            let wanted = piece.bytes.overlap(there).expect("the piece is touched");
            let own = (wanted.len() == piece.shape.ty.bytes()).then_some(piece.shape);
            let wanted = wanted.moved(start, 0);
            let word = word_around(wanted).filter(|&word| range.contains(word));
            for (bytes, shape) in self.accesses(word.unwrap_or(wanted), own) {
                let value = self
                    .pos()
                    .ins()
                    .load(shape.ty, FLAGS, from, bytes.start as i32);
                let load = self.func.dfg.value_def(value).unwrap_inst();
                self.promoter.leftovers.excuse(load);
                parts.extend(Part::new(bytes, value, shape).within(wanted));
            }
        }
    }

    /// Stores what `held` has of `range`, each part in its own type if it can.
    fn store_parts(&mut self, to: Value, mut range: Bytes, held: &[Part]) {
        while let Some(part) = bits::within(held, range).next() {
            let word = Bytes::at(part.bytes.start, 8.min(range.end - part.bytes.start));
            let neighbours = || bits::within(held, word).map(|part| part.bytes);
            let (bytes, own) = if neighbours().any(|bytes| word_around(bytes) == Some(word))
                && neighbours().map(Bytes::len).sum::<u32>() == word.len()
            {
                (word, None)
            } else {
                (part.bytes, part.is_whole().then_some(part.shape))
            };
            for (bytes, shape) in self.accesses(bytes, own) {
                let mut pos = self.pos();
                let value = Bits(&mut pos).assemble(held, bytes, shape);
                pos.ins().store(FLAGS, value, to, bytes.start as i32);
            }
            range.start = bytes.end;
        }
    }

    /// One access of shape `own`, or else integers. A back end may know only its own byte order.
    fn accesses(
        &self,
        range: Bytes,
        own: Option<Shape>,
    ) -> impl Iterator<Item = (Bytes, Shape)> + use<> {
        let order = self.promoter.survey.native;
        let own = own.filter(|shape| shape.order == order);
        let integers = words(range)
            .take_while(move |_| own.is_none())
            .map(move |bytes| {
                let ty = integer_for(bytes.len());
                (bytes, Shape { ty, order })
            });
        own.map(|shape| (range, shape)).into_iter().chain(integers)
    }

    /// Repeats the call for `range` alone. Its first `addresses` arguments are addresses.
    fn shorter_call(&mut self, range: Bytes, addresses: usize) {
        let dfg = &self.func.dfg;
        let mut args: [Value; 3] = dfg.inst_args(self.inst).try_into().expect("it has three");
        let InstructionData::Call {
            func_ref: callee, ..
        } = dfg.insts[self.inst]
        else {
            unreachable!("a library routine is called directly");
        };
        let ty = dfg.value_type(args[2]);
        if range.start > 0 {
            let start = self.pos().ins().iconst(ty, i64::from(range.start));
            for address in &mut args[..addresses] {
                *address = self.pos().ins().iadd(*address, start);
            }
        }
        args[2] = self.pos().ins().iconst(ty, i64::from(range.len()));
        self.pos().ins().call(callee, &args);
    }
}

/// Cranelift orders a call against accesses of every alias region, but a load or store only against
/// those of its own. A sequence point does as the call did, and emits no code.
pub(super) fn fence(pos: &mut FuncCursor) {
    if pos.func.dfg.alias_regions.len() > 0 {
        pos.ins().sequence_point();
    }
}

/// The aligned word that holds `bytes`, if they are of a size that would take several accesses.
fn word_around(bytes: Bytes) -> Option<Bytes> {
    let word = Bytes::at(bytes.start - bytes.start % 8, 8);
    (!bytes.len().is_power_of_two() && word.contains(bytes)).then_some(word)
}

/// Cuts `range` into sizes of 8, 4, 2 and 1.
pub(super) fn words(range: Bytes) -> impl Iterator<Item = Bytes> {
    let word = move |start: u32| {
        let size = (range.end - start).checked_ilog2()?.min(3);
        Some(Bytes::at(start, 1 << size))
    };
    std::iter::successors(word(range.start), move |last| word(last.end))
}

/// The bytes on one side of a copy that are in memory: all, if that side is not being split.
fn in_memory(span: Option<Span>, len: u32) -> Vec<Bytes> {
    match span {
        Some(span) => {
            let kept = span.split.kept.within(span.bytes);
            kept.map(|range| range.moved(span.bytes.start, 0)).collect()
        }
        None => vec![Bytes::at(0, len)],
    }
}

fn intersection(mut a: &[Bytes], mut b: &[Bytes]) -> Vec<Bytes> {
    let mut both = Vec::new();
    while let ([x, rest_of_a @ ..], [y, rest_of_b @ ..]) = (a, b) {
        both.extend(x.overlap(*y));
        if x.end <= y.end {
            a = rest_of_a;
        } else {
            b = rest_of_b;
        }
    }
    both
}
