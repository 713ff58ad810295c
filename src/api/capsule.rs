//! Results of the capsule commands.

use serde::Serialize;

#[cfg_attr(feature = "node", napi_derive::napi(object))]
#[derive(Clone, Debug, Serialize)]
pub struct CapsuleSaved {
    pub name: String,
    /// A short selector for it.
    pub id: String,
    pub label: Option<String>,
    pub bytes: i64,
    /// How many files the saved patch changes.
    pub files: u32,
    pub skipped: Vec<CapsuleSkipped>,
    /// The paths with staged changes. A capsule has only unstaged ones.
    pub staged: Vec<String>,
    /// The untracked paths, which a capsule never has. A directory ends in a slash.
    pub untracked: Vec<String>,
}

/// A changed file that the capsule doesn't contain.
#[cfg_attr(feature = "node", napi_derive::napi(object))]
#[derive(Clone, Debug, Serialize)]
pub struct CapsuleSkipped {
    pub path: String,
    /// The reason, as a clause: "Git stores it through filter=lfs".
    pub reason: String,
}

#[cfg_attr(feature = "node", napi_derive::napi(object))]
#[derive(Clone, Debug, Default, Serialize)]
pub struct CapsuleEntry {
    pub name: String,
    pub bytes: i64,
    /// A short selector for it. This and the following fields are set only in a listing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The work tree that it was saved in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    #[serde(rename = "epochMs", skip_serializing_if = "Option::is_none")]
    pub epoch_ms: Option<i64>,
    /// The files that it changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paths: Option<Vec<String>>,
}

#[cfg_attr(feature = "node", napi_derive::napi(object))]
#[derive(Clone, Debug, Serialize)]
pub struct CapsuleListing {
    /// Newest first.
    pub capsules: Vec<CapsuleEntry>,
}
