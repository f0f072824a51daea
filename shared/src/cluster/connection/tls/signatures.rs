//! The signatures that we can check: ring's, and the ECDSA variants that Go has and ring lacks.

use std::sync::LazyLock;

use p521::ecdsa::signature::hazmat::PrehashVerifier;
use ring::digest::{SHA256, SHA384, SHA512, digest};
use rustls::SignatureScheme;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id};

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

/// TLS 1.3 allows only the first of a scheme's algorithms. In TLS 1.2 a scheme names just the hash.
const ADDED: [(SignatureScheme, &[Algorithm]); 3] = [
    (SignatureScheme::ECDSA_NISTP256_SHA256, &[&Ecdsa(Curve::P521, Hash::Sha256)]),
    (SignatureScheme::ECDSA_NISTP384_SHA384, &[&Ecdsa(Curve::P521, Hash::Sha384)]),
    (
        SignatureScheme::ECDSA_NISTP521_SHA512,
        &[&Ecdsa(Curve::P521, Hash::Sha512), &Ecdsa(Curve::P384, Hash::Sha512), &Ecdsa(Curve::P256, Hash::Sha512)],
    ),
];

pub static SIGNATURES: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
    let ring = super::provider().signature_verification_algorithms;
    let (mut all, mut mapping) = (ring.all.to_vec(), ring.mapping.to_vec());
    for (scheme, added) in ADDED {
        all.extend(added);
        match mapping.iter_mut().find(|(known, _)| *known == scheme) {
            Some((_, algorithms)) => *algorithms = [*algorithms, added].concat().leak(),
            None => mapping.push((scheme, added)),
        }
    }
    WebPkiSupportedAlgorithms { all: all.leak(), mapping: mapping.leak() }
});

#[derive(Debug)]
struct Ecdsa(Curve, Hash);

#[derive(Debug)]
enum Curve {
    P256,
    P384,
    P521,
}

#[derive(Debug)]
enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        // Zeros in front leave the number as it is, and the P-521 verifier refuses a hash as short as SHA-256's.
        let hash = match self.1 {
            Hash::Sha256 => [&[0; 32][..], digest(&SHA256, message).as_ref()].concat(),
            Hash::Sha384 => digest(&SHA384, message).as_ref().to_vec(),
            Hash::Sha512 => digest(&SHA512, message).as_ref().to_vec(),
        };
        macro_rules! verify_on {
            ($curve:ident) => {
                $curve::ecdsa::VerifyingKey::from_sec1_bytes(key)
                    .and_then(|key| key.verify_prehash(&hash, &$curve::ecdsa::Signature::from_der(signature)?))
            };
        }
        let verdict = match self.0 {
            Curve::P256 => verify_on!(p256),
            Curve::P384 => verify_on!(p384),
            Curve::P521 => verify_on!(p521),
        };
        verdict.map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        match self.0 {
            Curve::P256 => alg_id::ECDSA_P256,
            Curve::P384 => alg_id::ECDSA_P384,
            Curve::P521 => alg_id::ECDSA_P521,
        }
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self.1 {
            Hash::Sha256 => alg_id::ECDSA_SHA256,
            Hash::Sha384 => alg_id::ECDSA_SHA384,
            Hash::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}
