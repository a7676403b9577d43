//! A runtime of immutable, atomically counted objects, and a twin of it that keeps a tally.

use serde::Serialize;
use std::cell::Cell;
use std::mem::offset_of;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI64, Ordering};

pub const FIELDS: usize = 3;
pub const TAG: i32 = offset_of!(Object, tag) as i32;
pub const NUMBER: i32 = offset_of!(Object, number) as i32;
pub const FIRST_FIELD: i32 = offset_of!(Object, fields) as i32;

#[repr(C)]
struct Object {
    count: AtomicI64,
    tag: i32,
    /// Of a string, its length.
    number: i32,
    fields: [*mut Object; FIELDS],
    text: Box<[u8]>,
    /// For the tally: how many fields refer to it now, and how many did at most.
    holders: [u32; 2],
}

/// What a run did.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Tally {
    /// Retains and releases by compiled code.
    pub operations: u64,
    /// Those of them that have a partner in their own block.
    pub paired: u64,
    /// A lower bound on the operations of any right program: a retain for each holder of an object
    /// beyond the first, and a release for each object that no other ever holds.
    pub needed: u64,
    /// Objects that are not yet freed.
    pub alive: i64,
}

thread_local! {
    pub static TALLY: Cell<Tally> = Cell::default();
    /// Freed objects, linked by their first field, as a language's allocator keeps them.
    static SPARE: Cell<*mut Object> = const { Cell::new(null_mut()) };
}

fn tally<const ON: bool>(edit: impl FnOnce(&mut Tally)) {
    if ON {
        let mut tally = TALLY.get();
        edit(&mut tally);
        TALLY.set(tally);
    }
}

fn allocate<const ON: bool>(tag: i32, number: i32, text: Box<[u8]>) -> *mut Object {
    tally::<ON>(|tally| tally.alive += 1);
    let object = Object {
        count: AtomicI64::new(1),
        tag,
        number,
        fields: [null_mut(); FIELDS],
        text,
        holders: [0; 2],
    };
    let spare = SPARE.get();
    if spare.is_null() {
        return Box::into_raw(Box::new(object));
    }
    // SAFETY: nothing else refers to a spare object, and it owns nothing.
    unsafe {
        SPARE.set((*spare).fields[0]);
        spare.write(object);
    }
    spare
}

// Every `unsafe fn` below takes live objects, or null for an absent field. The frontend's rules of
// ownership see to that.

unsafe extern "C" fn new<const ON: bool>(
    tag: i32,
    number: i32,
    first: *mut Object,
    second: *mut Object,
    third: *mut Object,
) -> *mut Object {
    let (object, fields) = (
        allocate::<ON>(tag, number, Box::default()),
        [first, second, third],
    );
    // SAFETY: it has just been made.
    unsafe { (*object).fields = fields };
    for field in fields.into_iter().filter(|field| ON && !field.is_null()) {
        // SAFETY: the field is live.
        let [now, most] = unsafe { &mut (*field).holders };
        *now += 1;
        *most = (*most).max(*now);
    }
    object
}

extern "C" fn letter<const ON: bool>(code: i32) -> *mut Object {
    allocate::<ON>(0, 1, Box::new([code as u8]))
}

unsafe extern "C" fn concat<const ON: bool>(a: *mut Object, b: *mut Object) -> *mut Object {
    // SAFETY: both are live.
    let text = unsafe { [&*(*a).text, &*(*b).text] }.concat();
    allocate::<ON>(0, text.len() as i32, text.into())
}

unsafe extern "C" fn byte(string: *mut Object, index: i32) -> i32 {
    // SAFETY: it is live.
    let text = unsafe { &(*string).text };
    text.get(index as usize).map_or(0, |&byte| byte.into())
}

unsafe extern "C" fn free<const ON: bool>(address: *mut Object) {
    // SAFETY: its count is zero, so nothing else has it.
    let object = unsafe { &mut *address };
    object.text = Box::default();
    tally::<ON>(|tally| {
        tally.alive -= 1;
        tally.needed += u64::from(object.holders[1].abs_diff(1));
    });
    for field in object.fields.into_iter().filter(|field| !field.is_null()) {
        // SAFETY: the object owned a count of it.
        unsafe {
            if ON {
                (*field).holders[0] -= 1;
            }
            decrement::<ON>(field);
        }
    }
    object.fields[0] = SPARE.replace(address);
}

unsafe fn decrement<const ON: bool>(object: *mut Object) {
    // SAFETY: it is live, until its last count goes.
    unsafe {
        if (*object).count.fetch_sub(1, Ordering::AcqRel) == 1 {
            free::<ON>(object);
        }
    }
}

unsafe extern "C" fn retain(object: *mut Object) {
    tally::<true>(|tally| tally.operations += 1);
    // SAFETY: it is live.
    unsafe { (*object).count.fetch_add(1, Ordering::Relaxed) };
}

unsafe extern "C" fn release(object: *mut Object) {
    tally::<true>(|tally| tally.operations += 1);
    // SAFETY: it is live.
    unsafe { decrement::<true>(object) };
}

extern "C" fn pair() {
    tally::<true>(|tally| tally.paired += 2);
}

/// The callees, by name. They keep the tally if `ON`.
pub fn symbols<const ON: bool>() -> [(&'static str, *const u8); 8] {
    [
        ("new", new::<ON> as *const u8),
        ("letter", letter::<ON> as *const u8),
        ("concat", concat::<ON> as *const u8),
        ("byte", byte as *const u8),
        ("free_object", free::<ON> as *const u8),
        ("retain", retain as *const u8),
        ("release", release as *const u8),
        ("pair", pair as *const u8),
    ]
}
