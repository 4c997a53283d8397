//! The system's allocator, with huge pages for large blocks. A short command touches most of its
//! memory once, and a page fault for each 4 KiB of an index or a wide directory is a third of its time.

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 2 << 20;
/// Where pages are larger, the advice is refused and nothing is lost.
const PAGE: usize = 4096;

pub struct HugePages;

fn advise(block: *mut u8, size: usize) -> *mut u8 {
    if size >= HUGE_PAGE && !block.is_null() {
        // From the start of its page: advice for part of a mapping would split it, and `realloc` must then copy.
        let before = block.addr() % PAGE;
        // SAFETY: the pages are mapped, and this advice changes neither their contents nor their place.
        unsafe { libc::madvise(block.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: each call is passed on to `System` as it is.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advise(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        advise(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
