//! Objects in the policy's namespace. The kind must be in `allow.reads`, and lent to the host.
//!
//! ```
//! # use offramp_sdk::{objects, testing};
//! # let _world = testing::World::new().object("jobs.batch", "backup", r#"{"spec":{"suspend":true}}"#).enter();
//! let job: Option<serde_json::Value> = objects::get("jobs.batch", "backup")?;
//! assert_eq!(job.unwrap()["spec"]["suspend"], true);
//! # Ok::<(), offramp_sdk::Error>(())
//! ```

use serde::de::DeserializeOwned;

use crate::{Context, Result, imports};

/// Reads one object. `None` means that it does not exist; a failed read is an error.
pub fn get<T: DeserializeOwned>(kind: &str, name: &str) -> Result<Option<T>> {
    imports::object(kind, name)?.map(|json| parse(kind, &json)).transpose()
}

/// Reads the objects that match a label selector, such as `app=db,tier!=cache`.
pub fn select<T: DeserializeOwned>(kind: &str, label_selector: &str) -> Result<Vec<T>> {
    imports::objects(kind, label_selector)?.iter().map(|json| parse(kind, json)).collect()
}

fn parse<T: DeserializeOwned>(kind: &str, json: &str) -> Result<T> {
    serde_json::from_str(json).context(format_args!("an object of {kind} does not have the expected shape"))
}
