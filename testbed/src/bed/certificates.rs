//! One certificate for both ends of mutual TLS.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;

use super::Bed;

impl Bed {
    /// Issues a certificate for `app.test`, as `ca.crt`, `tls.crt` and `tls.key` in the bed's folder and in the Secret
    /// `tls`. Every stand-in pod then serves it, and demands one from its clients.
    pub fn require_mutual_tls(&self) {
        let [authority_key, key] = [(); 2].map(|()| KeyPair::generate().expect("a key"));
        let mut issuer = CertificateParams::default();
        issuer.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = issuer.self_signed(&authority_key).expect("a certificate");
        let mut leaf = CertificateParams::new(["app.test".into()]).expect("a name");
        // With passwords on, etcd refuses a client that has a Common Name.
        leaf.distinguished_name = DistinguishedName::new();
        leaf.distinguished_name.push(DnType::OrganizationName, "app");
        let leaf = leaf.signed_by(&key, &Issuer::new(issuer, authority_key)).expect("a certificate");

        let mut roots = rustls::RootCertStore::empty();
        roots.add(authority.der().clone()).expect("an authority");
        let provider = rustls::crypto::CryptoProvider::get_default().expect("a provider");
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build();
        let config = rustls::ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .expect("a version")
            .with_client_cert_verifier(verifier.expect("a verifier"))
            .with_single_cert(vec![leaf.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()));
        self.node.state().tls = Some(Arc::new(config.expect("a key that fits")).into());
        for (name, pem) in [("ca.crt", authority.pem()), ("tls.crt", leaf.pem()), ("tls.key", key.serialize_pem())] {
            self.write(name, pem);
        }
        self.kubectl("create secret generic tls --from-file=ca.crt --from-file=tls.crt --from-file=tls.key").ok();
    }

    /// Leaves a login in the Secret `login`, and lends the namespace's Secrets to the host.
    pub fn lend_login(&self, user: &str, password: &str) {
        let literals = format!("--from-literal=username={user} --from-literal=password={password}");
        self.kubectl(&format!("create secret generic login {literals}")).ok();
        self.lend("secrets");
    }
}
