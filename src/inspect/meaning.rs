//! Comparing two Ignition configs by what they would do to a machine.

use super::diff::{self, Difference};
use crate::ignition::{self, v3};

pub fn differences(one: &v3::Config, other: &v3::Config) -> Vec<Difference> {
    // Both are lifted to one spec, so that a field which only the newer spec spells out is no difference.
    let spec = one.spec().max(other.spec());
    let lifted = |config: &v3::Config| diff::canonical(&ignition::merge(vec![config.clone(), v3::Config::empty(spec)]));
    diff::compare(&lifted(one), &lifted(other))
}
