//! An allocator for instances that live for one call.
//!
//! Growing an instance's memory costs the host two system calls, a fifth of a small call's time. So the first
//! allocations come from memory that the instance starts with, and are never freed. The rest are as usual.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering};

const SIZE: usize = 32 << 10;

#[cfg(target_arch = "wasm32")]
#[global_allocator]
static ALLOCATOR: Arena = Arena::new();

struct Arena {
    bytes: UnsafeCell<[u8; SIZE]>,
    used: AtomicUsize,
}

// SAFETY: `used` is atomic, and hands each byte to at most one caller.
unsafe impl Sync for Arena {}

impl Arena {
    const fn new() -> Self {
        Self { bytes: UnsafeCell::new([0; SIZE]), used: AtomicUsize::new(0) }
    }

    fn take(&self, layout: Layout) -> Option<*mut u8> {
        let base = self.bytes.get().cast::<u8>();
        let start = |used: usize| Some((base.addr() + used).checked_next_multiple_of(layout.align())? - base.addr());
        let end = |used| start(used)?.checked_add(layout.size()).filter(|end| *end <= SIZE);
        Some(base.wrapping_add(start(self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, end).ok()?)?))
    }

    fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.bytes.get().addr()) < SIZE
    }
}

// SAFETY: `take` gives aligned blocks inside `bytes` that never overlap. Every other block is `System`'s, and is
// given back only to it.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` asks for.
        self.take(layout).unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !self.holds(block) {
            // SAFETY: a block outside the arena came from `System`, with this layout.
            unsafe { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: a block outside the arena is `System`'s. For one inside, the caller promises that the new layout is
        // valid, and the new block is distinct from the old and has room for what is copied.
        unsafe {
            if !self.holds(block) {
                return System.realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_keep_their_bytes_as_they_grow_inside_the_arena_and_past_it() {
        let arena = Arena::new();
        let layout = |n: u8, times: usize| Layout::from_size_align(usize::from(n) * times, 1 << (n % 7)).unwrap();
        // SAFETY: each block is used within its size, and freed once with its last layout.
        unsafe {
            let fill = |n| {
                let block = arena.alloc(layout(n, 1));
                block.write_bytes(n, n.into());
                (n, arena.realloc(block, layout(n, 1), layout(n, 3).size()))
            };
            let blocks: Vec<_> = (1..=255).map(fill).collect();
            assert!(arena.holds(blocks[0].1) && !arena.holds(blocks[254].1));
            for (n, block) in blocks {
                assert!(block.addr().is_multiple_of(layout(n, 3).align()));
                assert!(std::slice::from_raw_parts(block, n.into()).iter().all(|byte| *byte == n));
                arena.dealloc(block, layout(n, 3));
            }
        }
    }
}
