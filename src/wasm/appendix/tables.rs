//! A function's code and the tables that point into it, as Cranelift's cache stores them.
//!
//! Cranelift keeps these fields private, but serializes them all, in this order.

use crate::wasm::release::{MachExceptionHandler, MachReloc};
use cranelift_codegen::binemit::CodeOffset;
use cranelift_codegen::ir::function::VersionMarker;
use cranelift_codegen::ir::{RelSourceLoc, UserStackMap};
use cranelift_codegen::{MachCallSite, MachTrap};

/// The start of a range of code, its end, and its location.
type SourceRange = (CodeOffset, CodeOffset, RelSourceLoc);
/// A return address, the size of the frame, and the references in that.
type StackMap = (CodeOffset, u32, UserStackMap);
/// A table that only a debugger needs, as its length.
type Absent = usize;

pub(super) struct Tables<'a> {
    version: VersionMarker,
    pub code: Vec<u8>,
    pub relocs: Vec<MachReloc>,
    traps: Vec<MachTrap>,
    call_sites: Vec<MachCallSite>,
    handlers: Vec<MachExceptionHandler>,
    srclocs: Vec<SourceRange>,
    stack_maps: Vec<StackMap>,
    /// The fields that say nothing of calls.
    rest: &'a [u8],
}

impl<'a> Tables<'a> {
    pub fn read(blob: &'a [u8]) -> Option<Self> {
        let (fields, rest) = postcard::take_from_bytes(blob).ok()?;
        let (
            version,
            code,
            relocs,
            traps,
            call_sites,
            patchable,
            handlers,
            srclocs,
            tags,
            pool,
            stack_maps,
        ) = fields;
        let code: &[u8] = code;
        let for_debuggers: [Absent; 3] = [patchable, tags, pool];
        (for_debuggers == [0; 3]).then(|| Self {
            version,
            code: code.to_vec(),
            relocs,
            traps,
            call_sites,
            handlers,
            srclocs,
            stack_maps,
            rest,
        })
    }

    pub fn write(self) -> Option<Vec<u8>> {
        let absent: Absent = 0;
        let fields = (
            self.version,
            self.code,
            self.relocs,
            self.traps,
            self.call_sites,
            absent,
            self.handlers,
            self.srclocs,
            absent,
            absent,
            self.stack_maps,
        );
        let mut blob = postcard::to_allocvec(&fields).ok()?;
        blob.extend_from_slice(self.rest);
        Some(blob)
    }

    pub fn end(&self) -> CodeOffset {
        self.code.len() as CodeOffset
    }

    /// Appends code, and returns where it starts.
    pub fn push(&mut self, code: &[u8]) -> CodeOffset {
        let start = self.end();
        self.code.extend_from_slice(code);
        start
    }

    pub fn patch(&mut self, start: CodeOffset, code: &[u8]) {
        self.code[start as usize..][..code.len()].copy_from_slice(code);
    }

    pub fn align(&mut self, alignment: usize) {
        (self.code).resize(self.code.len().next_multiple_of(alignment), 0);
    }

    /// Appends a function that makes no call, and returns where it starts.
    pub fn append(&mut self, leaf: &Tables, alignment: usize) -> CodeOffset {
        self.align(alignment);
        let start = self.push(&leaf.code);
        self.traps.extend(leaf.traps.iter().map(|trap| MachTrap {
            offset: start + trap.offset,
            code: trap.code,
        }));
        let ranges = leaf.srclocs.iter();
        (self.srclocs).extend(ranges.map(|&(from, to, place)| (start + from, start + to, place)));
        start
    }

    /// Has all that is known of some calls, each `length` bytes long, follow them to appended code.
    /// `returns` has their old and new return addresses, and both ascend.
    pub fn move_calls(&mut self, returns: &[(CodeOffset, CodeOffset)], length: CodeOffset) {
        let moved = |address| {
            let found = returns.binary_search_by_key(&address, |&(old, _)| old);
            found.map_or(address, |index| returns[index].1)
        };
        self.call_sites
            .iter_mut()
            .for_each(|site| site.ret_addr = moved(site.ret_addr));
        self.call_sites.sort_by_key(|site| site.ret_addr);
        self.stack_maps
            .iter_mut()
            .for_each(|map| map.0 = moved(map.0));
        self.stack_maps.sort_by_key(|map| map.0);

        let location = |&(old, new): &(CodeOffset, CodeOffset)| {
            let index = self.srclocs.partition_point(|&(_, end, _)| end < old);
            let &(start, _, location) = self.srclocs.get(index)?;
            (start < old).then_some((new - length, new, location))
        };
        let locations = Vec::from_iter(returns.iter().filter_map(location));
        self.srclocs.extend(locations);
    }
}
