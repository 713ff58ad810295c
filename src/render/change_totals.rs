//! What a row of the history itself changed, as text.

use super::{RenderOptions, TextStyle, escape_text, truncate_to_width};
use crate::api::ChangeTotals;

/// The non-zero counts, as in "edited 2, deleted 598".
pub fn format_change_totals(totals: &ChangeTotals) -> String {
    let ChangeTotals { edited, added, deleted, renamed, external, external_deleted, .. } = *totals;
    let format_counts = |counts: &[(&str, u32)]| -> Vec<_> {
        counts.iter().filter(|(_, count)| *count > 0).map(|(verb, count)| format!("{verb} {count}")).collect()
    };
    let mut parts =
        format_counts(&[("edited", edited), ("added", added), ("deleted", deleted), ("renamed", renamed)]);
    let external_parts =
        format_counts(&[("overwrote", external - external_deleted), ("deleted", external_deleted)]);
    parts.extend((external > 0).then(|| external_parts.join(" and ") + " outside the project"));
    parts.join(", ")
}

/// The counts of a row's changes and of those that it may have made, and the style for them.
pub fn format_row_totals(own: &ChangeTotals, unsure: Option<&ChangeTotals>) -> (String, TextStyle) {
    let own_text = Some(format_change_totals(own)).filter(|text| !text.is_empty());
    let unsure_text = unsure.map(|totals| format!("possibly {}", format_change_totals(totals)));
    let parts: Vec<_> = own_text.into_iter().chain(unsure_text).collect();
    match own.deleted + own.external + unsure.map_or(0, |totals| totals.deleted) {
        _ if parts.is_empty() => ("no changes".into(), TextStyle::Dim),
        0 => (parts.join("; "), TextStyle::Warning),
        _ => (parts.join("; "), TextStyle::Removed),
    }
}

/// `format_row_totals` and some of the paths, styled and truncated to `width`.
pub(super) fn format_row_changes(
    own: &ChangeTotals,
    unsure: Option<&ChangeTotals>,
    width: usize,
    options: &RenderOptions,
) -> String {
    let (counts, style) = format_row_totals(own, unsure);
    let all_totals = || [own].into_iter().chain(unsure);
    let mut paths: Vec<_> = all_totals().flat_map(|totals| &totals.paths).map(escape_text).collect();
    if paths.len() < all_totals().map(ChangeTotals::count_paths).sum() {
        paths.push("…".into());
    }
    let paths = if paths.is_empty() { String::new() } else { format!(": {}", paths.join(", ")) };
    options.apply_style(style, truncate_to_width(&counts, width))
        + &options.apply_style(TextStyle::Dim, truncate_to_width(&paths, width.saturating_sub(counts.len())))
}
