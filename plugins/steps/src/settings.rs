//! The `settings` of `policy.yaml`.

use std::collections::BTreeMap;

use offramp_sdk::Span;
use offramp_sdk::net::Tls;
use offramp_sdk::secrets::Credentials;
use serde::Deserialize;

use crate::action::{Action, Connections, Exec, Http, Tcp};
use crate::expression::{Expression, Template};
use crate::given::Given;
use crate::values::Values;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping with keys such as `prepare`")]
pub struct Steps {
    /// Validation has found no step whose expressions name `peers`.
    #[serde(skip)]
    pub never_names_peers: std::cell::Cell<bool>,
    pub prepare: Given<Vec<Step>>,
    pub restore: Given<Vec<Step>>,
    pub after_leaving: Given<Vec<Step>>,
    pub after_joining: Given<Vec<Step>>,
    pub order: Given<Ranking>,
    pub delete: Given<Expression>,
    pub values: Values,
    pub container: Given<String>,
    pub tls: Given<Tls>,
    pub credentials: Given<Credentials>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a step: a mapping with a key such as `http`, `exec` or `until`")]
pub struct Step {
    pub when: Given<Expression>,
    pub peer: Given<Expression>,
    pub peers: Given<Expression>,
    pub companion: Given<String>,
    pub sleep: Given<Template>,
    pub http: Given<Http>,
    pub tcp: Given<Tcp>,
    pub exec: Given<Exec>,
    pub metrics: Given<Http>,
    pub connections: Given<Connections>,
    pub until: Given<Expression>,
    pub keep: Given<BTreeMap<String, Expression>>,
    pub once: Given<bool>,
    pub timeout: Given<Span>,
    pub interval: Given<Span>,
    pub reason: Given<Template>,
}

/// How to tell which pods go first, and which last.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping with `last` or `lowest`")]
pub struct Ranking {
    #[serde(default)]
    pub http: Given<Http>,
    #[serde(default)]
    pub tcp: Given<Tcp>,
    #[serde(default)]
    pub exec: Given<Exec>,
    #[serde(default)]
    pub metrics: Given<Http>,
    #[serde(default)]
    pub timeout: Given<Span>,
    #[serde(default)]
    pub last: Given<Expression>,
    #[serde(default)]
    pub lowest: Given<Expression>,
}

/// One of the lists of steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum List {
    Prepare,
    Restore,
    AfterLeaving,
    AfterJoining,
}

impl List {
    pub fn key(self) -> &'static str {
        match self {
            Self::Prepare => "prepare",
            Self::Restore => "restore",
            Self::AfterLeaving => "afterLeaving",
            Self::AfterJoining => "afterJoining",
        }
    }
}

impl Steps {
    pub fn list(&self, list: List) -> &[Step] {
        let steps = match list {
            List::Prepare => &self.prepare,
            List::Restore => &self.restore,
            List::AfterLeaving => &self.after_leaving,
            List::AfterJoining => &self.after_joining,
        };
        steps.as_deref().unwrap_or_default()
    }
}

impl Step {
    /// A valid step has at most one.
    pub fn actions(&self) -> impl Iterator<Item = Action<'_>> {
        Action::among(&self.http, &self.tcp, &self.exec, &self.metrics)
            .chain(self.connections.iter().map(Action::Connections))
    }

    pub fn action(&self) -> Option<Action<'_>> {
        self.actions().next()
    }

    pub fn keeps(&self) -> impl Iterator<Item = (&String, &Expression)> {
        self.keep.iter().flatten()
    }

    /// The expressions that may read its reply.
    pub fn readers(&self) -> Vec<&Expression> {
        let kept = self.keeps().map(|(_, value)| value);
        self.until.iter().chain(kept).chain(self.reason.iter().flat_map(Template::values)).collect()
    }

    pub fn names_other_pods(&self) -> bool {
        self.peer.is_some() || self.peers.is_some() || self.companion.is_some()
    }

    /// Whether it calls a peer or a companion, and not the pod itself.
    pub fn is_on_peer(&self, list: List) -> bool {
        self.action().is_some() && (self.names_other_pods() || list == List::AfterLeaving)
    }

    /// Whether it is a change. Its success ends it and every step before it, whose conditions it may have made false.
    pub fn is_sent_once(&self) -> bool {
        self.action().is_some_and(|action| {
            self.once.unwrap_or(match action {
                _ if action.only_looks() => false,
                Action::Exec(_) | Action::Tcp(_) => self.until.is_none(),
                _ => true,
            })
        })
    }

    pub fn may_change_app(&self) -> bool {
        self.action().is_some_and(|action| match action {
            Action::Exec(exec) => !exec.is_read_only(),
            // A GET that is sent once may be what starts a drain.
            _ => self.is_sent_once() || !action.only_looks(),
        })
    }

    /// Whether it only waits for a look to succeed, so that a refusal is the app's "not yet".
    pub fn awaits_success(&self) -> bool {
        !self.may_change_app() && self.until.is_none() && self.keep.is_none()
    }

    /// Whether it is run again at every call, so that no answer rests on an old look.
    pub fn is_repeated(&self) -> bool {
        !self.is_sent_once() && *self.once != Some(true)
    }
}

impl Ranking {
    pub fn actions(&self) -> impl Iterator<Item = Action<'_>> {
        Action::among(&self.http, &self.tcp, &self.exec, &self.metrics)
    }
}
