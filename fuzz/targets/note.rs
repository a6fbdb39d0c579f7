#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    siding_fuzz::note(data);
});
