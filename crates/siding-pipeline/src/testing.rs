//! What the property tests share.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Small documents with few distinct keys, so that paths often lead somewhere.
pub fn any_json() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-2..3).prop_map(Value::from),
        "[a./?#%é,\"\\\\ \r\n\\]}]{0,3}".prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 40, 4, |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            2 => prop::collection::vec(("[abc]", inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}
