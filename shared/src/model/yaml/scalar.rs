//! What a scalar means: YAML 1.1 as go-yaml v2 resolves it, and as it then survives kubectl's trip through JSON.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use serde_json::Value;

pub struct Scalar {
    pub text: String,
    pub tag: Option<String>,
    /// Neither quoted nor tagged with a type.
    pub implicit: bool,
    pub double_quoted: bool,
}

enum Resolved {
    Null,
    Bool(bool),
    Integer(i64),
    /// Too large for `Integer`.
    Unsigned(u64),
    Float(f64),
    Text(String),
}

impl Scalar {
    pub fn is_merge_key(&self) -> bool {
        self.text == "<<" && (self.implicit || self.standard_tag() == Some("merge"))
    }

    pub fn to_value(&self) -> Result<Value, String> {
        Ok(match self.resolve()? {
            Resolved::Null => Value::Null,
            Resolved::Bool(flag) => flag.into(),
            Resolved::Integer(integer) => integer.into(),
            Resolved::Unsigned(large) => number(large as f64),
            Resolved::Float(float) if float.is_finite() => number(float),
            Resolved::Float(_) => return Err("JSON has no infinity or NaN; quote the value if it is text".into()),
            Resolved::Text(text) => text.into(),
        })
    }

    pub fn to_key(&self) -> Result<String, String> {
        match self.resolve()? {
            Resolved::Null => Err("a key cannot be null; quote it if it is text".into()),
            Resolved::Unsigned(_) => Err("this key is too large a number; quote it".into()),
            Resolved::Bool(flag) => Ok(flag.to_string()),
            Resolved::Integer(integer) => Ok(integer.to_string()),
            Resolved::Float(float) => Ok(float_key(float as f32)),
            Resolved::Text(text) => Ok(text),
        }
    }

    fn standard_tag(&self) -> Option<&str> {
        self.tag.as_deref()?.strip_prefix("tag:yaml.org,2002:")
    }

    fn resolve(&self) -> Result<Resolved, String> {
        let text = || Resolved::Text(self.text.clone());
        let Some(tag @ ("null" | "bool" | "int" | "float" | "binary" | "timestamp")) = self.standard_tag() else {
            let untyped = self.implicit && self.tag.is_none();
            return Ok(untyped.then(|| plain(&self.text)).flatten().unwrap_or_else(text));
        };
        let resolved = match (tag, plain(&self.text)) {
            ("binary", _) => binary(&self.text).map(Resolved::Text),
            ("timestamp", _) => is_timestamp(&self.text).then(text),
            ("float", Some(Resolved::Integer(integer))) => Some(Resolved::Float(integer as f64)),
            ("null", found @ Some(Resolved::Null))
            | ("bool", found @ Some(Resolved::Bool(_)))
            | ("int", found @ Some(Resolved::Integer(_) | Resolved::Unsigned(_)))
            | ("float", found @ Some(Resolved::Float(_))) => found,
            _ => None,
        };
        resolved.ok_or_else(|| format!("the value is not a valid !!{tag}"))
    }
}

/// A float as the server receives it: Go writes a whole one without a fraction, which makes it an integer.
pub fn number(float: f64) -> Value {
    float.to_string().parse::<i64>().map_or_else(|_| float.into(), Value::from)
}

/// The meaning of an unquoted scalar, unless that is its text. Timestamps stay text.
fn plain(text: &str) -> Option<Resolved> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Resolved::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Resolved::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Resolved::Bool(false),
        ".nan" | ".NaN" | ".NAN" => Resolved::Float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Resolved::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Resolved::Float(f64::NEG_INFINITY),
        _ if text.starts_with('.') => {
            let between_digits = |(at, _): (usize, &str)| {
                [at - 1, at + 1].iter().all(|&side| text.as_bytes().get(side).is_some_and(u8::is_ascii_digit))
            };
            return text.match_indices('_').all(between_digits).then(|| float(&text.replace('_', "")))?;
        }
        _ if text.starts_with(|first: char| first.is_ascii_digit() || first == '+' || first == '-') => {
            let digits = text.replace('_', "");
            return integer(&digits).or_else(|| float(&digits));
        }
        _ => return None,
    })
}

fn integer(text: &str) -> Option<Resolved> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        // go-yaml lets a sign follow this one prefix.
        return i64::from_str_radix(text.strip_prefix("0b")?, 2).ok().map(Resolved::Integer);
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    let signed = if text.starts_with('-') { -i128::from(magnitude) } else { i128::from(magnitude) };
    let large = (unsigned == text).then_some(Resolved::Unsigned(magnitude));
    i64::try_from(signed).ok().map(Resolved::Integer).or(large)
}

/// Rust also reads `inf` and `nan`, and overflows to infinity; to go-yaml those are text.
fn float(text: &str) -> Option<Resolved> {
    text.parse().ok().filter(|float: &f64| float.is_finite()).map(Resolved::Float)
}

/// Go's `%g` of a 32-bit float.
fn float_key(float: f32) -> String {
    let scientific = format!("{float:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => float.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan"),
    }
}

/// The decoded bytes, if they are text. kubectl would garble any others.
fn binary(text: &str) -> Option<String> {
    let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let bytes = GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(text.replace(['\r', '\n'], "")).ok()?;
    String::from_utf8(bytes).ok()
}

fn is_timestamp(text: &str) -> bool {
    let date = text.split(['T', 't', ' ']).next().unwrap_or_default();
    date.find('-') == Some(4) && jiff::civil::Date::strptime("%Y-%m-%d", date).is_ok()
}
