//! The allocator.

// librdkafka allocates each record on one thread and frees it on another, which the system allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[allow(unsafe_code, reason = "mimalloc's crate has no call for this")]
unsafe extern "C" {
    safe fn mi_collect(force: bool);
}

/// Gives freed memory back now. Left to itself the allocator waits a second, while the next phase adds to it.
pub fn release() {
    mi_collect(true);
}
