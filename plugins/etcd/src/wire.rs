//! The JSON gateway's messages. It leaves out fields that are false, zero or empty.

use std::fmt;

use offramp_sdk::Pod;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A member's or a cluster's id: a decimal string on the wire, and hex for people, as in `etcdctl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id(pub u64);

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(de::Error::custom)
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.0)
    }
}

#[derive(Debug, Deserialize)]
pub struct Header {
    pub cluster_id: Id,
    pub member_id: Id,
}

#[derive(Debug, Deserialize)]
pub struct Status {
    pub header: Header,
    pub leader: Option<Id>,
}

#[derive(Debug, Deserialize)]
pub struct Members {
    // No default: a reply without members must not read as "already removed".
    pub members: Vec<Member>,
}

#[derive(Debug, Deserialize)]
pub struct Member {
    #[serde(rename = "ID")]
    pub id: Id,
    #[serde(default)]
    pub name: String,
    #[serde(default, rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(default, rename = "isLearner")]
    pub learner: bool,
}

impl Member {
    /// Whether its name, or the host in a peer URL, is this pod's name.
    pub fn is_named(&self, pod: &str) -> bool {
        self.name == pod || self.hosts().any(|host| host.split('.').next() == Some(pod))
    }

    /// Whether a peer URL holds one of this pod's addresses.
    pub fn is_at(&self, pod: &Pod) -> bool {
        self.hosts().any(|host| pod.ips.iter().any(|ip| ip == host))
    }

    /// Its name, or its id if it has never started.
    pub fn label(&self) -> String {
        if self.name.is_empty() { self.id.to_string() } else { self.name.clone() }
    }

    fn hosts(&self) -> impl Iterator<Item = &str> {
        self.peer_urls.iter().filter_map(|url| {
            let (host, _port) = url.split_once("://")?.1.rsplit_once(':')?;
            Some(host.trim_matches(['[', ']']))
        })
    }
}
