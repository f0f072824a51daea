//! Which servers we accept. webpki builds and checks the chain; this makes its verdict Go's.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, ServerName, SignatureVerificationAlgorithm, TrustAnchor,
    UnixTime,
};
use rustls::sign::SingleCertAndKey;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, OtherError, SignatureScheme};
use webpki::{EndEntityCert, Error, KeyUsage, RawPublicKeyEntity, VerifiedPath};

use super::Identity;
use super::certificate::{Certificate, meets_demanded_policy};
use super::signatures::SIGNATURES;
use crate::cluster::connection::TransportError;

/// webpki has no error for it, and never gives this one, as we pass it no revocation lists.
const POLICY_NOT_MET: Error = Error::UnsupportedCrlVersion;

#[derive(Debug)]
pub struct Trust {
    insecure: bool,
    /// Both in the same order.
    listed: Vec<CertificateDer<'static>>,
    anchors: Vec<TrustAnchor<'static>>,
}

impl Trust {
    /// The system's roots are slow to load, so they are read only when no authority is given.
    pub fn new(authority: Option<&[u8]>, insecure: bool) -> Result<Arc<Self>, String> {
        let listed = match (authority, insecure) {
            (Some(_), true) => return Err("a certificate authority and insecure-skip-tls-verify conflict".into()),
            (Some(pem), false) => super::certificates(pem).ok_or("the certificate authority is not in PEM form")?,
            (None, true) => Vec::new(),
            (None, false) => rustls_native_certs::load_native_certs().certs,
        };
        let with_anchor = |certificate| {
            let anchor = webpki::anchor_from_trusted_cert(&certificate).ok()?.to_owned();
            Some((certificate, anchor))
        };
        let (listed, anchors) = listed.into_iter().filter_map(with_anchor).unzip();
        Ok(Arc::new(Self { insecure, listed, anchors }))
    }

    pub fn client_config(self: Arc<Self>, identity: Option<&Identity>) -> Result<ClientConfig, rustls::Error> {
        let builder = ClientConfig::builder_with_provider(super::provider().into())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(self);
        Ok(match identity {
            Some(Identity(pair)) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair.clone()))),
            None => builder.with_no_client_auth(),
        })
    }

    fn verify(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        // Go lets a server's certificate say CA:TRUE, and webpki does not. So webpki judges a copy with that one flag
        // cleared, while the issuer's signature is checked against the original.
        let original = Certificate::parse(leaf).ok_or(Error::BadDer)?;
        original.check_form()?;
        let mut copy = leaf.to_vec();
        if let Some(at) = original.authority_flag().and_then(|flag| leaf.element_offset(flag)) {
            copy[at] = 0;
        }
        let copy = CertificateDer::from(copy);
        let signed = [Certificate::parse(&copy).ok_or(Error::BadDer)?.signed, original.signed];
        let algorithms = Vec::from_iter(SIGNATURES.all.iter().map(|&algorithm| OnOriginal { algorithm, signed }));
        let algorithms =
            Vec::from_iter(algorithms.iter().map(|algorithm| algorithm as &dyn SignatureVerificationAlgorithm));

        // A certificate that is itself trusted needs no issuer. webpki looks for one only after all else has passed.
        let is_listed = self.listed.contains(leaf);
        let (anchors, intermediates) = if is_listed { (&[][..], &[][..]) } else { (&self.anchors[..], intermediates) };
        let check = |path: &VerifiedPath<'_>| self.check_issuers(path, now);
        let server = EndEntityCert::try_from(&copy)?;
        let usage = KeyUsage::server_auth();
        match server.verify_for_usage(&algorithms, anchors, intermediates, now, usage, None, Some(&check)) {
            Err(Error::UnknownIssuer) if is_listed => {}
            verdict => drop(verdict?),
        }
        server.verify_is_valid_for_subject_name(name)
    }

    /// webpki takes a trusted certificate for a bare key, and ignores key usage. Go checks every issuer in full.
    fn check_issuers(&self, path: &VerifiedPath<'_>, now: UnixTime) -> Result<(), Error> {
        let root = self.anchors.element_offset(path.anchor()).ok_or(Error::UnknownIssuer)?;
        let intermediates = path.intermediate_certificates().map(|certificate| certificate.der());
        let all = Vec::from_iter(
            [path.end_entity().der()].into_iter().chain(intermediates).chain([self.listed[root].clone()]),
        );
        let chain: Vec<_> =
            all.iter().map(|der| Certificate::parse(der)).collect::<Option<_>>().ok_or(Error::BadDer)?;
        chain[1..].iter().enumerate().try_for_each(|(below, issuer)| issuer.check_as_issuer(below, now))?;
        if meets_demanded_policy(&chain[..chain.len() - 1]) { Ok(()) } else { Err(POLICY_NOT_MET) }
    }
}

#[derive(Debug)]
struct OnOriginal<'a> {
    algorithm: &'static dyn SignatureVerificationAlgorithm,
    /// The signed part of the copy, and of the original.
    signed: [&'a [u8]; 2],
}

impl SignatureVerificationAlgorithm for OnOriginal<'_> {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let [copy, original] = self.signed;
        self.algorithm.verify_signature(key, if message == copy { original } else { message }, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.insecure {
            self.verify(leaf, intermediates, name, now).map_err(refusal)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = public_key(leaf)?.into();
        let key = RawPublicKeyEntity::try_from(&key).map_err(refusal)?;
        let of_scheme = SIGNATURES.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| *algorithms);
        let is_valid =
            algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signed.signature()).is_ok());
        is_valid.then(HandshakeSignatureValid::assertion).ok_or_else(unproven_key)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls13_signature_with_raw_key(message, &public_key(leaf)?.into(), signed, &SIGNATURES)
            .map_err(|_| unproven_key())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        SIGNATURES.supported_schemes()
    }
}

fn public_key(leaf: &[u8]) -> Result<&[u8], rustls::Error> {
    Ok(Certificate::parse(leaf).ok_or_else(|| refusal(Error::BadDer))?.public_key)
}

fn unproven_key() -> rustls::Error {
    in_words("has a key that the server does not hold, or one that we cannot check, such as RSA under 2048 bits".into())
}

fn refusal(error: Error) -> rustls::Error {
    let date = |time: UnixTime| jiff::Timestamp::from_second(time.as_secs() as i64).unwrap_or(jiff::Timestamp::MAX);
    in_words(match error {
        Error::UnknownIssuer => "is signed by an unknown authority".into(),
        Error::InvalidSignatureForPublicKey => {
            "is signed by an unknown authority with a trusted one's name, or with RSA under 2048 bits".into()
        }
        Error::CertExpired { not_after, .. } => format!("or its authority's expired at {}", date(not_after)),
        Error::CertNotValidYet { not_before, .. } => {
            format!("or its authority's is not valid until {}", date(not_before))
        }
        Error::CertNotValidForName(names) => {
            format!("is not valid for {}; it names [{}]", names.expected.to_str(), names.presented.join(", "))
        }
        Error::EndEntityUsedAsCa | Error::PathLenConstraintViolated => {
            "is signed by a certificate that may not vouch for it".into()
        }
        Error::NameConstraintViolation => {
            "is signed by a certificate that may not vouch for its names, or that constrains names other than hosts and addresses, which we cannot check".into()
        }
        POLICY_NOT_MET => "lacks a certificate policy that its authority demands, or has it only by a mapping".into(),
        Error::InvalidSerialNumber => "or its authority's has a negative serial number".into(),
        Error::RequiredEkuNotFoundContext(_) => "or its authority's is not meant for servers (serverAuth)".into(),
        Error::UnsupportedCertVersion => "is of X.509 version 1, which cannot name a host".into(),
        Error::UnsupportedCriticalExtension => "or its authority's has a critical extension that we do not know".into(),
        Error::UnsupportedSignatureAlgorithmContext(_) | Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
            "is signed in a way that we cannot check, such as with SHA-1".into()
        }
        other => format!("is malformed ({other})"),
    })
}

fn in_words(cause: String) -> rustls::Error {
    let error = TransportError::permanent(format!("the server's certificate {cause}"));
    CertificateError::Other(OtherError(Arc::new(error))).into()
}
