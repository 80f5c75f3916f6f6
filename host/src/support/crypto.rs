//! The one choice of TLS implementation.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// Also installs it for the libraries that ask for the process's default.
pub fn provider() -> Arc<CryptoProvider> {
    // It lacks post-quantum key exchange. The alternative needs a C toolchain and far more memory.
    #[allow(deprecated)]
    let ring = rustls::crypto::ring::default_provider;
    if CryptoProvider::get_default().is_none() {
        ring().install_default().ok();
    }
    CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(ring()))
}
