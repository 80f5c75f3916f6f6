//! Turns the fields that many kinds share into the model's types.

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;

use crate::domain::model::{Owner, Time};

pub fn time(stamp: Option<meta::Time>) -> Option<Time> {
    stamp.map(|stamp| stamp.0.into())
}

pub fn count(number: Option<i32>, default: u32) -> u32 {
    number.map_or(default, |number| number.try_into().unwrap_or(0))
}

pub fn owners(references: Option<Vec<meta::OwnerReference>>) -> Vec<Owner> {
    let owner = |meta::OwnerReference { api_version, kind, name, uid, controller, .. }| Owner {
        api_version,
        kind,
        name,
        uid,
        controller: controller == Some(true),
    };
    // With the length known, the list takes no room to spare.
    references.unwrap_or_default().into_iter().map(owner).collect()
}
