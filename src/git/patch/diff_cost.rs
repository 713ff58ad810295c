//! Decides whether a line diff is affordable. libgit2's diff has no limit and can't be interrupted.
//!
//! The decision counts operations, not time, so the same input always gives the same output.

use bstr::ByteSlice;
use foldhash::HashSet;

/// The search costs about `n * sqrt(n)` steps for `n` lines that occur in both texts.
const MAX_SEARCHED_LINES: usize = 100_000;
/// Texts with more such lines are affordable if the search finishes in this many steps.
const MAX_SEARCH_STEPS: usize = 30_000_000;

/// Whether comparing `old` with `new` by line is within the cost limit.
pub fn is_diff_affordable(old: &[u8], new: &[u8]) -> bool {
    let is_small = |old: &[u8], new: &[u8]| count_lines(old) + count_lines(new) <= MAX_SEARCHED_LINES;
    if old.len() + new.len() <= MAX_SEARCHED_LINES || is_small(old, new) {
        return true;
    }
    let (prefix_length, suffix_length) = measure_common_lines(old, new);
    let [old, new] = [old, new].map(|text| &text[prefix_length..text.len() - suffix_length]);
    if is_small(old, new) {
        return true;
    }
    // A line that is on one side only is discarded before the search.
    let [mut old, mut new] = [old, new].map(hash_lines);
    let [old_set, new_set] = [&old, &new].map(|lines| lines.iter().copied().collect::<HashSet<_>>());
    old.retain(|line| new_set.contains(line));
    new.retain(|line| old_set.contains(line));
    old.len() + new.len() <= MAX_SEARCHED_LINES || is_search_within_limit(&old, &new)
}

fn hash_lines(text: &[u8]) -> Vec<u64> {
    text.lines_with_terminator().map(xxhash_rust::xxh3::xxh3_64).collect()
}

/// Runs the forward search of Myers' algorithm for at most `MAX_SEARCH_STEPS` steps.
fn is_search_within_limit(old: &[u64], new: &[u64]) -> bool {
    let max_distance = (2 * MAX_SEARCH_STEPS).isqrt();
    // The furthest index in `old` on each diagonal. Diagonal `center` has equal indices in both texts.
    let center = max_distance + 1;
    let mut furthest = vec![0; 2 * center + 1];
    let mut step_count = 0;
    for distance in 0..=max_distance {
        for diagonal in (center - distance..=center + distance).step_by(2) {
            let after_deletion = if diagonal == center - distance { 0 } else { furthest[diagonal - 1] + 1 };
            let start = after_deletion.max(furthest[diagonal + 1]);
            let (mut old_index, mut new_index) = (start, start + center - diagonal);
            while old_index < old.len() && new_index < new.len() && old[old_index] == new[new_index] {
                (old_index, new_index) = (old_index + 1, new_index + 1);
            }
            furthest[diagonal] = old_index;
            step_count += 1 + old_index - start;
            if old_index >= old.len() && new_index >= new.len() {
                return true;
            }
        }
        if step_count > MAX_SEARCH_STEPS {
            break;
        }
    }
    false
}

/// Includes a last line that has no terminator.
pub fn count_lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count() + usize::from(text.last().is_some_and(|&byte| byte != b'\n'))
}

/// The byte lengths of a common prefix and a common suffix that consist of whole lines and don't overlap.
pub fn measure_common_lines(old: &[u8], new: &[u8]) -> (usize, usize) {
    let prefix = &old[..crate::git::pack::delta::measure_common_prefix(old, new)];
    let prefix_length = prefix.rfind_byte(b'\n').map_or(0, |index| index + 1);
    let [old, new] = [old, new].map(|text| &text[prefix_length..]);
    let chunk_bytes = 64
        * old.rchunks_exact(64).zip(new.rchunks_exact(64)).take_while(|(left, right)| left == right).count();
    let [old_bytes, new_bytes] = [old, new].map(|text| text.iter().rev().skip(chunk_bytes));
    let length = chunk_bytes + old_bytes.zip(new_bytes).take_while(|(left, right)| left == right).count();
    let suffix_length = old[old.len() - length..].find_byte(b'\n').map_or(0, |index| length - index - 1);
    (prefix_length, suffix_length)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn generate_bits(seed: u64, line_count: usize) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..line_count).flat_map(|_| [random.u8(b'0'..=b'1'), b'\n']).collect()
    }

    #[test]
    fn only_large_texts_with_many_reordered_lines_exceed_the_limit() {
        let old = generate_bits(1, 100_000);
        assert!(!is_diff_affordable(&old, &generate_bits(2, 100_000)));
        assert!(is_diff_affordable(&generate_bits(1, 1000), &generate_bits(2, 1000)));
        assert!(is_diff_affordable(&old, &b"other\n".repeat(100_000)));
        let mut edited = old.clone();
        edited.iter_mut().step_by(2000).for_each(|digit| *digit ^= 1);
        assert!(is_diff_affordable(&old, &edited));
    }
}
