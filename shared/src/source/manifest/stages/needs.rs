//! Which stages a file has, and which each must follow.

use super::field::Field;
use crate::model::error::Fatal;
use crate::model::text::{bullets, first_few};
use crate::rules::order::stages;

/// A stage as far as the others are concerned.
pub(super) struct Entry<'a> {
    pub field: Field<'a>,
    /// What `needs` and `--stage` call it: its `name`, or else its release.
    pub name: Option<String>,
    pub is_enabled: bool,
}

pub(super) struct Entries<'a>(pub Vec<Entry<'a>>);

impl Entries<'_> {
    /// The places of the enabled stages of this name. It is an error if the file has none, enabled or not.
    pub fn named(&self, name: &str) -> Result<Vec<usize>, String> {
        let named = Vec::from_iter((0..self.0.len()).filter(|&at| self.0[at].name.as_deref() == Some(name)));
        if named.is_empty() {
            let names = first_few(self.0.iter().filter_map(|entry| entry.name.as_ref()), 20);
            let known = if names.is_empty() { "none has a name".into() } else { format!("the names are: {names}") };
            return Err(format!("there is no stage {name}; {known}"));
        }
        Ok(named.into_iter().filter(|&at| self.0[at].is_enabled).collect())
    }

    /// `None` for a stage without `needs`.
    pub fn needs(&self, at: usize) -> Result<Option<Vec<usize>>, Fatal> {
        let needs = self.0[at].field.get("needs");
        let named = |need: &Field| self.named(&need.text()?).map_err(|problem| need.error(problem));
        let all = needs.list()?.iter().map(named).collect::<Result<Vec<_>, _>>()?;
        Ok((!needs.value.is_null()).then(|| all.concat()))
    }

    /// The enabled stages in the order of the file, except that each comes after those that it needs.
    pub fn in_order(&self) -> Result<Vec<usize>, Fatal> {
        let enabled = || (0..self.0.len()).filter(|&at| self.0[at].is_enabled);
        let mut needs = Vec::new();
        for at in 0..self.0.len() {
            needs.push(self.needs(at)?.unwrap_or_else(|| enabled().take_while(|&other| other < at).collect()));
        }
        stages::sort(enabled(), &needs).map_err(|cycle| {
            let name = |at: usize| self.0[at].name.clone().unwrap_or_else(|| format!("stage {}", at + 1));
            let has_needs = |at: usize| !self.0[at].field.get("needs").value.is_null();
            let link = |(&at, &other): (&usize, &usize)| match has_needs(at) {
                true => format!("{} needs {}", name(at), name(other)),
                false => format!("{} has no needs, and so follows {}", name(at), name(other)),
            };
            let links = bullets(cycle.iter().zip(cycle.iter().cycle().skip(1)).map(link));
            let culprit = cycle.iter().copied().find(|&at| has_needs(at)).unwrap_or_default();
            self.0[culprit].field.get("needs").error(format!("the stages wait for each other:{links}"))
        })
    }
}
