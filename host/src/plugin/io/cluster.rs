//! Holds the connection to the cluster that all calls share. It keeps nothing that one call has read.

use kube::Client;

use super::dial::Dialler;
use crate::config::names::Install;
use crate::k8s::{Kinds, Leadership};

/// What all calls share.
pub struct ClusterIo {
    pub client: Client,
    pub install: Install,
    pub dialler: Dialler,
    pub kinds: Kinds,
    /// None for a forecast, which is made with its user's own rights.
    pub leadership: Option<Leadership>,
}
