//! Path spellings on file systems that ignore case or Unicode normalization form. Trees store the bytes of
//! the directory listing, and a user, a tool or Git's index may name the same file with other bytes.

use std::fs;
use std::path::Path;

use bstr::{BString, ByteSlice};
use unicode_normalization::UnicodeNormalization;

use crate::base::error::Result;
use crate::model::{Node, Oid, repo_path};
use crate::platform::{IS_CASE_INSENSITIVE, bytes_to_path, path_to_bytes, stat_path_no_follow};
use crate::store::ObjectDatabase;

/// Maps each component of `relative_path` to its spelling in the directory listing. Components that don't
/// exist are unchanged. On a case-sensitive file system an ASCII component costs one `lstat`.
pub fn resolve_spelling(root: &Path, relative_path: &[u8]) -> BString {
    repo_path::iter_components(relative_path).fold(BString::default(), |parent, name| {
        let listed_name = find_listed_name(&root.join(bytes_to_path(&parent)), name);
        repo_path::join_path(&parent, listed_name.as_ref().map_or(name, |listed| listed.as_slice()))
    })
}

/// Whether the parent's listing has exactly this spelling. A `stat` is no proof: FUSE caches attributes per
/// spelling, so it still succeeds after the file was deleted under another one.
pub fn is_path_listed(root: &Path, relative_path: &[u8]) -> bool {
    let (parent, name) = repo_path::split_parent(relative_path);
    list_directory(&root.join(bytes_to_path(parent))).iter().any(|listed| listed == name)
}

/// The entry of `directory` that `name` opens, if it is spelled differently.
fn find_listed_name(directory: &Path, name: &[u8]) -> Option<BString> {
    let stat_entry = |name: &[u8]| stat_path_no_follow(&directory.join(bytes_to_path(name))).ok();
    list_variants(name).iter().find_map(|variant| stat_entry(variant.as_bytes()))?;
    let (inode, folded_name) = (stat_entry(name)?.inode, fold_name(name, true));
    let mut candidates = list_directory(directory);
    candidates.retain(|listed| fold_name(listed, true) == folded_name);
    if candidates.iter().any(|listed| listed == name) {
        return None;
    }
    // Some FUSE file systems report one inode per spelling, so the inode only breaks ties.
    candidates.into_iter().max_by_key(|listed| stat_entry(listed).is_some_and(|stat| stat.inode == inode))
}

fn list_directory(directory: &Path) -> Vec<BString> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.map(|entry| path_to_bytes(entry.file_name().as_ref()).into()).collect()
}

/// Other spellings of `name`, at least one of which exists if the file system ignores case or form.
fn list_variants(name: &[u8]) -> Vec<String> {
    let Ok(text) = name.to_str() else { return Vec::new() };
    let forms = [text.nfc().collect::<String>(), text.nfd().collect()];
    change_case(text).into_iter().chain(forms).filter(|variant| variant != text).collect()
}

fn change_case(text: &str) -> Option<String> {
    let variants = [text.to_ascii_uppercase(), text.to_lowercase(), text.to_uppercase()];
    variants.into_iter().find(|variant| variant != text)
}

/// The form that all spellings of `name` share.
pub fn fold_name(name: &[u8], ignores_case: bool) -> BString {
    match name.to_str() {
        Ok(text) if ignores_case => text.to_uppercase().to_lowercase().nfd().collect::<String>().into(),
        Ok(text) => text.nfd().collect::<String>().into(),
        Err(_) => name.into(),
    }
}

/// Probes the entries of `directory`, or of its nearest ancestor that has a name with a letter.
pub fn is_case_insensitive(directory: &Path) -> bool {
    let probe_directory = |directory: &Path| {
        fs::read_dir(directory).ok()?.flatten().find_map(|entry| {
            let variant = change_case(entry.file_name().to_str()?)?;
            match stat_path_no_follow(&directory.join(&variant)) {
                Ok(_) => Some(!is_path_listed(directory, variant.as_bytes())),
                // An entry that was deleted since the listing proves nothing.
                Err(_) => stat_path_no_follow(&entry.path()).ok().map(|_| false),
            }
        })
    };
    directory.ancestors().find_map(probe_directory).unwrap_or(false)
}

/// Finds the paths in stored trees that the file system treats as equal to one path, which needn't exist.
pub struct SpellingMatcher {
    /// Each component, folded, and whether its directory ignores case.
    components: Vec<(BString, bool)>,
}

impl SpellingMatcher {
    /// `None` if the file system compares every component of `relative_path` byte for byte.
    pub fn new(root: &Path, relative_path: &[u8]) -> Option<SpellingMatcher> {
        let (mut directory, mut components) = (root.to_path_buf(), Vec::new());
        for name in repo_path::iter_components(relative_path) {
            let ignores_case = is_case_insensitive(&directory);
            components.push((fold_name(name, ignores_case), ignores_case));
            directory.push(bytes_to_path(name));
        }
        // Case-sensitive APFS still ignores the normalization form.
        let is_inexact = IS_CASE_INSENSITIVE || components.iter().any(|(_, ignores_case)| *ignores_case);
        is_inexact.then_some(SpellingMatcher { components })
    }

    pub fn find_spellings(&self, objects: &ObjectDatabase, tree: Oid) -> Result<Vec<BString>> {
        let mut matches = vec![(BString::default(), Node::Directory(tree))];
        for (folded_name, ignores_case) in &self.components {
            for (parent, node) in std::mem::take(&mut matches) {
                for (name, child) in &objects.read_tree_or_empty(Some(node))?.entries {
                    if fold_name(name, *ignores_case) == *folded_name {
                        matches.push((repo_path::join_path(&parent, name), *child));
                    }
                }
            }
        }
        Ok(matches.into_iter().map(|(path, _)| path).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folds_case_and_normalization_form() {
        let (composed, decomposed) = ("Caf\u{e9}".as_bytes(), "Cafe\u{301}".as_bytes());
        assert_eq!(fold_name(composed, false), fold_name(decomposed, false));
        assert_eq!(fold_name("CAF\u{c9}".as_bytes(), true), fold_name(decomposed, true));
        assert_ne!(fold_name("CAF\u{c9}".as_bytes(), false), fold_name(decomposed, false));
        assert!(list_variants(composed).iter().any(|variant| variant.as_bytes() == decomposed));
        assert_eq!(list_variants(b"readme.md"), ["README.MD"]);
    }
}
