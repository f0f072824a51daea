//! The API servers that a stages file is for.

use serde_json::Value;

use super::field::Field;
use crate::cluster::connection::{Connection, Url};
use crate::model::error::Fatal;
use crate::model::origin::Origin;

/// Empty if the file is for any.
#[derive(Clone, Default)]
pub struct Servers(Vec<(Url, Origin)>);

impl Servers {
    pub(super) fn read(field: &Field) -> Result<Self, Fatal> {
        let entries = match field.value {
            Value::Array(list) if list.is_empty() => return Err(field.error("server is empty")),
            Value::Array(_) | Value::Null => field.list()?,
            _ => vec![field.typed()],
        };
        let server = |entry: &Field| {
            let url = Url::parse_http(&entry.text()?)
                .ok_or_else(|| entry.error("server must be a URL, such as https://example.org:6443"))?;
            Ok((url, entry.place()))
        };
        entries.iter().map(server).collect::<Result<_, _>>().map(Self)
    }

    pub fn check(&self, connection: &Connection) -> Result<(), Fatal> {
        let address = |url: &Url| {
            (url.is_https(), url.host().to_lowercase(), url.port(), url.uri.path().trim_end_matches('/').to_owned())
        };
        let actual = Url::parse(&connection.server).map(|url| address(&url));
        let Some((_, place)) = self.0.first().filter(|_| self.0.iter().all(|(url, _)| Some(address(url)) != actual))
        else {
            return Ok(());
        };
        let allowed = Vec::from_iter(self.0.iter().map(|(url, _)| url.to_string())).join(" or ");
        Err(place.error(format!(
            "the file is for {allowed}, but the context {} leads to {}",
            connection.context, connection.server
        )))
    }
}
