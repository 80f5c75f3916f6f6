//! The self-managed certificates, as they are kept in a Secret.
//!
//! The API server trusts the previous, the current and the next certificate at once. A rotation
//! promotes one that has been trusted for a whole period, so no replica can serve an unknown one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::domain::model::{Millis, Time};

#[derive(Clone, Default, PartialEq)]
pub struct Issued(pub BTreeMap<String, ByteString>);

const CURRENT: [&str; 2] = ["tls.crt", "tls.key"];
const NEXT: [&str; 2] = ["next.crt", "next.key"];
const PREVIOUS: &str = "previous.crt";
const NAMES: &str = "names";
const ROTATED_AT: &str = "rotated-at";
/// Allows for an API server whose clock is behind.
const BACKDATING: Duration = Duration::from_secs(3600);

pub fn certified(chain: &[u8], key: &[u8]) -> Result<Arc<CertifiedKey>> {
    let chain =
        CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().ok().context("the certificate is not PEM")?;
    let key = PrivateKeyDer::from_pem_slice(key).ok().context("the key is not PEM")?;
    Ok(Arc::new(CertifiedKey::from_der(chain, key, &crate::support::crypto::provider())?))
}

impl Issued {
    fn get(&self, key: &str) -> &[u8] {
        self.0.get(key).map_or(&[], |value| &value.0)
    }

    fn set(&mut self, key: &str, value: impl Into<Vec<u8>>) {
        self.0.insert(key.into(), ByteString(value.into()));
    }

    /// The certificate and its key, as PEM.
    pub fn current(&self) -> (&[u8], &[u8]) {
        (self.get(CURRENT[0]), self.get(CURRENT[1]))
    }

    pub fn bundle(&self) -> Vec<u8> {
        [self.get(PREVIOUS), self.get(CURRENT[0]), self.get(NEXT[0])].concat()
    }

    pub fn rotated_at(&self) -> Time {
        Time(String::from_utf8_lossy(self.get(ROTATED_AT)).parse().unwrap_or(0))
    }

    /// What should be kept now.
    pub fn renewed(&self, names: &[String], period: Millis, now: Time) -> Result<Self> {
        let age = now.since(self.rotated_at());
        let usable = |keys: [&str; 2]| certified(self.get(keys[0]), self.get(keys[1])).is_ok();
        let sound = self.get(NAMES) == names.join(",").as_bytes() && usable(CURRENT) && usable(NEXT);
        if sound && age < period {
            return Ok(self.clone());
        }
        let mut renewed = Self::default();
        renewed.set(PREVIOUS, self.get(CURRENT[0]));
        if sound && age < period * 2 {
            CURRENT.iter().zip(NEXT).for_each(|(current, next)| renewed.set(current, self.get(next)));
        } else {
            renewed.issue(CURRENT, names, period, now)?;
        }
        renewed.issue(NEXT, names, period, now)?;
        renewed.set(NAMES, names.join(","));
        renewed.set(ROTATED_AT, now.0.to_string());
        Ok(renewed)
    }

    fn issue(&mut self, keys: [&str; 2], names: &[String], period: Millis, now: Time) -> Result<()> {
        let issued_at = SystemTime::UNIX_EPOCH + Duration::from_millis(now.0);
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name.push(DnType::CommonName, format!("offramp {} {}", keys[0], now.0));
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.not_before = (issued_at - BACKDATING).into();
        params.not_after = (issued_at + Duration::from_millis(period * 4) + BACKDATING).into();
        let key = KeyPair::generate()?;
        self.set(keys[0], params.self_signed(&key)?.pem());
        self.set(keys[1], key.serialize_pem());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Time = Time(1_800_000_000_000);

    fn trusts(bundle: &Issued, served: &Issued) -> bool {
        memchr::memmem::find(&bundle.bundle(), served.current().0).is_some()
    }

    #[test]
    fn across_a_rotation_either_bundle_trusts_either_certificate() {
        let names = ["offramp.test".to_string()];
        let before = Issued::default().renewed(&names, 1000, START).unwrap();
        assert!(before.renewed(&names, 1000, START + 999).unwrap() == before);
        let after = before.renewed(&names, 1000, START + 1000).unwrap();
        assert_ne!(before.current(), after.current());
        assert!(trusts(&before, &after) && trusts(&after, &before));
    }

    #[test]
    fn a_damaged_secret_is_issued_afresh() {
        let names = ["offramp.test".to_string()];
        let mut damaged = Issued::default().renewed(&names, 1000, START).unwrap();
        damaged.set("tls.key", "garbage");
        let renewed = damaged.renewed(&names, 1000, START).unwrap();
        assert!(certified(renewed.current().0, renewed.current().1).is_ok());
    }
}
