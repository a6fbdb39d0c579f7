//! Bounds on the time, memory and stack that one run of a program may take.
//!
//! jaq has no way to stop a program, and `try` would catch an error, so a run that is over budget unwinds. The budget
//! counts steps rather than time, so a record has the same fate on every machine.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use jaq_core::data::HasLut;
use jaq_core::{DataT, Lut};

use super::value::Value;

/// A step is one term evaluated, one element visited or made, or this many bytes of text.
const BYTES_PER_STEP: usize = 32;
const BASE_STEPS: usize = 1_000_000;
const STEPS_PER_INPUT_BYTE: usize = 8;
/// Dropping what a recursion built can take as much again, and threads have 2 MiB.
const MAX_STACK_BYTES: usize = 768 << 10;
/// jaq drops a path recursively, and only steps past the end of a value can make one longer than values are deep.
pub const MAX_DEAD_ENDS: usize = 2048;
pub const PATH_TOO_LONG: &str = "the program was stopped: it follows a path that is too long";

thread_local! {
    static STEPS_LEFT: Cell<usize> = const { Cell::new(0) };
    static STACK_BASE: Cell<usize> = const { Cell::new(0) };
    static DEAD_ENDS_LEFT: Cell<usize> = const { Cell::new(0) };
}

struct Exceeded(&'static str);

/// Runs `work` on a fresh budget, or says which bound it met.
pub fn within<T>(input_bytes: usize, work: impl FnOnce() -> T) -> Result<T, &'static str> {
    STEPS_LEFT.set(BASE_STEPS.saturating_add(input_bytes.saturating_mul(STEPS_PER_INPUT_BYTE)));
    STACK_BASE.set(stack_position());
    DEAD_ENDS_LEFT.set(usize::MAX);
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|cause| match cause.downcast::<Exceeded>() {
        Ok(exceeded) => exceeded.0,
        Err(_) => "the jq interpreter failed on this record",
    })
}

#[inline]
pub fn spend(steps: usize) {
    match STEPS_LEFT.get().checked_sub(steps) {
        Some(left) => STEPS_LEFT.set(left),
        None => stop("the program was stopped: it needs too much time or memory for this record, or never ends"),
    }
}

#[inline]
pub fn spend_bytes(bytes: usize) {
    spend(1 + bytes / BYTES_PER_STEP);
}

/// Runs `work`, which traces one path, with a bound on its [`dead_end`]s.
pub fn tracing_path<T>(work: impl FnOnce() -> T) -> T {
    let outer = DEAD_ENDS_LEFT.replace(MAX_DEAD_ENDS);
    let result = work();
    DEAD_ENDS_LEFT.set(outer);
    result
}

/// Counts a step that leads no deeper into a value: an index into null, or a slice.
pub fn dead_end() {
    match DEAD_ENDS_LEFT.get().checked_sub(1) {
        Some(left) => DEAD_ENDS_LEFT.set(left),
        None => stop(PATH_TOO_LONG),
    }
}

/// A container hands out its next element, which starts another path.
#[inline]
pub fn next_branch() {
    spend(1);
    DEAD_ENDS_LEFT.set(DEAD_ENDS_LEFT.get().max(MAX_DEAD_ENDS));
}

#[cold]
pub fn stop(why: &'static str) -> ! {
    // Unlike `panic!`, this prints nothing.
    panic::resume_unwind(Box::new(Exceeded(why)))
}

#[inline(always)]
fn stack_position() -> usize {
    let marker = 0u8;
    (&raw const marker).addr()
}

/// Tells jaq which values we use, and has it pay for every term.
pub struct Metered;

#[derive(Clone)]
pub struct Table<'a>(&'a Lut<Metered>);

impl Metered {
    pub fn table(terms: &Lut<Self>) -> Table<'_> {
        Table(terms)
    }
}

impl DataT for Metered {
    type V<'a> = Value;
    type Data<'a> = Table<'a>;
}

impl<'a> HasLut<'a, Metered> for Table<'a> {
    #[inline]
    fn lut(&self) -> &'a Lut<Metered> {
        spend(1);
        if STACK_BASE.get().abs_diff(stack_position()) > MAX_STACK_BYTES {
            stop("the program was stopped: it recurses too deeply on this record");
        }
        self.0
    }
}
