//! Objects named by type and name, or by type and selector.

use crate::model::error::Fatal;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Targets {
    /// Pairs of a type and a name.
    Named(Vec<(String, String)>),
    /// Every object of these types that the selector matches.
    Matching { types: Vec<String>, all_namespaces: bool },
}

impl Targets {
    pub fn parse(words: &[String], has_selector: bool, all: bool, all_namespaces: bool) -> Result<Option<Self>, Fatal> {
        let bad = |problem: &str| Err(Fatal::input(problem));
        let Some((first, rest)) = words.split_first() else {
            return if all || all_namespaces {
                bad("--all and -A need a type, as in: deployments --all")
            } else {
                Ok(None)
            };
        };
        let types = || first.split(',').map(str::to_owned);
        let named: Vec<(String, String)> = match words.iter().filter(|word| word.contains('/')).count() {
            0 => types().flat_map(|kind| rest.iter().map(move |name| (kind.clone(), name.clone()))).collect(),
            count if count == words.len() => {
                words.iter().filter_map(|word| word.split_once('/')).map(|(a, b)| (a.into(), b.into())).collect()
            }
            _ => return bad("give either TYPE/NAME… or TYPE NAME…, not a mix of both"),
        };
        let is_malformed = |(kind, name): &(String, String)| {
            kind.is_empty() || matches!(name.as_str(), "" | "." | "..") || name.contains('/')
        };
        match (named.is_empty(), has_selector, all) {
            _ if named.iter().any(is_malformed) => {
                bad("a target has an empty or malformed type or name; is a variable unset?")
            }
            (_, true, true) => bad("--all and -l cannot be combined"),
            (true, false, false) => bad(&format!("which {first}? Give names, a selector with -l, or --all")),
            (true, ..) => Ok(Some(Self::Matching { types: types().collect(), all_namespaces })),
            (false, false, false) if !all_namespaces => Ok(Some(Self::Named(named))),
            (false, ..) => bad("names cannot be combined with -l, --all or -A"),
        }
    }
}
