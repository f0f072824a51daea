//! Keeps a Secret's values, as sent and as stored, out of the answers to a write. Admission sees both, and may quote them.

use std::rc::Rc;

use http::{HeaderValue, Method};
use serde_json::{Value, json};

use super::{Api, Request};
use crate::model::api_error::ApiError;
use crate::model::catalog::built_in;
use crate::model::mask::redact_answer;
use crate::model::object::ObjectId;

const LONGEST_EXCERPT: usize = 225;
/// A shorter one is a toy, such as `admin`, and may be a word of the message.
const SHORTEST_CREDENTIAL: usize = 12;
const WITHHELD: &str = "(its words are withheld: they may quote the Secret, which we could not read)";

#[derive(Default)]
pub(super) struct Mask {
    secrets: Vec<Rc<Value>>,
    /// We do not know what the Secret held.
    is_blind: bool,
}

pub(super) async fn mask_for(api: &Api, request: &Request, may_quote_live: bool) -> Mask {
    let Some(id) = request.about.as_ref().filter(|id| id.is_secret()) else {
        return Mask::default();
    };
    let sent = Rc::new(serde_json::from_slice(&request.body).unwrap_or_default());
    let mut mask = Mask { secrets: request.previous.iter().cloned().chain([sent]).collect(), is_blind: false };
    if may_quote_live && request.method != Method::POST {
        match read_secret(api, id).await {
            Ok(live) => mask.secrets.push(Rc::new(live)),
            Err(error) if error.is_absent() && request.method != Method::DELETE => {}
            Err(_) => mask.is_blind = request.previous.is_none(),
        }
    }
    mask
}

/// One attempt, in the slot of the request that is being answered.
async fn read_secret(api: &Api, id: &ObjectId) -> Result<Value, ApiError> {
    let response = api.open(&Request::get(&built_in("Secret"), &id.namespace, &id.name)).await?;
    serde_json::from_slice(&response.bytes().await?).map_err(|_| ApiError::unexpected("the Secret is unreadable"))
}

impl Mask {
    /// A gateway may quote the request's headers.
    pub(super) fn with_credential(mut self, authorization: Option<HeaderValue>) -> Self {
        let header = authorization.as_ref().and_then(|header| header.to_str().ok()?.split_once(' '));
        let proof = header.map(|(_scheme, proof)| proof).filter(|proof| proof.len() >= SHORTEST_CREDENTIAL);
        self.secrets.extend(proof.map(|proof| Rc::new(json!({"data": {"proof": proof}}))));
        self
    }

    fn redact(&self, text: &str) -> String {
        redact_answer(text, self.secrets.iter().map(Rc::as_ref))
    }

    pub(super) fn warning(&self, text: &str) -> String {
        if self.is_blind { format!("the server gave a warning {WITHHELD}") } else { self.redact(text) }
    }

    pub(super) fn cover(&self, error: &mut ApiError) {
        if self.is_blind {
            error.withhold_denial(WITHHELD);
        }
        error.message = self.redact(&error.message);
        // Only now, as a value that is cut short would not be recognised.
        if error.is_from_a_gateway() {
            error.message.truncate(error.message.floor_char_boundary(LONGEST_EXCERPT));
        }
        error.causes.iter_mut().for_each(|cause| cause.message = self.redact(&cause.message));
    }
}
