//! How much input is too much. `docs/input.md` states these.

const MIB: usize = 1 << 20;
pub const MAX_BYTES: usize = 128 * MIB;
pub const MAX_ALIAS_BYTES: usize = 64 * MIB;
pub const MAX_DEPTH: usize = 100;
/// Parsed, a small map takes eighty times the room of its text, so the size of the text does not bound memory.
pub const MAX_VALUES: usize = 4_000_000;
/// What a map, a document or a result line counts for among the values.
pub const MAP_VALUES: usize = 10;

/// What is left of the limits that all sources share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub bytes: usize,
    pub alias_bytes: usize,
    values: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { bytes: MAX_BYTES, alias_bytes: MAX_ALIAS_BYTES, values: MAX_VALUES }
    }
}

impl Budget {
    pub fn spend_values(&mut self, count: usize) -> Result<(), String> {
        let too_many = || {
            format!("the input has more than the limit of {MAX_VALUES} keys and values, a map counting as {MAP_VALUES}")
        };
        self.values = self.values.checked_sub(count).ok_or_else(too_many)?;
        Ok(())
    }

    /// What falls to one of several texts, by its length.
    pub fn share(&self, length: usize, of: usize) -> Self {
        let part = |all: usize| (all as u64 * length as u64 / of.max(1) as u64) as usize;
        Self { bytes: part(self.bytes), alias_bytes: part(self.alias_bytes), values: part(self.values) }
    }

    /// Spends what was used of a share.
    pub fn settle(&mut self, share: Self, left: Self) {
        self.bytes -= share.bytes - left.bytes;
        self.alias_bytes -= share.alias_bytes - left.alias_bytes;
        self.values -= share.values - left.values;
    }

    /// Counts the values of valid JSON without building them: each follows a comma, a colon or an opening bracket.
    pub fn spend_on_json(&mut self, json: &str) -> Result<(), String> {
        let (mut count, mut in_string) = (0, false);
        let mut bytes = json.bytes();
        while let Some(byte) = bytes.next().filter(|_| count <= self.values) {
            match byte {
                b'\\' => drop(bytes.next()),
                b'"' => in_string = !in_string,
                b'{' if !in_string => count += MAP_VALUES,
                b'[' | b',' | b':' if !in_string => count += 1,
                _ => {}
            }
        }
        self.spend_values(count)
    }
}

pub fn too_large() -> String {
    format!("the input is larger than the limit of {} MiB", MAX_BYTES / MIB)
}

pub fn too_deep() -> String {
    format!("the nesting is deeper than the limit of {MAX_DEPTH} levels")
}

pub fn too_many_aliases() -> String {
    format!("aliases expand to more than the limit of {} MiB", MAX_ALIAS_BYTES / MIB)
}
