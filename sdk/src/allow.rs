//! The `allow` of `policy.yaml`, so that [`Policy::validate`](crate::Policy::validate) can tell that it lacks something.
//!
//! ```
//! # use offramp_sdk::{allow, testing};
//! # let _world = testing::World::new().allow(r#"{"ports": [8080], "exec": ["app"]}"#).enter();
//! let allow = allow::get()?;
//! assert!(allow.lacks_port(&9090.into()) && allow.exec == ["app"]);
//! # Ok::<(), offramp_sdk::Error>(())
//! ```

use std::collections::BTreeMap;
use std::mem::discriminant;

use serde::Deserialize;

use crate::port::Port;
use crate::{Context, Result};

/// What the policy lets its plugin reach. The namespace may not have lent all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Allow {
    /// Ports of the policy's own pods.
    pub ports: Vec<Port>,
    /// The names of Secrets.
    pub secrets: Vec<String>,
    /// Kinds, as `<plural>.<group>`.
    pub reads: Vec<String>,
    /// Containers in which to run commands, or `*` for any.
    pub exec: Vec<String>,
    /// Other pods of the namespace, by the name that [`pods::companions`](crate::pods::companions) takes.
    pub companions: BTreeMap<String, Companion>,
}

/// An entry of `allow.companions`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Companion {
    /// The ports on which its pods can be reached.
    pub ports: Vec<Port>,
}

/// Reads it.
pub fn get() -> Result<Allow> {
    serde_json::from_str(&crate::imports::allow()).context("cannot read `allow`")
}

impl Allow {
    /// Whether `ports` is known to lack this port. Only a pod can tell if a name and a number are the same.
    pub fn lacks_port(&self, port: &Port) -> bool {
        lacks(&self.ports, port)
    }

    /// Whether `exec` lacks this container.
    pub fn lacks_container(&self, container: &str) -> bool {
        self.exec.iter().all(|allowed| allowed != container && allowed != "*")
    }
}

impl Companion {
    /// As [`Allow::lacks_port`].
    pub fn lacks_port(&self, port: &Port) -> bool {
        lacks(&self.ports, port)
    }
}

fn lacks(ports: &[Port], port: &Port) -> bool {
    ports.iter().all(|allowed| allowed != port && discriminant(allowed) == discriminant(port))
}
