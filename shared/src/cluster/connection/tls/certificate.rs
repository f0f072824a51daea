//! The fields of a certificate that Go looks at and webpki does not show. Any version of X.509 is read.

use p521::pkcs8::der::asn1::{AnyRef, GeneralizedTime, UtcTime};
use p521::pkcs8::der::{Decode, Reader, SliceReader};
use rustls::pki_types::UnixTime;
use webpki::Error;

const VERSION_TAG: u8 = 0xa0;
const EXTENSIONS_TAG: u8 = 0xa3;
const TRUE: &[u8] = &[1, 1, 0xff];
/// The encoded object identifiers under 2.5.29, without their last number.
const STANDARD_EXTENSION: &[u8] = &[6, 3, 0x55, 0x1d];
const KEY_USAGE: u8 = 15;
const BASIC_CONSTRAINTS: u8 = 19;
const POLICIES: u8 = 32;
const POLICY_MAPPINGS: u8 = 33;
const POLICY_CONSTRAINTS: u8 = 36;
const EXTENDED_KEY_USAGE: u8 = 37;
const INHIBIT_ANY_POLICY: u8 = 54;
/// Those that Go lets be critical: the above, alternative names, name constraints and CRL distribution points.
const UNDERSTOOD: [u8; 10] = [
    KEY_USAGE,
    BASIC_CONSTRAINTS,
    POLICIES,
    POLICY_MAPPINGS,
    POLICY_CONSTRAINTS,
    EXTENDED_KEY_USAGE,
    INHIBIT_ANY_POLICY,
    17,
    30,
    31,
];
const REQUIRE_EXPLICIT_POLICY_TAG: u8 = 0x80;
const ANY_POLICY: &[u8] = &[6, 4, 0x55, 0x1d, POLICIES, 0];
const SIGNS_CERTIFICATES: u8 = 0b100;
const SERVER_USE: &[u8] = &[6, 8, 0x2b, 6, 1, 5, 5, 7, 3, 1];
const ANY_USE: &[u8] = &[6, 4, 0x55, 0x1d, EXTENDED_KEY_USAGE, 0];

pub struct Certificate<'a> {
    /// All that the issuer signed.
    pub signed: &'a [u8],
    pub public_key: &'a [u8],
    is_version_1: bool,
    serial: &'a [u8],
    validity: Vec<&'a [u8]>,
    /// Each is an identifier, perhaps "critical", and a value.
    extensions: Vec<Vec<&'a [u8]>>,
}

impl<'a> Certificate<'a> {
    pub fn parse(der: &'a [u8]) -> Option<Self> {
        let signed = *parts(der)?.first()?;
        let fields = parts(signed)?;
        let is_version_1 = fields.first()?[0] != VERSION_TAG;
        let [serial, _algorithm, _issuer, validity, _subject, public_key, ref rest @ ..] =
            fields[usize::from(!is_version_1)..]
        else {
            return None;
        };
        let extensions = match rest.iter().find(|field| field[0] == EXTENSIONS_TAG) {
            Some(field) => parts(content(field)?)?.into_iter().map(parts).collect::<Option<_>>()?,
            None => Vec::new(),
        };
        Some(Self {
            signed,
            public_key,
            is_version_1,
            serial: content(serial)?,
            validity: parts(validity)?,
            extensions,
        })
    }

    /// The byte that says `CA:TRUE`, if it says so.
    pub fn authority_flag(&self) -> Option<&'a u8> {
        parts(self.extension(BASIC_CONSTRAINTS)?)?.first().filter(|flag| **flag == TRUE)?.last()
    }

    /// Whether it may sign a server's chain, with this many other authorities between itself and the server.
    pub fn check_as_issuer(&self, below: usize, now: UnixTime) -> Result<(), Error> {
        let [not_before, not_after] = [0, 1].map(|index| time(self.validity.get(index).copied().unwrap_or_default()));
        let usage = self.extension(KEY_USAGE).and_then(content).and_then(|bits| bits.get(1));
        let uses = self.extension(EXTENDED_KEY_USAGE).and_then(parts);
        let constraints = self.extension(BASIC_CONSTRAINTS).and_then(parts).unwrap_or_default();
        let most_below = constraints.get(1).and_then(|length| u8::from_der(length).ok());
        if now < not_before {
            Err(Error::CertNotValidYet { time: now, not_before })
        } else if now > not_after {
            Err(Error::CertExpired { time: now, not_after })
        } else if (!self.is_version_1 && self.authority_flag().is_none())
            || usage.is_some_and(|bits| bits & SIGNS_CERTIFICATES == 0)
            || uses.is_some_and(|uses| !uses.contains(&SERVER_USE) && !uses.contains(&ANY_USE))
        {
            Err(Error::EndEntityUsedAsCa)
        } else if most_below.is_some_and(|most| below > most.into()) {
            Err(Error::PathLenConstraintViolated)
        } else {
            self.check_form()
        }
    }

    /// What Go asks of every certificate of a chain.
    pub fn check_form(&self) -> Result<(), Error> {
        let is_understood = |identifier: &[u8]| matches!(identifier.strip_prefix(STANDARD_EXTENSION), Some([number]) if UNDERSTOOD.contains(number));
        if self.serial.first().is_none_or(|byte| byte & 0x80 != 0) {
            Err(Error::InvalidSerialNumber)
        } else if self
            .extensions
            .iter()
            .any(|extension| extension.get(1) == Some(&TRUE) && !is_understood(extension[0]))
        {
            Err(Error::UnsupportedCriticalExtension)
        } else {
            Ok(())
        }
    }

    fn policies(&self) -> Vec<&'a [u8]> {
        let listed = self.extension(POLICIES).and_then(parts).unwrap_or_default();
        listed.into_iter().filter_map(|policy| parts(policy)?.first().copied()).collect()
    }

    /// Whether it demands a policy of a chain that has this many certificates below it.
    fn demands_a_policy(&self, below: usize) -> bool {
        let constraints = self.extension(POLICY_CONSTRAINTS).and_then(parts).unwrap_or_default();
        let demand = constraints.into_iter().find(|field| field[0] == REQUIRE_EXPLICIT_POLICY_TAG);
        demand.and_then(content).is_some_and(|exempt| matches!(exempt, [count] if usize::from(*count) <= below))
    }

    fn extension(&self, number: u8) -> Option<&'a [u8]> {
        let identifier = [STANDARD_EXTENSION, &[number]].concat();
        content(self.extensions.iter().find(|fields| fields.first() == Some(&&identifier[..]))?.last()?)
    }
}

/// `chain` runs from the server up, without its root. Where Go would follow a mapping of policies, this refuses.
pub fn meets_demanded_policy(chain: &[Certificate<'_>]) -> bool {
    let has = |number: u8| chain.iter().any(|certificate| certificate.extension(number).is_some());
    let allows_any = !has(INHIBIT_ANY_POLICY);
    let is_shared = |policy: &[u8]| {
        let covers = |own: &&[u8]| if *own == ANY_POLICY { allows_any } else { *own == policy };
        chain.iter().all(|certificate| certificate.policies().iter().any(covers))
    };
    !chain.iter().enumerate().any(|(below, certificate)| certificate.demands_a_policy(below))
        || (!has(POLICY_MAPPINGS) && chain.iter().flat_map(Certificate::policies).any(is_shared))
}

fn content(der: &[u8]) -> Option<&[u8]> {
    AnyRef::from_der(der).ok().map(AnyRef::value)
}

/// The elements of a sequence, each with its tag and length.
fn parts(der: &[u8]) -> Option<Vec<&[u8]>> {
    let mut reader = SliceReader::new(content(der)?).ok()?;
    let mut parts = Vec::new();
    while !reader.is_finished() {
        parts.push(reader.tlv_bytes().ok()?);
    }
    Some(parts)
}

/// What cannot be read counts as 1970, and the reader takes nothing earlier.
fn time(der: &[u8]) -> UnixTime {
    let short = UtcTime::from_der(der).map(|time| time.to_unix_duration());
    let either = short.or_else(|_| GeneralizedTime::from_der(der).map(|time| time.to_unix_duration()));
    UnixTime::since_unix_epoch(either.unwrap_or_default())
}
