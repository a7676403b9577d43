//! A runtime of counted objects that logs all that happens to them, and checks it.
//!
//! It also gives each ownership marker its plain meaning, so stock code can be the reference for
//! programs that state their ownership.

use anyhow::{Result, bail};
use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Write;

/// The count of a freed object. An inline update of it shows at the end of the run.
const FREED: i64 = 1 << 40;
/// How many objects hang below a new one. The last has the immortal object as its child.
const DEPTH: usize = 2;

#[repr(C)]
struct Object {
    count: i64,
    payload: u64,
    child: u64,
    id: usize,
    is_freed: bool,
    /// Whether a probe reports it. The call that made it may be removed if not.
    is_watched: bool,
}

#[derive(Default)]
struct Heap {
    /// No address is reused within a run. The first object is immortal.
    objects: Vec<*mut Object>,
    by_address: HashMap<u64, *mut Object>,
    /// By handle, which is a small number.
    aggregates: Vec<[u64; 2]>,
    log: Vec<(&'static str, usize)>,
    /// Of all uses and probes, in order.
    digest: u64,
    fault: Option<String>,
}

thread_local! {
    static HEAP: RefCell<Heap> = RefCell::default();
}

impl Drop for Heap {
    fn drop(&mut self) {
        for &object in &self.objects {
            // SAFETY: it came from a box, and the run is over.
            drop(unsafe { Box::from_raw(object) });
        }
    }
}

impl Heap {
    fn allocate(&mut self, payload: u64, child: u64, is_watched: bool) -> u64 {
        let id = self.objects.len();
        let object = Box::into_raw(Box::new(Object {
            count: 1,
            payload,
            child,
            id,
            is_freed: false,
            is_watched,
        }));
        let address = object.expose_provenance() as u64;
        self.objects.push(object);
        self.by_address.insert(address, object);
        self.log.push(("make", id));
        address
    }

    fn make(&mut self, payload: u64, is_watched: bool) -> u64 {
        if self.objects.is_empty() {
            let address = self.allocate(0, 0, false);
            self.touch("init", address, |it| {
                (it.count, it.child) = (FREED / 2, address)
            });
        }
        let immortal = self.objects[0].expose_provenance() as u64;
        (0..=DEPTH as u64).fold(immortal, |child, level| {
            self.allocate(payload * 4 + level, child, is_watched)
        })
    }

    fn touch<T: Default>(
        &mut self,
        event: &'static str,
        address: u64,
        act: impl FnOnce(&mut Object) -> T,
    ) -> T {
        let Some(&object) = self.by_address.get(&address) else {
            self.fail(&format!("{event} of {address:#x}, which is no object"));
            return T::default();
        };
        // SAFETY: it lives until the run is over, and the compiled code is not running.
        let object = unsafe { &mut *object };
        self.log.push((event, object.id));
        if object.is_freed {
            self.fail(&format!("{event} of object {} after its free", object.id));
            return T::default();
        }
        act(object)
    }

    fn fail(&mut self, fault: &str) {
        let mut message = format!("{fault}; the log ends:");
        for (event, id) in &self.log[self.log.len().saturating_sub(12)..] {
            let _ = write!(message, " {event} {id},");
        }
        self.fault.get_or_insert(message);
    }

    fn fields(&self, value: u64) -> Option<[u64; 2]> {
        let index = (value as usize).wrapping_sub(1);
        self.aggregates.get(index).copied()
    }

    /// The references in `value`, however deeply they are nested.
    fn members(&self, value: u64) -> Vec<u64> {
        let nested = |fields: [u64; 2]| fields.map(|field| self.members(field)).concat();
        self.fields(value).map_or(vec![value], nested)
    }

    fn retain(&mut self, value: u64) {
        for address in self.members(value) {
            self.touch("retain", address, |object| object.count += 1);
        }
    }

    fn release(&mut self, value: u64) {
        for address in self.members(value) {
            let is_last = self.touch("release", address, |object| {
                object.count -= 1;
                object.count == 0
            });
            if is_last {
                self.free(address);
            }
        }
    }

    fn free(&mut self, address: u64) {
        let child = self.touch("free", address, |object| {
            (object.count, object.payload, object.is_freed) = (FREED, u64::MAX, true);
            Some(object.child)
        });
        child.into_iter().for_each(|child| self.release(child));
    }

    fn note(&mut self, value: u64) {
        self.digest = (self.digest ^ value)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(23);
    }

    fn read(&mut self, address: u64) {
        let payload = self.touch("use", address, |object| object.payload);
        self.note(payload);
    }

    fn all(&self) -> impl Iterator<Item = &Object> {
        let objects = self.objects.iter().skip(1);
        // SAFETY: each lives until the run is over, and the compiled code is not running.
        objects.map(|&object| unsafe { &*object })
    }
}

/// Ends a run, and returns the digest of what it did, if it used this runtime at all.
pub fn finish(has_returned: bool) -> Result<Option<u64>> {
    let mut heap = HEAP.take();
    let fault = heap.all().find_map(|object| match object.is_freed {
        true if object.count != FREED => Some(("is counted after its free", object.id)),
        false if has_returned => Some(("leaks", object.id)),
        _ => None,
    });
    if let Some((fault, id)) = fault {
        heap.fail(&format!("object {id} {fault}"));
    }
    match heap.fault.take() {
        Some(fault) => bail!(fault),
        None => Ok((!heap.objects.is_empty()).then_some(heap.digest)),
    }
}

/// A value in memory is two words: a reference, and a trivial word. A record is two values.
fn word(address: u64, index: usize) -> *mut u64 {
    std::ptr::with_exposed_provenance_mut::<u64>(address as usize).wrapping_add(index)
}

fn get(address: u64, index: usize) -> u64 {
    // SAFETY: generated code passes only addresses in its stack slots.
    unsafe { word(address, index).read() }
}

fn set(address: u64, index: usize, value: u64) {
    // SAFETY: as in `get`.
    unsafe { word(address, index).write(value) }
}

fn clone_words(heap: &mut Heap, to: u64, from: u64, words: usize) {
    (0..words).for_each(|index| set(to, index, get(from, index)));
    (0..words)
        .step_by(2)
        .for_each(|index| heap.retain(get(from, index)));
}

fn drop_words(heap: &mut Heap, at: u64, words: usize) {
    for index in (0..words).step_by(2) {
        heap.release(get(at, index));
        set(at, index, u64::MAX);
    }
}

fn read_value(heap: &mut Heap, at: u64) {
    heap.read(get(at, 0));
    heap.note(get(at, 1));
}

#[repr(C)]
struct Fields(u64, u64);

/// The callees, by name.
pub fn symbols() -> Vec<(&'static str, *const u8)> {
    macro_rules! callees {
        ($heap:ident; $($($name:literal)|+ ($($arg:ident),*) $(-> $ty:ty)? $body:block)*) => {{
            let mut all = Vec::new();
            $({
                extern "C" fn callee($($arg: u64),*) $(-> $ty)? {
                    HEAP.with_borrow_mut(|$heap| {
                        let _ = &$heap;
                        $body
                    })
                }
                all.extend([$($name),+].map(|name| (name, callee as *const u8)));
            })*
            all
        }};
    }
    callees! { heap;
        "rc_make"(payload) -> u64 { heap.make(payload, true) }
        "rc_make_pure"(payload) -> u64 { heap.make(payload, false) }
        "rc_retain" | "own_retain"(value) { heap.retain(value) }
        "rc_release" | "own_release" | "own_destroy"(value) { heap.release(value) }
        "rc_free"(object) { heap.free(object) }
        "rc_use" | "rc_opaque"(object) { heap.read(object) }
        "rc_consume"(object) { heap.read(object); heap.release(object) }
        "rc_both"(given, lent) { heap.read(given); heap.release(given); heap.read(lent) }
        "rc_debug" | "own_debug"(object) { heap.touch("debug use", object, |_| ()) }
        "rc_child"(object) -> u64 { heap.touch("use", object, |object| object.child) }
        "rc_note"(value) { heap.note(value) }
        "rc_peek"(at) { heap.note(get(at, 0)) }
        "rc_view"(to, object) { set(to, 0, object) }
        "rc_probe"() {
            let alive = heap.all().filter(|object| object.is_watched && !object.is_freed);
            let sum = alive.map(|object| object.payload.wrapping_mul(object.payload) + 1).sum();
            heap.note(sum);
        }
        "rc_replace"(cell) { heap.release(get(cell, 0)); set(cell, 0, heap.make(99, true)) }
        "rc_cast" | "own_owned" | "own_borrowed" | "own_give" | "own_move" | "own_borrow"(value)
            -> u64 { value }
        "own_end_borrow" | "own_lexical"(_value) {}
        "own_copy"(value) -> u64 { heap.retain(value); value }
        "own_field"(parent, raw) -> u64 { heap.touch("use", parent, |_| ()); raw }
        "own_aggregate"(a, b) -> u64 { heap.aggregates.push([a, b]); heap.aggregates.len() as u64 }
        "own_extract"(aggregate, index) -> u64 {
            heap.fields(aggregate).unwrap_or_default()[index as usize]
        }
        "own_destructure"(aggregate) -> Fields {
            let fields = heap.fields(aggregate).unwrap_or_default();
            Fields(fields[0], fields[1])
        }
        "mem_make"(to, payload) { set(to, 0, heap.make(payload, true)); set(to, 1, payload) }
        "mem_literal"(to, payload) { set(to, 0, heap.make(payload, false)); set(to, 1, payload) }
        "mem_clone"(to, from) { clone_words(heap, to, from, 2) }
        "mem_clone_record"(to, from) { clone_words(heap, to, from, 4) }
        "mem_drop"(at) { drop_words(heap, at, 2) }
        "mem_drop_record"(at) { drop_words(heap, at, 4) }
        "mem_read" | "mem_twin" | "mem_opaque"(at) { read_value(heap, at) }
        "mem_view"(to, from) { (0..2).for_each(|index| set(to, index, get(from, index))) }
        "view_read"(at) { heap.read(get(at, 0)) }
        "mem_take" | "mem_take_alone"(at) { read_value(heap, at); drop_words(heap, at, 2) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(run: impl FnOnce(&mut Heap, u64)) -> String {
        HEAP.with_borrow_mut(|heap| {
            let object = heap.make(1, true);
            run(heap, object);
        });
        finish(true)
            .err()
            .map(|e| e.to_string())
            .unwrap_or_default()
    }

    #[test]
    fn each_kind_of_fault_is_seen() {
        assert_eq!(fault(|heap, it| heap.release(it)), "");
        assert!(fault(|_, _| {}).contains("leaks"));
        let twice = fault(|heap, it| (0..2).for_each(|_| heap.release(it)));
        assert!(twice.contains("release of object 3 after its free"));
        let late = fault(|heap, it| {
            heap.release(it);
            heap.read(it);
        });
        assert!(late.contains("use of object 3 after its free"));
    }
}
