//! Replacements that have begun and not ended, written down before the deletion where the next run will look:
//! with the set if the run has one, and otherwise on this machine.

mod stored;

use std::cell::RefCell;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::backup;
use super::set::Set;
use crate::cluster::Api;
use crate::model::catalog::built_in;
use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    #[serde(flatten)]
    pub id: ObjectId,
    /// What the cluster gave the old object and the new one is to keep: node ports, autoscaled replicas.
    pub carried: Value,
    /// The object to create, where the run has no manifest of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<Value>,
}

/// An entry on this machine, which may be used for many clusters.
#[derive(Clone, Serialize, Deserialize)]
struct Note {
    #[serde(flatten)]
    entry: Unfinished,
    /// See [`Journal::place`].
    place: String,
}

pub struct Journal<'a> {
    api: &'a Api,
    set: Option<&'a Set>,
    notes: RefCell<Vec<Note>>,
}

fn directory() -> io::Result<PathBuf> {
    Ok(backup::state_directory()?.join("unfinished"))
}

impl Note {
    fn path(&self) -> io::Result<PathBuf> {
        let digest = Sha256::digest(format!("{} {}", self.place, self.entry.id));
        let name: String = digest.iter().take(16).map(|byte| format!("{byte:02x}")).collect();
        Ok(directory()?.join(name + ".json"))
    }

    fn save(&self) -> io::Result<()> {
        backup::prepare(&directory()?)?;
        let mut temporary = tempfile::NamedTempFile::new_in(directory()?)?;
        temporary.write_all(&serde_json::to_vec(self)?)?;
        temporary.as_file().sync_all()?;
        temporary.persist(self.path()?)?;
        Ok(())
    }
}

impl<'a> Journal<'a> {
    pub fn open(api: &'a Api, set: Option<&'a Set>) -> Self {
        let files = directory().and_then(fs::read_dir).into_iter().flatten().flatten();
        let current = files.filter(|file| !backup::has_expired(file));
        let notes = current.filter_map(|file| serde_json::from_slice(&fs::read(file.path()).ok()?).ok());
        Self { api, set, notes: RefCell::new(notes.collect()) }
    }

    /// The UID of an object's namespace tells its cluster whichever way that is reached. Failing that, the address must.
    async fn place(&self, id: &ObjectId) -> String {
        let name = if id.namespace.is_empty() { "kube-system" } else { &id.namespace };
        let namespace = self.api.get(&built_in("Namespace"), "", name).await.ok().flatten();
        namespace.map_or_else(|| self.api.connection.server.clone(), |namespace| namespace.uid().to_owned())
    }

    async fn note(&self, id: &ObjectId) -> Option<Note> {
        let namesakes: Vec<_> = self.notes.borrow().iter().filter(|note| note.entry.id == *id).cloned().collect();
        let place = if namesakes.is_empty() { return None } else { Box::pin(self.place(id)).await };
        namesakes.into_iter().find(|note| note.place == place)
    }

    pub async fn carried(&self, id: &ObjectId) -> Option<Value> {
        match self.set.and_then(|set| stored::carried(set, id)) {
            None => Some(self.note(id).await?.entry.carried),
            stored => stored,
        }
    }

    /// The objects whose replacement was begun on this machine, in any cluster.
    pub fn begun_here(&self) -> Vec<ObjectId> {
        self.notes.borrow().iter().map(|note| note.entry.id.clone()).collect()
    }

    pub async fn copy(&self, id: &ObjectId) -> Result<Option<Value>, Why> {
        if let Some(set) = self.set
            && let Some(copy) = stored::stored_copy(set, id).await?
        {
            return Ok(Some(copy));
        }
        Ok(self.note(id).await.and_then(|note| note.entry.copy))
    }

    pub async fn begin(&self, entry: Unfinished) -> Result<(), Why> {
        if let Some(set) = self.set
            && stored::begin_replacement(set, &entry).await?
        {
            return Ok(());
        }
        let note = Note { place: self.place(&entry.id).await, entry };
        note.save().map_err(|error| Why::new(Reason::BackupFailed, format!("cannot note its replacement: {error}")))?;
        self.notes.borrow_mut().insert(0, note);
        Ok(())
    }

    /// The object exists again, or is not wanted any more.
    pub async fn end(&self, id: &ObjectId) {
        if let Some(note) = self.note(id).await {
            self.notes.borrow_mut().retain(|other| other.entry.id != *id);
            drop(note.path().and_then(fs::remove_file));
        }
        if let Some(set) = self.set {
            Box::pin(stored::end_replacement(set, id)).await;
        }
    }
}
