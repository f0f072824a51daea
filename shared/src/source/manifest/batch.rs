//! Parses files side by side. A bundle with CRDs takes longer to parse than to compare with the cluster.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::text::Reader;
use crate::model::error::Fatal;

/// musl's allocator has one lock for all threads.
const THREADS: usize = if cfg!(target_env = "musl") { 1 } else { 4 };
/// Files are gathered up to this size, and below the other they are not worth a thread.
const FULL: usize = 16 << 20;
const WORTH_SHARING: usize = 64 << 10;

/// Files that have been read, and not yet parsed.
#[derive(Default)]
pub(super) struct Batch {
    files: Vec<(String, Vec<u8>)>,
    size: usize,
}

impl Batch {
    pub(super) fn push(&mut self, name: String, bytes: Vec<u8>) {
        self.size += bytes.len();
        self.files.push((name, bytes));
    }

    pub(super) fn is_full(&self) -> bool {
        self.size >= FULL
    }

    /// The outcome is that of adding one file after another, which is what is done after any error.
    pub(super) fn add_to(self, reader: &mut Reader) -> Result<(), Fatal> {
        let Some(parts) = self.parse_apart(reader) else {
            return self.files.into_iter().try_for_each(|(name, bytes)| reader.add(&bytes, &name));
        };
        let whole = reader.budget;
        for ((_, bytes), part) in self.files.iter().zip(parts) {
            reader.budget.settle(whole.share(bytes.len(), self.size), part.budget);
            reader.append(part);
        }
        Ok(())
    }

    /// Each file gets its share of the limits, so that together they stay within them.
    fn parse_apart(&self, reader: &Reader) -> Option<Vec<Reader>> {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(THREADS).min(self.files.len());
        if threads < 2 || !(WORTH_SHARING..2 * FULL).contains(&self.size) {
            return None;
        }
        let (next, parts) = (AtomicUsize::new(0), Vec::from_iter(self.files.iter().map(|_| OnceLock::new())));
        let work = || loop {
            let at = next.fetch_add(1, Relaxed);
            let Some((name, bytes)) = self.files.get(at) else { return };
            let mut part = Reader::new(reader.accept);
            part.budget = reader.budget.share(bytes.len(), self.size);
            if part.add(bytes, name).is_err() {
                return next.store(self.files.len(), Relaxed);
            }
            parts[at].get_or_init(|| part);
        };
        thread::scope(|scope| {
            // Where no thread can be had, this one does it all.
            (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
            work();
        });
        parts.into_iter().map(OnceLock::into_inner).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::text::Accept;
    use super::*;
    use crate::model::limits::Budget;

    fn file(number: usize) -> String {
        let filler = "#".repeat(WORTH_SHARING >> (number % 8));
        format!("{filler}\napiVersion: v1\nkind: ConfigMap\nmetadata: &m {{name: c{number}}}\ndata: *m\n")
    }

    /// The places of the documents and what is left of the limits, or the error.
    fn outcome(texts: &[String], budget: Budget, is_batched: bool) -> Result<(Vec<String>, Budget), String> {
        let (mut reader, mut batch) = (Reader::new(Accept::Manifests), Batch::default());
        reader.budget = budget;
        for (number, text) in texts.iter().enumerate() {
            batch.push(format!("{number}.yaml"), text.clone().into());
            if !is_batched {
                std::mem::take(&mut batch).add_to(&mut reader).map_err(|fatal| fatal.message)?;
            }
        }
        batch.add_to(&mut reader).map_err(|fatal| fatal.message)?;
        Ok((reader.loaded.documents.iter().map(|it| it.origin.to_string()).collect(), reader.budget))
    }

    #[test]
    fn order_limits_and_errors_are_those_of_one_file_after_another() {
        let mut texts = Vec::from_iter((0..20).map(file));
        let scant = |alias_bytes| Budget::default().share(alias_bytes, Budget::default().alias_bytes);
        assert_eq!(outcome(&texts, Budget::default(), true).unwrap().0.len(), 20);
        for budget in [Budget::default(), scant(200_000), scant(1000)] {
            assert_eq!(outcome(&texts, budget, true), outcome(&texts, budget, false));
        }
        (texts[8], texts[9]) = (file(8) + "a: [", "b: {".into());
        assert!(outcome(&texts, Budget::default(), true).unwrap_err().starts_with("8.yaml:6"));
    }
}
