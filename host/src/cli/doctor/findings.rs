//! What the checks share: the cluster, and the way to report what each finds.

use anyhow::Result;
use kube::Client;

use crate::cli::output::print;
use crate::config::names::Install;
use crate::config::policy::PluginDir;
use crate::domain::text;
use crate::k8s::{Connection, explain};

/// What one check found.
pub enum Finding {
    Fine(String),
    /// There was nothing to try.
    Skipped(String),
    /// It may be a mistake, or may be meant.
    Doubtful(String),
    Broken {
        why: String,
        fix: String,
    },
}

impl Finding {
    pub fn broken(why: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Broken { why: why.into(), fix: fix.into() }
    }
}

pub const APPLY: &str =
    "apply this version's `offramp install`, or upgrade the chart, with the settings that you installed with";

pub struct Doctor {
    pub connection: Connection,
    pub client: Client,
    pub install: Install,
    pub bundled: PluginDir,
    pub failures: usize,
}

impl Doctor {
    /// Prints the finding, and returns whether the part works.
    pub fn report(&mut self, part: &str, finding: Result<Finding>) -> Result<bool> {
        let untried = |error| {
            Finding::broken(
                format!("cannot try it: {}", explain(&error)),
                "run this as an administrator of the cluster",
            )
        };
        let (finding, line) = (finding.unwrap_or_else(untried), |words: &str| text::line(words, 1500));
        print(match &finding {
            Finding::Fine(what) => format!("ok    {part}: {}\n", line(what)),
            Finding::Skipped(why) => format!("skip  {part}: {}\n", line(why)),
            Finding::Doubtful(why) => format!("warn  {part}: {}\n", line(why)),
            Finding::Broken { why, fix } => format!("FAIL  {part}: {}\n      fix: {}\n", line(why), line(fix)),
        })?;
        self.failures += usize::from(matches!(finding, Finding::Broken { .. }));
        Ok(matches!(finding, Finding::Fine(_)))
    }
}
