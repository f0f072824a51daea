//! Fields: which to send, who owns them, and whether a write would change any. No I/O.

mod applied;
mod by_hand;
mod difference;
mod earlier;
mod frozen;
pub mod helm;
mod leftovers;
mod merge;
mod owners;
mod path;
mod prepare;
mod rewritten;
mod shared;
mod snapshot;

pub use self::applied::is_applied;
pub use self::applied::predict::{fill_defaults, predict};
pub use self::by_hand::{HandEdit, hand_edits};
pub use self::difference::{Difference, FieldName, differences};
pub use self::earlier::earlier_manifest;
pub use self::frozen::{changed_frozen_fields, frozen_fields};
pub use self::leftovers::{Leftover, empty_parents, stale_aliases, suspects, without};
pub use self::merge::{merge, merge_patch};
pub use self::owners::{
    PATCH_MANAGER, entries_patch, former_fields, has_former_managers, has_other_versions, has_same_owners, is_deployer,
    is_kubectl, is_manual, is_ours, managers_of, moved_entries, removals, takeover, without_former_fields,
};
pub use self::path::FieldPath;
pub use self::prepare::prepare;
pub use self::rewritten::rewrite_digest;
pub use self::shared::{beside_others, is_contained, is_placeholder, is_steered, needs_no_write, overwritten_keys};
pub use self::snapshot::{comparable, for_rerun, is_same_content, recreatable, strip_generated_selector};
