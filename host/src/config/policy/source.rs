//! Takes a policy's files out of its ConfigMap, and says what is missing. It does no I/O.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;

use super::{MODULE_KEY, SPEC_KEY, Spec};

#[derive(Clone, Default)]
pub struct Source {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub version: String,
    spec: Option<Vec<u8>>,
    pub module: Option<Arc<[u8]>>,
    other_keys: Vec<String>,
}

impl Source {
    /// kubectl puts a file under `data` or `binaryData` by whether it is UTF-8, so both are read.
    pub fn of(map: ConfigMap) -> Self {
        let text = map.data.into_iter().flatten().map(|(key, value)| (key, value.into_bytes()));
        let binary = map.binary_data.into_iter().flatten().map(|(key, value)| (key, value.0));
        let mut files: std::collections::BTreeMap<_, _> = text.chain(binary).collect();
        Self {
            namespace: map.metadata.namespace.unwrap_or_default(),
            name: map.metadata.name.unwrap_or_default(),
            uid: map.metadata.uid.unwrap_or_default(),
            version: map.metadata.resource_version.unwrap_or_default(),
            spec: files.remove(SPEC_KEY),
            module: files.remove(MODULE_KEY).map(Into::into),
            other_keys: files.into_keys().collect(),
        }
    }

    /// About how many bytes it keeps.
    pub(crate) fn size(&self) -> usize {
        let keys: usize = self.other_keys.iter().map(|key| size_of::<String>() + key.len()).sum();
        keys + self.spec.as_ref().map_or(0, Vec::len) + self.module.as_ref().map_or(0, |module| module.len())
    }

    pub fn text(&self) -> Result<String> {
        let missing = || format!("the ConfigMap has no key {SPEC_KEY}{}", self.found_instead(SPEC_KEY));
        crate::support::yaml::decode(self.spec.as_ref().with_context(missing)?).context(SPEC_KEY)
    }

    /// `policy.yaml`, as written and as read, given that it has exactly one module.
    pub fn spec(&self) -> Result<(String, Spec)> {
        let text = self.text()?;
        let spec = Spec::parse(&text)?;
        match (&spec.module, &self.module) {
            (Some(_), Some(_)) => bail!("the ConfigMap has both {MODULE_KEY} and `module:`; remove one"),
            (None, None) => {
                bail!("the ConfigMap has neither {MODULE_KEY} nor `module:`{}", self.found_instead(MODULE_KEY))
            }
            _ => Ok((text, spec)),
        }
    }

    /// Advice for a file that was probably added under its own name.
    fn found_instead(&self, key: &str) -> String {
        let kind = if key == SPEC_KEY { ".y" } else { ".wasm" };
        let found = self.other_keys.iter().find(|other| other.contains(kind));
        found.map(|other| format!("; rename {other}, as in --from-file={key}={other}")).unwrap_or_default()
    }
}
