//! Redacts token-shaped text in prose. Each pass is a linear scan, so there is no start-up cost.

use std::borrow::Cow;
use std::ops::Range;

use super::programs::{FILE_EXTENSIONS, contains_word};

const REDACTED: &str = "[redacted]";

/// Prefixes of API keys. `eyJ` is the base64 of `{"`, which starts a JSON Web Token.
const KEY_PREFIXES: &str = "sk- sk_live_ sk_test_ rk_live_ rk_test_ whsec_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ \
    glpat- xoxa- xoxb- xoxp- xoxr- xoxs- xapp- AKIA ASIA AIza GOCSPX- ya29. npm_ pypi- hf_ dop_v1_ shpat_ SG. \
    hvs. dckr_pat_ sbp_ gsk_ xai- eyJ";
const MIN_KEY_SUFFIX_BYTES: usize = 12;
const MIN_RANDOM_BYTES: usize = 20;

/// Replaces PEM blocks, URL credentials, the values of secret names, API keys and high-entropy words.
pub fn redact_tokens(text: &str) -> String {
    let finders = [find_pem_blocks, find_url_credentials, find_named_values, find_keys, find_random_words];
    let mut text = Cow::Borrowed(text);
    for find_ranges in finders {
        let (mut redacted, mut offset) = (String::new(), 0);
        for range in find_ranges(&text) {
            redacted.extend([&text[offset..range.start], REDACTED]);
            offset = range.end;
        }
        if offset > 0 {
            text = (redacted + &text[offset..]).into();
        }
    }
    text.into_owned()
}

pub(super) fn contains_token(word: &str) -> bool {
    word.len() > MIN_KEY_SUFFIX_BYTES && !(find_keys(word).is_empty() && find_random_words(word).is_empty())
}

fn has_suffix(name: &str, suffixes: &[&str]) -> bool {
    suffixes.iter().any(|suffix| {
        let start = name.len().checked_sub(suffix.len());
        start.is_some_and(|start| name.as_bytes()[start..].eq_ignore_ascii_case(suffix.as_bytes()))
    })
}

fn is_password_name(name: &str) -> bool {
    has_suffix(name, &["password", "passwd", "passphrase", "_pass", "-pass", "_pwd"])
}

pub(super) fn is_secret_name(name: &str) -> bool {
    is_password_name(name)
        || has_suffix(name, &["secret", "token", "_key", "-key", "apikey", "accesskey", "secretkey", "_auth"])
}

/// The maximal runs of bytes that satisfy `is_member`, which must reject every non-ASCII byte.
fn find_runs(text: &str, is_member: impl Fn(u8) -> bool) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut end) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = end + bytes[end..].iter().position(|&byte| is_member(byte))?;
        end = start + bytes[start..].iter().take_while(|&&byte| is_member(byte)).count();
        Some(start..end)
    })
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

/// A block with no footer extends to the end of `text`.
fn find_pem_blocks(text: &str) -> Vec<Range<usize>> {
    let find_end = |offset: usize, marker: &str| Some(offset + text[offset..].find(marker)? + marker.len());
    let (mut ranges, mut end) = (Vec::new(), 0);
    while let Some(start) = text[end..].find("-----BEGIN ").map(|index| end + index) {
        end = find_end(start, "-----END ").and_then(|footer| find_end(footer, "-----")).unwrap_or(text.len());
        ranges.push(start..end);
    }
    ranges
}

fn find_url_credentials(text: &str) -> Vec<Range<usize>> {
    let find_credentials = |(index, separator): (usize, &str)| {
        let start = index + separator.len();
        let url = text[start..].split("://").next()?.split(char::is_whitespace).next()?;
        let authority = url.split('/').next()?;
        // A password may have an unescaped `/`, which `host:3000/@scope` and `host/@scope` must not match.
        let has_password = authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
        let length = authority.rfind('@').or_else(|| url.find('@').filter(|_| has_password))?;
        (length > 0 && &url[..length] != "git").then_some(start..start + length)
    };
    text.match_indices("://").filter_map(find_credentials).collect()
}

/// The values in `password=x`, `"apiKey": "x"`, `--token x`, `the password is x` and `Bearer x`.
fn find_named_values(text: &str) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for name in find_runs(text, is_name_byte) {
        if ranges.last().is_none_or(|previous| previous.end <= name.start)
            && let Some(value) = find_value(&text[name.clone()], &text[name.end..])
        {
            ranges.push(name.end + value.start..name.end + value.end);
        }
    }
    ranges
}

/// The range in `suffix` of the secret that `name` introduces.
fn find_value(name: &str, suffix: &str) -> Option<Range<usize>> {
    const QUOTES: [char; 3] = ['"', '\'', '`'];
    if !is_secret_name(name) && !matches!(name, "Bearer" | "bearer" | "Basic") {
        return None;
    }
    let after_name = suffix.strip_prefix(QUOTES).unwrap_or(suffix).trim_start_matches([' ', '\t']);
    let after_operator =
        after_name.strip_prefix(['=', ':']).map(|text| text.trim_start_matches(['=', '>', ':']));
    let after_verb = ["is ", "to "].iter().find_map(|verb| after_name.strip_prefix(verb));
    let value = after_operator.or(after_verb).or(suffix.strip_prefix(' '))?.trim_start_matches([' ', '\t']);
    let start = suffix.len() - value.len();
    if let Some(quote) = value.chars().next().filter(|c| QUOTES.contains(c))
        && (after_operator.is_some() || name.starts_with("--") || is_password_name(name))
    {
        let length = value[1..].find([quote, '\n']).unwrap_or(value.len() - 1);
        return (length > 0).then_some(start + 1..start + 1 + length);
    }
    let value = value.split(char::is_whitespace).next()?;
    let is_assigned = suffix.starts_with('=')
        || name.starts_with("--")
        || after_operator.is_some() && (is_password_name(name) || !name.contains(char::is_lowercase));
    // In prose such as `the token is invalid`, only a word with digits and letters counts as a value.
    let is_unlike_prose = value.len() >= 6
        && value.contains(|c: char| c.is_ascii_digit())
        && value.contains(char::is_alphabetic);
    let is_redacted = value.trim_start_matches(QUOTES).starts_with(REDACTED);
    (!value.is_empty() && !is_redacted && (is_assigned || is_unlike_prose))
        .then_some(start..start + value.len())
}

fn find_keys(text: &str) -> Vec<Range<usize>> {
    let is_key = |word: &str| {
        let mut suffixes = KEY_PREFIXES.split(' ').filter_map(|prefix| word.strip_prefix(prefix));
        // Identifiers such as `npm_config_registry` have only lowercase letters.
        suffixes.any(|suffix| {
            suffix.len() >= MIN_KEY_SUFFIX_BYTES
                && suffix.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
        })
    };
    find_runs(text, |byte| is_name_byte(byte) || byte == b'.')
        .map(|run| run.start..run.start + text[run].trim_end_matches('.').len())
        .filter(|run| run.len() > MIN_KEY_SUFFIX_BYTES && is_key(&text[run.clone()]))
        .collect()
}

fn find_random_words(text: &str) -> Vec<Range<usize>> {
    let is_path = |run: &Range<usize>| {
        let extension = text[run.end..]
            .strip_prefix('.')
            .and_then(|suffix| suffix.split(|c: char| !c.is_alphanumeric()).next());
        let directory =
            text[run.clone()].trim_start_matches('/').split_once('/').map_or("", |(first, _)| first);
        // After a `.`, the first component is the end of a host name, and a URL's path can be a credential.
        let is_in_url = text[..run.start].ends_with(['.', ':']);
        extension.is_some_and(|extension| contains_word(FILE_EXTENSIONS, extension))
            || !is_in_url && directory.len() >= 3 && directory.bytes().all(|byte| byte.is_ascii_lowercase())
    };
    find_runs(text, |byte| is_name_byte(byte) || byte == b'+' || byte == b'/')
        .filter(|run| run.len() >= MIN_RANDOM_BYTES && is_random(&text[run.clone()]) && !is_path(run))
        .collect()
}

/// Random text changes between lowercase, uppercase and digits more often than identifiers do, and has
/// fewer vowels.
fn is_random(word: &str) -> bool {
    let is_hex = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
    // Words, numbers, the groups of a UUID, and abbreviated or full commit ids.
    let is_ordinary = |part: &&str| {
        part.bytes().all(|byte| byte.is_ascii_lowercase())
            || part.bytes().all(|byte| byte.is_ascii_digit())
            || is_hex(part) && matches!(part.len(), 0..=20 | 40 | 64)
    };
    let (mut length, mut transition_count, mut letter_count, mut vowel_count) = (0, 0, 0, 0);
    for part in word.split(['/', '+', '-', '_']).filter(|part| !is_ordinary(part)) {
        if is_hex(part) {
            return true;
        }
        let is_transition = |pair: &&[u8]| {
            pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()
        };
        length += part.len();
        transition_count += part.as_bytes().windows(2).filter(is_transition).count();
        letter_count += part.bytes().filter(u8::is_ascii_alphabetic).count();
        vowel_count += part.bytes().filter(|byte| b"aeiouAEIOU".contains(byte)).count();
    }
    let min_transition_percent = match vowel_count * 100 / letter_count.max(1) {
        ..20 => 14,
        20..30 => 21,
        _ => 33,
    };
    length >= MIN_RANDOM_BYTES && transition_count * 100 >= length * min_transition_percent
}
