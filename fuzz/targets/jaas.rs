#![no_main]

// Its crate reaches it only by making a client, so it is compiled here by itself.
#[path = "../../crates/siding-kafka/src/connection/jaas.rs"]
mod jaas;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(login) = jaas::parse(text) {
        assert!(text.contains(';') && login.module.len() <= text.len() && login.options.len() <= text.len() / 3);
    }
});
