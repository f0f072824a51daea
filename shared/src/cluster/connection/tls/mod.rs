//! TLS as Go judges it, on rustls: whom we trust, and the certificate that we show.

mod certificate;
mod identity;
mod signatures;
mod trust;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

pub use self::identity::Identity;
pub use self::trust::Trust;

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but cross-compiles easily")]
fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Like Go, it passes over a block that it cannot read.
fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let text = String::from_utf8_lossy(pem);
    let starts = Vec::from_iter(text.match_indices("-----BEGIN ").map(|(at, _)| at).chain([text.len()]));
    let blocks = starts.windows(2).map(|ends| &text.as_bytes()[ends[0]..ends[1]]);
    let found = Vec::from_iter(blocks.filter_map(|block| CertificateDer::from_pem_slice(block).ok()));
    (!found.is_empty()).then_some(found)
}
