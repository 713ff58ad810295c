//! The output of `capsule save` and `capsule list`.

use super::messages::format_first_and_count;
use super::text::{MAX_LISTED_ITEMS, format_truncated_list, get_max_width, pad_to_width};
use super::{
    RenderOptions, TextStyle, escape_text, format_age, format_count, format_size, truncate_to_width,
};
use crate::api::capsule::{CapsuleEntry, CapsuleListing, CapsuleSaved};

const MAX_LABEL_COLUMNS: usize = 30;
const MAX_PATHS_PER_ROW: usize = 3;

pub fn format_saved_capsule(capsule: &CapsuleSaved, options: &RenderOptions) -> String {
    let (id, file_count) = (escape_text(&capsule.id), format_count(capsule.files as usize, "file"));
    let label = capsule.label.as_ref().map_or(String::new(), |label| format!(" \"{}\"", escape_text(label)));
    let mut output = format!(
        "Saved capsule {}{label}: {file_count}, {}.\n",
        options.apply_style(TextStyle::Id, &id),
        format_size(capsule.bytes as u64)
    );
    let omitted: Vec<_> = (capsule.skipped.iter().map(|entry| (&entry.path, entry.reason.as_str())))
        .chain(capsule.staged.iter().map(|path| (path, "its staged changes")))
        .chain(capsule.untracked.iter().map(|path| (path, "untracked")))
        .collect();
    if !omitted.is_empty() {
        output += "Not in the capsule:\n";
        output += &format_truncated_list(&omitted, MAX_LISTED_ITEMS, |(path, reason)| {
            format!("{}: {}", escape_text(path), escape_text(reason))
        });
    }
    output
        + &options.format_tip(&format!(
            "`rewind capsule restore {id}` reverts these changes; `apply` makes them again."
        ))
}

pub fn format_capsule_list(listing: &CapsuleListing, options: &RenderOptions) -> String {
    if listing.capsules.is_empty() {
        return "No capsules yet. `rewind capsule save` keeps the unstaged changes as one.\n".into();
    }
    let format_cells = |capsule: &CapsuleEntry| {
        let paths = capsule.paths.as_deref().unwrap_or_default();
        let shown_paths: Vec<_> = paths.iter().take(MAX_PATHS_PER_ROW).map(escape_text).collect();
        [
            escape_text(capsule.id.as_ref().unwrap_or(&capsule.name)),
            truncate_to_width(&escape_text(capsule.label.as_deref().unwrap_or("-")), MAX_LABEL_COLUMNS),
            escape_text(capsule.root.as_deref().unwrap_or("-")),
            capsule.epoch_ms.map_or("-".into(), |epoch_ms| format_age(epoch_ms, options)),
            format_first_and_count(&shown_paths.join(", "), paths.len() - shown_paths.len()),
        ]
    };
    let rows: Vec<_> = listing.capsules.iter().map(format_cells).collect();
    let widths = [0, 1, 2, 3].map(|column| get_max_width(rows.iter().map(|cells| &cells[column])));
    let format_row = |cells: &[String; 5]| {
        let [id, label, root, age] = [0, 1, 2, 3].map(|column| pad_to_width(&cells[column], widths[column]));
        format!("{}  {label}  {root}  {age}  {}\n", options.apply_style(TextStyle::Id, id), cells[4])
    };
    rows.iter().map(format_row).collect()
}
