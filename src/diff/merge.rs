//! The three-way merge of one path.

use bstr::ByteSlice;

use super::text_merge::{MergeInputs, MergedText, has_equal_lines, merge_texts, select_changed_side};
use super::tree_diff::EntryState;
use crate::base::error::Result;
use crate::model::Oid;
use crate::store::ObjectDatabase;
use crate::store::objects::content::MAX_TEXT_CONTENT_BYTES;

#[derive(Debug, PartialEq)]
pub enum MergeResult {
    /// `None` if the path is absent.
    Clean(Option<EntryState>),
    /// A text file with conflict markers.
    Marked(EntryState),
    /// A conflict that markers can't express.
    Unmergeable,
}

/// Each state is `None` if the path is absent.
pub fn merge_entries(
    objects: &ObjectDatabase,
    base: Option<EntryState>,
    ours: Option<EntryState>,
    theirs: Option<EntryState>,
) -> Result<MergeResult> {
    use EntryState::{Directory, File};
    use MergeResult::{Clean, Marked, Unmergeable};
    Ok(match (select_changed_side(base, ours, theirs), base, ours, theirs) {
        (Some(state), ..) => Clean(state),
        (
            _,
            Some(File { id: base_id, mode: base_mode }),
            Some(File { id: our_id, mode: our_mode }),
            Some(File { id: their_id, mode: their_mode }),
        ) => {
            let content = match select_changed_side(base_id, our_id, their_id) {
                None => merge_content(objects, [base_id, our_id, their_id])?,
                Some(id) => Some((id, false)),
            };
            match content.zip(select_changed_side(base_mode, our_mode, their_mode)) {
                Some(((id, false), mode)) => Clean(Some(File { id, mode })),
                Some(((id, true), mode)) => Marked(File { id, mode }),
                None => Unmergeable,
            }
        }
        (_, Some(File { id: base_id, mode: base_mode }), Some(File { id, mode }), None) => {
            let texts = read_texts(objects, [base_id, id])?;
            let is_unedited = texts.is_some_and(|[base, ours]| has_equal_lines(&base, &ours));
            if is_unedited && mode == base_mode { Clean(None) } else { Unmergeable }
        }
        // A directory has no content to conflict over: its descendants are merged individually.
        (_, _, Some(Directory { .. }), Some(Directory { .. }))
        | (_, Some(Directory { .. }), None, Some(Directory { .. })) => Clean(ours),
        (_, Some(Directory { .. }), Some(Directory { .. }), None) => Clean(None),
        _ => Unmergeable,
    })
}

/// `None` if one exceeds `MAX_TEXT_CONTENT_BYTES`.
fn read_texts<const COUNT: usize>(
    objects: &ObjectDatabase,
    ids: [Oid; COUNT],
) -> Result<Option<[Vec<u8>; COUNT]>> {
    let mut texts = [const { Vec::new() }; COUNT];
    for (text, id) in texts.iter_mut().zip(ids) {
        let Some(bytes) = objects.try_read_content(id, MAX_TEXT_CONTENT_BYTES)? else { return Ok(None) };
        *text = bytes;
    }
    Ok(Some(texts))
}

/// `ids` are base, ours and theirs. Returns the merged content's id, and whether it has conflict markers.
fn merge_content(objects: &ObjectDatabase, ids: [Oid; 3]) -> Result<Option<(Oid, bool)>> {
    let Some(texts) = read_texts(objects, ids)? else { return Ok(None) };
    let merged =
        if texts.iter().any(|text| text.contains(&0)) { merge_utf16(&texts)? } else { merge_texts(&texts)? };
    merged.map(|merged| Ok((objects.write_content(&merged.bytes)?, merged.has_markers))).transpose()
}

/// UTF-16 with a byte order mark is merged as text, although Git treats it as binary. Other content that
/// contains a NUL conflicts.
fn merge_utf16(texts: &MergeInputs) -> Result<Option<MergedText>> {
    let Some(bom) =
        [b"\xff\xfe", b"\xfe\xff"].into_iter().find(|bom| texts.iter().all(|text| text.starts_with(*bom)))
    else {
        return Ok(None);
    };
    let convert_byte_order = |unit: u16| if bom[0] == 0xff { unit } else { unit.swap_bytes() };
    let decode_text = |text: &Vec<u8>| {
        let (pairs, []) = text.as_chunks() else { return None };
        let units: Vec<u16> =
            pairs.iter().map(|pair| convert_byte_order(u16::from_le_bytes(*pair))).collect();
        String::from_utf16(&units).ok().filter(|text| !text.contains('\0')).map(String::into_bytes)
    };
    let [Some(base), Some(ours), Some(theirs)] = texts.each_ref().map(decode_text) else { return Ok(None) };
    let encode_text = |text: &[u8]| {
        text.to_str_lossy().encode_utf16().flat_map(|unit| convert_byte_order(unit).to_le_bytes()).collect()
    };
    let merged = merge_texts(&[base, ours, theirs])?;
    Ok(merged.map(|merged| MergedText { bytes: encode_text(&merged.bytes), ..merged }))
}

#[cfg(test)]
mod tests;
