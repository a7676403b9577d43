//! Emits the store of a fast copy for one that the original makes only on some paths.
//!
//! The fast copy computes what the cell holds afterwards, whichever path is taken. Where that
//! differs from what it held, the original has stored, so writing the changes invents nothing.
//!
//! ```text
//! if the bytes lie in the page that was last written:   store them all      private heaps only
//! else if no lane changes:                              store nothing
//! else if they lie in one page, or all lanes change:    store them all      private, or not
//! else for each lane that changes:                      store it
//! ```
//!
//! The first case takes all but the first change in each page, so a mask that follows no pattern
//! costs few mispredictions.

use super::version::Versions;
use crate::analysis::expr::{Emitter, Space};
use crate::ir::insts::cast;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64, I64X2};
use cranelift_codegen::ir::{BlockArg, InstBuilder, Type, Value};

/// The size of a page in bytes. No host has smaller ones.
const PAGE: i64 = 4096;

/// Where a store goes: `offset` bytes after `index` in its space, which is at `address`.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub space: Space,
    pub index: Value,
    pub address: Value,
    pub offset: i32,
}

/// A scalar, or the lanes of a vector, before and after some iterations.
#[derive(Clone, Copy)]
pub(super) struct Change {
    /// The type of the values, as integers. No lane is partly stored and partly not.
    pub ty: Type,
    /// The bytes from one lane to the next.
    pub stride: i64,
    pub old: Value,
    pub new: Value,
}

impl Change {
    /// The change of a scalar, or of a vector whose lanes are adjacent in memory.
    pub fn contiguous(ty: Type, old: Value, new: Value) -> Self {
        Self {
            ty: ty.as_int(),
            stride: ty.lane_type().bytes().into(),
            old,
            new,
        }
    }
}

impl Versions<'_> {
    /// A value for the `page` of [`store_changes`](Self::store_changes) in which no store lies.
    pub fn no_page(&self, pos: &mut FuncCursor) -> Value {
        pos.ins().iconst(I64, 0)
    }

    /// Stores what has changed. `page` is the address of a page that the original has written, and
    /// is kept up to date; only a private heap may be given one.
    pub fn store_changes(
        &self,
        emitter: &mut Emitter,
        pos: &mut FuncCursor,
        (site, change): (Site, Change),
        page: Option<&mut Value>,
    ) {
        let Change { ty, stride, .. } = change;
        let [whole, done] = [(); 2].map(|()| {
            let block = pos.func.dfg.make_block();
            if page.is_some() {
                pos.func.dfg.append_block_param(block, I64);
            }
            block
        });
        // Cranelift computes a value at its first use on each path. As an argument it is computed once.
        let new = cast(pos, change.new, ty);
        let stored = pos.func.dfg.append_block_param(whole, ty);
        let with = |page: &[BlockArg], value: Value| [page, &[value.into()]].concat();
        let known = Vec::from_iter(page.as_deref().map(|&page| BlockArg::from(page)));
        let at = pos.ins().iadd_imm_s(site.address, i64::from(site.offset));
        let lies_in = |pos: &mut FuncCursor, page| {
            let (distance, room) = (pos.ins().isub(at, page), PAGE - i64::from(ty.bytes()));
            (pos.ins()).icmp_imm_u(IntCC::UnsignedLessThanOrEqual, distance, room)
        };
        if let Some(&page) = page.as_deref() {
            let is_written = lies_in(pos, page);
            self.leave_if(pos, is_written, (whole, &with(&known, new)));
        }

        // A parameter whose arguments are all the same value would be removed before that.
        let (old, new) = (cast(pos, change.old, ty), pos.ins().bor(new, new));
        let changed = pos.ins().icmp(IntCC::NotEqual, old, new);
        let any = match ty.is_vector() {
            true => pos.ins().vany_true(changed),
            false => changed,
        };
        let some = pos.func.dfg.make_block();
        pos.ins().brif(any, some, &[], done, &known);
        self.start(pos, some);

        let own_page = pos.ins().band_imm_s(at, -PAGE);
        let written = Vec::from_iter(page.as_ref().map(|_| BlockArg::from(own_page)));
        let is_contiguous = stride == i64::from(ty.lane_type().bytes());
        if ty.is_vector() {
            let lanes = pos.ins().vhigh_bits(I32, changed);
            if is_contiguous {
                let is_harmless = match self.spaces.is_private(site.space) {
                    true => lies_in(pos, own_page),
                    false => {
                        (pos.ins()).icmp_imm_u(IntCC::Equal, lanes, (1 << ty.lane_count()) - 1)
                    }
                };
                self.leave_if(pos, is_harmless, (whole, &with(&written, new)));
            }
            self.store_lanes(emitter, pos, (site, Change { new, ..change }), lanes);
            pos.ins().jump(done, &known);
        } else {
            pos.ins().jump(whole, &with(&written, new));
        }

        if is_contiguous {
            self.start(pos, whole);
            (pos.ins()).store(self.flags(site.space), stored, site.address, site.offset);
            let page = pos.func.dfg.block_params(whole)[..known.len()].iter();
            let page = Vec::from_iter(page.map(|&page| BlockArg::from(page)));
            pos.ins().jump(done, &page);
        }
        self.start(pos, done);
        if let Some(page) = page {
            *page = pos.func.dfg.block_params(done)[0];
        }
    }

    /// A loop over the bits of `lanes`, of which one at least is set. Unlike a branch for each lane,
    /// it is short, and is mispredicted once at most.
    fn store_lanes(
        &self,
        emitter: &mut Emitter,
        pos: &mut FuncCursor,
        (site, change): (Site, Change),
        lanes: Value,
    ) {
        let (lane_ty, halves) = (change.ty.lane_type(), cast(pos, change.new, I64X2));
        let [low, high] = [0, 1].map(|half| pos.ins().extractlane(halves, half));
        let first = pos.ins().iadd_imm_s(site.index, i64::from(site.offset));
        let each = pos.func.dfg.make_block();
        let left = pos.func.dfg.append_block_param(each, I32);
        pos.ins().jump(each, &[lanes.into()]);
        self.start(pos, each);

        let mut lane = pos.ins().ctz(left);
        let bit = pos.ins().imul_imm_s(lane, i64::from(lane_ty.bits()));
        let is_high = pos.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, bit, 63);
        let half = pos.ins().select(is_high, high, low);
        let mut value = pos.ins().ushr(half, bit);
        if lane_ty != I64 {
            value = pos.ins().ireduce(lane_ty, value);
        }
        if pos.func.dfg.value_type(first) == I64 {
            lane = pos.ins().uextend(I64, lane);
        }
        let distance = pos.ins().imul_imm_s(lane, change.stride);
        let index = pos.ins().iadd(first, distance);
        let address =
            self.tested_address(emitter, pos, (site.space, index, lane_ty.bytes().into()));
        pos.ins().store(self.flags(site.space), value, address, 0);

        let below = pos.ins().iadd_imm_s(left, -1);
        let rest = pos.ins().band(left, below);
        self.leave_if(pos, rest, (each, &[rest.into()]));
    }
}
