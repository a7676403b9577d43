//! Measures the peak of the heap on one thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// The system's allocator, with a count of each thread's bytes. The scaling suite needs it as the
/// `#[global_allocator]`.
///
/// The count takes no lock, and costs stock and Flyjib the same few instructions an allocation.
pub struct CountingAllocator;

thread_local! {
    // Constant and without destructors, so that reaching them allocates nothing.
    static LIVE: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
}

#[inline]
fn count(freed: usize, allocated: usize) {
    let live = LIVE
        .get()
        .wrapping_sub_unsigned(freed)
        .wrapping_add_unsigned(allocated);
    LIVE.set(live);
    PEAK.set(PEAK.get().max(live));
}

// SAFETY: every method hands its arguments to `System`, and returns its answer.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(layout.size(), size);
        // SAFETY: the caller's contract is the same, and `System` made the allocation.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(layout.size(), 0);
        // SAFETY: the caller's contract is the same, and `System` made the allocation.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Calls `work`, and says how far this thread's heap rose above where it stood.
pub(super) fn peak_bytes<T>(work: impl FnOnce() -> T) -> (T, usize) {
    LIVE.set(0);
    PEAK.set(0);
    let result = work();
    (result, PEAK.get().unsigned_abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peak_outlives_what_was_freed() {
        let layout = |size| Layout::from_size_align(size, 8).unwrap();
        // SAFETY: the sizes are not zero, and each block is freed once with its own layout.
        let ((), peak) = peak_bytes(|| unsafe {
            let first = CountingAllocator.alloc(layout(100));
            let second = CountingAllocator.alloc_zeroed(layout(50));
            let first = CountingAllocator.realloc(first, layout(100), 300);
            CountingAllocator.dealloc(first, layout(300));
            CountingAllocator.dealloc(second, layout(50));
        });
        assert_eq!(peak, 350);
    }
}
