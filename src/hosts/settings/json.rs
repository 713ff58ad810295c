//! Reads JSON settings, and edits them in place, preserving their formatting and comments.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstObject, CstRootNode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::editor::{BOM, EditResult};
use crate::api::Finding;

const LENIENT_SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// The syntax that a host accepts.
pub enum Dialect {
    Standard,
    WithBom,
    WithComments,
    WithBomAndComments,
}

/// Applies `edit` to the root object. Blank `text` counts as an empty object.
pub fn edit_root(text: &str, edit: impl FnOnce(&CstObject) -> anyhow::Result<()>) -> EditResult {
    let document = CstRootNode::parse(text, &LENIENT_SYNTAX)?;
    edit(&document.object_value_or_create().context("it isn't a JSON object")?)?;
    Ok(document.to_string())
}

/// Like [`edit_root`], but `remove` returns the number of removed entries. If that is 0, `text` is unchanged.
pub fn prune_root(text: &str, remove: impl FnOnce(&CstObject) -> usize) -> EditResult {
    let mut removed_count = 0;
    let pruned_text = edit_root(text, |root| {
        removed_count = remove(root);
        Ok(())
    })?;
    Ok(if removed_count > 0 { pruned_text } else { text.into() })
}

pub fn get_or_create_object(parent: &CstObject, key: &str) -> anyhow::Result<CstObject> {
    check_unique_key(parent, key)?;
    parent.object_value_or_create(key).with_context(|| format!("`{key}` isn't an object"))
}

pub fn get_or_create_array(parent: &CstObject, key: &str) -> anyhow::Result<CstArray> {
    check_unique_key(parent, key)?;
    parent.array_value_or_create(key).with_context(|| format!("`{key}` isn't an array"))
}

/// With a duplicate key, an edit would change the first value, while hosts read the last.
fn check_unique_key(parent: &CstObject, key: &str) -> anyhow::Result<()> {
    let properties = parent.properties();
    let count = properties.iter().filter(|property| property.decoded_name().as_deref() == Some(key)).count();
    ensure!(count <= 1, "`{key}` appears twice");
    Ok(())
}

/// Removes `key` if its value is an empty array or object that contains no comment.
pub fn remove_if_empty(parent: &CstObject, key: &str) {
    if let Some(property) = parent.get(key)
        && property.value().is_some_and(|value| is_empty(&value.to_string()))
    {
        property.remove();
    }
}

/// Whether `text` is blank, `{}` or `[]`.
pub fn is_empty(text: &str) -> bool {
    matches!(text.split_whitespace().collect::<String>().as_str(), "" | "{}" | "[]")
}

/// Returns null if the file is missing, unreadable or invalid.
pub fn read_or_null(path: &Path) -> Value {
    let text = fs::read_to_string(path).unwrap_or_default();
    CstRootNode::parse(text.trim_start_matches(BOM), &LENIENT_SYNTAX)
        .ok()
        .and_then(|document| document.to_serde_value())
        .unwrap_or_default()
}

/// Parses a file as its host does. A missing or blank file is `None`, because `install` fills it.
pub fn read_strict<T: DeserializeOwned>(
    path: &Path,
    host_title: &str,
    dialect: Dialect,
) -> Result<Option<T>, Finding> {
    let Some(text) = fs::read_to_string(path).ok().filter(|text| !text.trim().is_empty()) else {
        return Ok(None);
    };
    parse_strict(&text, dialect).map_err(|error| Finding::from_read_error(host_title, path, error))
}

fn parse_strict<T: DeserializeOwned>(text: &str, dialect: Dialect) -> anyhow::Result<Option<T>> {
    let allow_bom = matches!(dialect, Dialect::WithBom | Dialect::WithBomAndComments);
    ensure!(allow_bom || !text.starts_with(BOM), "it starts with a byte-order mark");
    let allow_comments = matches!(dialect, Dialect::WithComments | Dialect::WithBomAndComments);
    let syntax = ParseOptions { allow_comments, allow_trailing_commas: false, ..LENIENT_SYNTAX };
    let document = CstRootNode::parse(text.trim_start_matches(BOM), &syntax)?;
    Ok(document.to_serde_value().map(serde_json::from_value).transpose()?)
}
