//! Checks `cosign sign --key` signatures, in both of the layouts that cosign writes. It reads only the module's own
//! repository, and any doubt counts as no signature.

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use oci_client::manifest::OciImageManifest;
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::registry::Repository;
use crate::plugin::Unavailable;

/// How every P-256 public key begins, in DER.
const P256: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
/// Tells a signature from an attestation, which the same key may have made of something unfit to run.
const SIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const MAX_SIGNATURES: usize = 32;
const MAX_PAYLOAD: usize = 256 << 10;

#[derive(Clone, Debug)]
pub struct Key(Vec<u8>);

impl Key {
    pub fn read(path: &str) -> Result<Self> {
        let pem = std::fs::read(path).with_context(|| format!("cannot read {path}"))?;
        let der = SubjectPublicKeyInfoDer::from_pem_slice(&pem).ok();
        let point = der.as_ref().and_then(|der| der.strip_prefix(P256));
        Ok(Self(
            point.context("it is not a P-256 public key, as `cosign generate-key-pair` writes to cosign.pub")?.to_vec(),
        ))
    }
}

/// Succeeds if any of the keys has signed the manifest of this digest.
pub async fn verify(repository: &Repository, digest: &str, keys: &[Key]) -> Result<()> {
    let by_tag = format!("{}.sig", digest.replace(':', "-"));
    for name in std::iter::once(by_tag).chain(repository.referrers().await).take(MAX_SIGNATURES) {
        let Ok(bytes) = repository.manifest(&name).await else { continue };
        let manifest = spawn_blocking(move || serde_json::from_slice::<OciImageManifest>(&bytes).ok()).await?;
        for layer in manifest.iter().flat_map(|manifest| &manifest.layers).take(MAX_SIGNATURES) {
            let Ok(bytes) = repository.blob(layer, MAX_PAYLOAD).await else { continue };
            let annotation = layer.annotations.as_ref().and_then(|all| all.get(SIGNATURE_ANNOTATION)).cloned();
            let (digest, keys) = (digest.to_string(), keys.to_vec());
            if spawn_blocking(move || layer_signs(&bytes, annotation.as_deref(), &digest, &keys)).await? {
                return Ok(());
            }
        }
    }
    // It may be about to be signed.
    bail!(Unavailable(
        "the module has no signature by a key that this host trusts; run `cosign sign --key` on it".into()
    ))
}

fn layer_signs(bytes: &[u8], annotation: Option<&str>, digest: &str, keys: &[Key]) -> bool {
    let signed = |message: &[u8], signature: Option<&str>| {
        let signature = signature.and_then(|signature| BASE64_STANDARD.decode(signature).ok()).unwrap_or_default();
        keys.iter()
            .any(|key| UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &key.0).verify(message, &signature).is_ok())
    };
    let document: Value = serde_json::from_slice(bytes).unwrap_or_default();
    let simple = signed(bytes, annotation) && document["critical"]["image"]["docker-manifest-digest"] == digest;
    simple || envelope_signs(&document["dsseEnvelope"], digest, signed).is_some()
}

fn envelope_signs(envelope: &Value, digest: &str, signed: impl Fn(&[u8], Option<&str>) -> bool) -> Option<()> {
    let (kind, payload) =
        (envelope["payloadType"].as_str()?, BASE64_STANDARD.decode(envelope["payload"].as_str()?).ok()?);
    let message = [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).as_bytes(), &payload].concat();
    envelope["signatures"]
        .as_array()?
        .iter()
        .take(MAX_SIGNATURES)
        .find(|signature| signed(&message, signature["sig"].as_str()))?;
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    statement["subject"]
        .as_array()?
        .iter()
        .find(|subject| subject["digest"]["sha256"].as_str() == digest.strip_prefix("sha256:"))?;
    (statement["predicateType"] == SIGN_PREDICATE).then_some(())
}
