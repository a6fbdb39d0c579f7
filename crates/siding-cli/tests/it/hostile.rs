//! The fuzz targets' checks, on seeded mutations of their sample inputs.

#[path = "../../../../fuzz/checks/mod.rs"]
mod checks;

use fastrand::Rng;

use crate::support::project_path;

const EDGES: [&str; 10] =
    ["0", "-1", "2147483648", "9223372036854775807", "-9223372036854775808", "1e999", "null", "é", "\\", "\u{feff}"];

fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let start = rng.usize(..=bytes.len());
    let span = start..(start + rng.usize(..12)).min(bytes.len());
    let edge = EDGES[rng.usize(..EDGES.len())].as_bytes().to_vec();
    let digits_from = |at: usize| at..at + bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (replaced, with) = match rng.u8(..6) {
        0 => (span, Vec::new()),
        1 => (start..start, bytes[span].repeat(rng.usize(1..40))),
        2 => (start..(start + 1).min(bytes.len()), vec![rng.u8(..)]),
        3 => (start..start, edge),
        _ => ((start..bytes.len()).map(digits_from).find(|digits| !digits.is_empty()).unwrap_or(span), edge),
    };
    bytes.splice(replaced, with);
}

fn withstands(name: &str, check: fn(&[u8]) -> bool, rounds: u64) {
    let samples = std::fs::read_dir(project_path("fuzz/seeds").join(name)).unwrap();
    for path in samples.map(|entry| entry.unwrap().path()) {
        let sample = std::fs::read(&path).unwrap();
        assert!(check(&sample), "{} is refused as it is", path.display());
        for seed in 0..rounds {
            let (mut bytes, mut rng) = (sample.clone(), Rng::with_seed(seed));
            (0..rng.usize(1..4)).for_each(|_| mutate(&mut bytes, &mut rng));
            let held = std::panic::catch_unwind(|| check(&bytes)).is_ok();
            assert!(held, "seed {seed} of {}: {}", path.display(), bytes.escape_ascii());
        }
    }
}

#[test]
fn notes() {
    withstands("note", checks::note, 3000);
}

#[test]
fn ledger_entries() {
    withstands("ledger", checks::ledger, 3000);
}

#[test]
fn archives() {
    withstands("archive", checks::archive, 1000);
}

#[test]
fn letters_of_every_dialect() {
    withstands("dialects", checks::dialects, 100);
}

#[test]
fn paths_to_remove() {
    withstands("remove", checks::remove, 300);
}

#[test]
fn templates() {
    withstands("template", checks::template, 50);
}
