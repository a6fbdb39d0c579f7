//! The engine against a naive model of its promises, in virtual time.
//!
//! A failure prints its seed. `SEEDS=17` runs that one alone, and `SEEDS=0..100000` many more than usual.

mod blame;
mod cluster;
mod corners;
mod inbox;
mod model;
mod owned;
mod plan;
mod process;
mod sink;
mod storm;
mod world;

use std::ops::Range;

fn seeds() -> Range<u64> {
    let Ok(seeds) = std::env::var("SEEDS") else { return 0..1000 };
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is N or A..B");
    seeds.split_once("..").map_or_else(|| number(&seeds)..number(&seeds) + 1, |(first, end)| number(first)..number(end))
}

#[test]
fn the_promises_hold_through_random_faults() {
    let fails = |&seed: &u64| {
        let failed = std::panic::catch_unwind(|| storm::run(seed)).is_err();
        if failed {
            let plan = plan::Plan::random(&mut fastrand::Rng::with_seed(seed));
            eprintln!("SEEDS={seed} failed, with {:?} and {:?}", plan.sink, plan.settings);
        }
        failed
    };
    let failed: Vec<_> = seeds().filter(fails).take(10).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
