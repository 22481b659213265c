//! Running out of memory or threads. Rust and tokio answer that with a crash, although it is no bug.

use std::alloc::{GlobalAlloc, Layout, System};
use std::any::Any;

/// What to tell the user, if a panic with this payload only says that the system had no more to give.
pub fn cause(payload: &(dyn Any + Send)) -> Option<&'static str> {
    let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied())?;
    let signs = ["can't spawn worker thread", "failed to spawn thread", "alternative stack", "OutOfMemory"];
    signs.iter().any(|sign| message.contains(sign)).then_some(NO_THREAD)
}

pub const NO_THREAD: &str = "the system has no threads or memory left for us: raise its limits, or lower `concurrency`";

/// Keeps such a panic from printing itself. Whoever catches it reports its [`cause`].
pub fn silence_panics() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        // One in a thread that is still starting cannot be caught.
        if cause(panic.payload()).is_some() { explain_abort() } else { usual(panic) }
    }));
}

/// The system's allocator. Once it has refused, the abort that may follow is an error and exit code 1.
pub struct Allocator;

// SAFETY: each call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        checked(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { System.dealloc(memory, layout) }
    }
}

/// Some callers recover from a refusal, so this does not end the process itself.
#[inline]
fn checked(memory: *mut u8) -> *mut u8 {
    if memory.is_null() {
        explain_abort();
    }
    memory
}

#[cold]
fn explain_abort() {
    // SAFETY: the handler calls only what a handler may.
    unsafe { libc::signal(libc::SIGABRT, out_of_memory as extern "C" fn(libc::c_int) as libc::sighandler_t) };
}

extern "C" fn out_of_memory(_: libc::c_int) {
    const MESSAGE: &str = "error: out of memory: raise the system's limit, or lower `concurrency`\n";
    // SAFETY: the message outlives the call, and the store is made to survive a sudden end.
    unsafe {
        libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
        libc::_exit(1);
    }
}
