//! Helpers for property tests of the parsers.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

/// A fixed seed, so that a failure here is a failure everywhere.
pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(0x7f5_111), failure_persistence: None, ..ProptestConfig::default() }
}

pub fn cuts() -> impl Strategy<Value = Vec<Index>> {
    prop::collection::vec(any::<Index>(), 0..24)
}

/// Splits `bytes` at arbitrary points.
pub fn pieces<'a>(bytes: &'a [u8], cuts: &[Index]) -> Vec<&'a [u8]> {
    let mut points: Vec<_> = cuts.iter().map(|cut| cut.index(bytes.len() + 1)).chain([0, bytes.len()]).collect();
    points.sort_unstable();
    points.windows(2).map(|pair| &bytes[pair[0]..pair[1]]).collect()
}

/// Any MessagePack value.
pub fn values() -> impl Strategy<Value = rmpv::Value> {
    use prop::collection::vec;
    use rmpv::Value;
    let leaf = prop_oneof![
        Just(Value::Nil),
        any::<bool>().prop_map(Value::from),
        (any::<i64>(), 0..64u32).prop_map(|(number, shift)| Value::from(number >> shift)),
        (-1e9..1e9f64).prop_map(Value::from),
        ".{0,90}".prop_map(Value::from),
        vec(any::<u8>(), 0..300).prop_map(Value::Binary),
        (any::<i8>(), vec(any::<u8>(), 0..20)).prop_map(|(kind, content)| Value::Ext(kind, content)),
    ];
    leaf.prop_recursive(4, 60, 20, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..20).prop_map(Value::Array),
            vec((".{0,5}".prop_map(Value::from), inner), 0..20).prop_map(Value::Map)
        ]
    })
}
