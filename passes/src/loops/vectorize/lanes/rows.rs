//! Chooses loads and stores for the streams that have a pitch, and so a *row* in each iteration.
//!
//! ```text
//! row 0:  a0 b0 c0 d0                a0 a1 a2 a3
//! row 1:  a1 b1 c1 d1       <=>      b0 b1 b2 b3
//! ...                                ...
//! ```
//!
//! Each row is loaded or stored in a piece, and the pieces are transposed. Columns share their shuffles.

use super::permute::Pick;
use super::{Lanes, Lowering};
use crate::analysis::expr::{Expr, Node};
use crate::loops::analysis::Cell;
use crate::loops::cost::vector::zip;
use crate::loops::kernel::vector::{Op, Place, Store, Vector};
use cranelift_codegen::ir::types::I8X16;

impl Lowering<'_> {
    /// Where `cell` is in its first row, if its stream has a pitch.
    pub(super) fn row_of(&self, cell: Cell) -> Option<Place> {
        let (stream, offset) = self
            .streams
            .place_of(cell)
            .filter(|_| self.iteration.copies == 1)?;
        self.streams.0[stream]
            .pitch
            .map(|_| Place::new(stream, offset))
    }

    fn row_of_load(&self, e: Expr) -> Option<Place> {
        let (Node::Load(space, address), ty) = (self.g.node(e), self.g.ty(e)) else {
            return None;
        };
        self.row_of(Cell { space, address, ty })
    }

    /// Whether enough loads share the rows of `e` to pay for them, though the first alone does not.
    pub(super) fn has_shared_rows(&self, e: Expr) -> bool {
        let bytes = |place: Place| self.streams.0[place.stream].loaded_bytes();
        (self.row_of_load(e).map(bytes)).is_some_and(|bytes| {
            bytes
                >= 8.min(4 * self.g.ty(e).bytes())
                    .max(2 * self.g.ty(e).bytes())
        })
    }

    /// The load `e` from whole rows, if they have more than `e` in them. [`load`](Self::load) explains `padding`.
    pub(super) fn by_rows(&mut self, e: Expr, width: u32, padding: Pick) -> Option<Lanes> {
        let (place, ty) = (self.row_of_load(e)?, self.g.ty(e));
        let (stream, size) = (&self.streams.0[place.stream], i64::from(ty.bytes()));
        let window = (1 << (stream.hi - stream.lo).ilog2()).min(16);
        let origin = (place.offset - (place.offset - stream.lo) % window).min(stream.hi - window);
        let within = place.offset - origin;
        (window > size && within % size == 0).then_some(())?;

        let (size, lane_size) = (size as usize, width as usize / 8);
        let together = (16 / size).min(self.shape.period as usize);
        let mut columns = Vec::new();
        for first in (0..self.shape.period).step_by(together) {
            let rows = (first..first + together as u32).map(|lane| {
                let row = self.shape.turn(lane);
                self.load_part(
                    Place {
                        row,
                        ..place.plus(-within)
                    },
                    window,
                    I8X16,
                )
            });
            let rows = rows.collect::<Option<_>>()?;
            columns.push(self.column(rows, size, within as usize / size)?);
        }
        let skip = if padding == Pick::Any {
            lane_size - size
        } else {
            0
        };
        let lanes = 0..self.shape.lanes as usize;
        let vector = |first: usize| {
            let mut picks = [padding; 16];
            for (bytes, lane) in picks.chunks_mut(lane_size).zip(first..) {
                let lane = lane % self.shape.period as usize;
                let (source, start) = columns[lane / together];
                for (pick, byte) in bytes[skip..].iter_mut().zip(0..size) {
                    *pick = Pick::Byte(source, (start + lane % together * size + byte) as u8);
                }
            }
            self.permute(picks)
        };
        lanes.step_by(16 / lane_size).map(vector).collect()
    }

    /// The stores to all streams that have a pitch.
    pub(super) fn row_stores(&mut self) -> Option<Vec<Store>> {
        let placed = (self.iteration.stores.iter())
            .filter_map(|&(cell, value)| Some((self.row_of(cell)?, cell.ty, value)));
        let mut placed = Vec::from_iter(placed);
        placed.sort_unstable_by_key(|own| (own.0.stream, own.0.offset));
        let runs = placed.chunk_by(|a, b| a.1 == b.1 && b.0 == a.0.plus(a.1.bytes().into()));
        let mut stores = Vec::new();
        for piece in runs.flat_map(|run| run.chunks(16 / run[0].1.bytes() as usize)) {
            let (place, ty) = (piece[0].0, piece[0].1);
            let columns = piece.iter().map(|own| self.low(own.2, ty.bits()));
            let columns: Vec<_> = columns.collect::<Option<_>>()?;
            let (size, count) = (ty.bytes() as usize, 16 / ty.bytes() as usize);
            for lane in 0..self.shape.period as usize {
                let padded = 0..piece.len().next_power_of_two();
                let sources = padded.map(|at| columns[at.min(piece.len() - 1)][lane / count]);
                let (vector, start) = self.column(sources.collect(), size, lane % count)?;
                let row = self.shape.turn(lane as u32);
                let bytes = start..start + piece.len() * size;
                stores.extend(self.store_bytes(vector, bytes, Place { row, ..place })?);
            }
        }
        Some(stores)
    }

    /// The elements at `index` of all `rows`, which are `size` bytes each and fit one vector: a vector
    /// that has them side by side, and the byte at which they start.
    fn column(&mut self, rows: Lanes, size: usize, index: usize) -> Option<(Vector, usize)> {
        if let [only] = rows[..] {
            return Some((only, index * size));
        }
        let half = 8 / size;
        let merged = self.in_pairs(Op::Shuffle(zip(size, index / half * 8)), I8X16, &rows)?;
        self.column(merged, 2 * size, index % half)
    }
}
