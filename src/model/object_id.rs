//! Git object kinds and ids.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::io::{self, Write};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The discriminants are the type codes of pack entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum ObjectKind {
    Commit = 1,
    Tree = 2,
    Blob = 3,
    Tag = 4,
}

impl ObjectKind {
    pub const ALL: [ObjectKind; 4] =
        [ObjectKind::Commit, ObjectKind::Tree, ObjectKind::Blob, ObjectKind::Tag];

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// The header that precedes an object's bytes when it is hashed or stored as a loose file.
    pub fn format_header(self, size: u64) -> String {
        format!("{} {size}\0", self.as_str())
    }
}

/// An object id. The content id of a chunked file names a tree instead of a blob, and is marked as such, because
/// a directory can't be encoded without knowing which. Comparisons ignore the mark.
#[derive(Clone, Copy, Default)]
pub struct Oid(pub [u8; 20], IsChunked);

type IsChunked = bool;

/// Follows the digits of a chunked content id in JSON.
const CHUNKED_SUFFIX: &str = "+chunks";

impl Oid {
    /// The placeholder for content that wasn't hashed.
    pub const UNKNOWN: Oid = Oid::from_bytes([0; 20]);

    /// An id that isn't marked as chunked. An encoding of content ids must also store `is_chunked`.
    pub const fn from_bytes(bytes: [u8; 20]) -> Oid {
        Oid(bytes, false)
    }

    /// Marks the id of a chunk list as a content id.
    pub fn to_chunked(self) -> Oid {
        Oid(self.0, true)
    }

    pub fn is_chunked(self) -> bool {
        self.1
    }

    pub fn from_content(kind: ObjectKind, bytes: &[u8]) -> Oid {
        let mut hasher = ObjectHasher::new(kind, bytes.len() as u64);
        hasher.update(bytes);
        hasher.finish()
    }

    pub fn parse(hex_digits: impl AsRef<[u8]>) -> Option<Oid> {
        hex::FromHex::from_hex(hex_digits).ok().map(Oid::from_bytes)
    }

    pub fn to_short_hex(self) -> String {
        hex::encode(&self.0[..4])
    }
}

impl PartialEq for Oid {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Oid {}

impl Ord for Oid {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Oid {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Oid {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Oid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Serialize for Oid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let suffix = if self.is_chunked() { CHUNKED_SUFFIX } else { "" };
        serializer.collect_str(&format_args!("{self}{suffix}"))
    }
}

impl<'de> Deserialize<'de> for Oid {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&str>::deserialize(deserializer)?;
        text.strip_suffix(CHUNKED_SUFFIX)
            .map_or_else(|| Oid::parse(text), |hex_digits| Oid::parse(hex_digits).map(Oid::to_chunked))
            .ok_or_else(|| serde::de::Error::custom("expected an object id of 40 hexadecimal digits"))
    }
}

/// SHA-1 with collision mitigation: the two inputs of a crafted collision get different ids.
#[derive(Clone)]
pub struct ObjectHasher(sha1dc::mitigate::Hasher);

impl ObjectHasher {
    pub fn new(kind: ObjectKind, size: u64) -> Self {
        let mut hasher = sha1dc::mitigate::Hasher::default();
        hasher.update(kind.format_header(size).as_bytes());
        ObjectHasher(hasher)
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> Oid {
        Oid::from_bytes(self.0.finalize().unwrap_or_else(|collision| collision.digest()).to_bytes())
    }
}

impl Write for ObjectHasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
