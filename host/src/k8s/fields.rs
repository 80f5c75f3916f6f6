//! Turns the fields that many kinds share into the model's types.

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::domain::model::{Owner, Time};

pub fn time(stamp: Option<meta::Time>) -> Option<Time> {
    stamp.map(|stamp| stamp.0.into())
}

pub fn count(number: Option<i32>, default: u32) -> u32 {
    number.map_or(default, |number| number.try_into().unwrap_or(0))
}

/// What an object of the host's needs in order to go with its workload.
pub fn owned_by(target: &Owner) -> Option<Vec<meta::OwnerReference>> {
    let Owner { api_version, kind, name, uid, .. } = target.clone();
    (!target.is_unreplaced()).then(|| vec![meta::OwnerReference { api_version, kind, name, uid, ..Default::default() }])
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

/// A number, or a percentage of `whole` that is rounded down.
pub fn count_of(value: &IntOrString, whole: u32) -> u32 {
    match value {
        IntOrString::Int(number) => count(Some(*number), 0),
        IntOrString::String(text) => {
            let percent: u32 = text.trim_end_matches('%').parse().unwrap_or(0);
            (u64::from(whole) * u64::from(percent) / 100).try_into().unwrap_or(u32::MAX)
        }
    }
}
