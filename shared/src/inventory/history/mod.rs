//! A set's history: a list of revisions in its record, and their manifests in Secrets beside it.

mod author;
mod revisions;
mod snapshot;
mod storage;

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

pub use self::author::{commit, user};
pub use self::revisions::{Ending, Fault, History, Revision};
pub use self::snapshot::{Snapshot, StoredStage};
pub use self::storage::{HISTORY_LABEL, Place, Storage};

/// Of the list and of the Secrets.
const FORMAT: &str = "2";
/// Its revisions hold only their run's input, and not the whole set.
const FIRST_FORMAT: &str = "1";
/// Far above what any release unpacks to.
const LARGEST_UNPACKED: u64 = 1 << 30;

fn pack(text: &[u8]) -> io::Result<Vec<u8>> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(text)?;
    packer.finish()
}

/// The checksum of gzip shows any damage.
fn unpack(packed: &[u8]) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    GzDecoder::new(packed).take(LARGEST_UNPACKED).read_to_end(&mut text).ok()?;
    Some(text)
}
