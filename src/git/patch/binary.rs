//! Decodes binary hunks: base 85, then zlib, then optionally a Git delta.

use super::parse::{BinaryHunk, create_malformed_error};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::git::pack::delta;
use crate::git::pack::zlib::inflate_buffer;

/// The limit on the total decoded size of a capsule's binary hunks. A delta of a few kilobytes can expand to terabytes.
pub const MAX_INFLATED_BYTES: usize = 256 << 20;

const ALPHABET: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const INVALID_DIGIT: u8 = u8::MAX;
const DIGITS: [u8; 256] = {
    let (mut digits, mut value) = ([INVALID_DIGIT; 256], 0);
    while value < ALPHABET.len() {
        digits[ALPHABET[value] as usize] = value as u8;
        value += 1;
    }
    digits
};

pub fn create_inflation_limit_error() -> Error {
    Error::new(
        ErrorCode::Limit,
        "The total size of the capsule's files exceeds the limit of 256 MiB.",
        Hint::SaveLargeFiles,
    )
}

/// Applies `hunk` to `base`. Adds each buffer's size to `inflated_bytes`, and checks the limit, before allocating it.
pub fn apply_binary_hunk(hunk: &BinaryHunk, base: &[u8], inflated_bytes: &mut usize) -> Result<Vec<u8>> {
    let mut reserve_bytes = |size: usize| {
        *inflated_bytes = inflated_bytes.saturating_add(size);
        if *inflated_bytes > MAX_INFLATED_BYTES { Err(create_inflation_limit_error()) } else { Ok(()) }
    };
    let create_damaged_error = || create_malformed_error("its binary data is damaged");
    reserve_bytes(hunk.inflated_size)?;
    let data = decode_base85(&hunk.base85)
        .and_then(|zlib| inflate_buffer(&zlib, hunk.inflated_size as u64))
        .ok_or_else(create_damaged_error)?;
    if !hunk.is_delta {
        return Ok(data);
    }
    let mut instructions = data.as_slice();
    let (_, size) = delta::read_sizes(&mut instructions).ok_or_else(create_damaged_error)?;
    // `data` is freed after this call, so its size counts toward the result's.
    reserve_bytes(size.saturating_sub(data.len()))?;
    delta::execute_instructions(base, instructions, size).ok_or_else(create_damaged_error)
}

fn decode_base85(lines: &[&[u8]]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for line in lines {
        let (length, groups) = match line.split_first()? {
            (character @ b'A'..=b'Z', groups) => (usize::from(character - b'A') + 1, groups),
            (character @ b'a'..=b'z', groups) => (usize::from(character - b'a') + 27, groups),
            _ => return None,
        };
        if groups.len() != length.div_ceil(4) * 5 {
            return None;
        }
        let end = bytes.len() + length;
        for group in groups.chunks(5) {
            let word = group.iter().try_fold(0u32, |word, &character| {
                let digit = Some(DIGITS[usize::from(character)]).filter(|digit| *digit != INVALID_DIGIT)?;
                word.checked_mul(85)?.checked_add(digit.into())
            })?;
            bytes.extend(word.to_be_bytes());
        }
        bytes.truncate(end);
    }
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn apply_delta(delta: &[u8], base: &[u8]) -> Result<Vec<u8>> {
        let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        zlib.write_all(delta).unwrap();
        let line = |byte: &u8| {
            let digit = |exponent| ALPHABET[((u32::from(*byte) << 24) / 85u32.pow(exponent) % 85) as usize];
            [b'A', digit(4), digit(3), digit(2), digit(1), digit(0)]
        };
        let lines: Vec<_> = zlib.finish().unwrap().iter().map(line).collect();
        let base85 = lines.iter().map(|line| &line[..]).collect();
        apply_binary_hunk(&BinaryHunk { is_delta: true, inflated_size: delta.len(), base85 }, base, &mut 0)
    }

    #[test]
    fn delta_is_bounded_by_base_and_declared_size() {
        assert_eq!(apply_delta(&[3, 3, 0x91, 1, 2, 1, b'!'], b"abc").unwrap(), b"bc!");
        for delta in [&[3, 3, 0x91, 1, 3][..], &[3, 1, 0x90, 3], &[3, 9, 0x90, 3], &[3, 1, 0], &[0xff; 12]] {
            assert_eq!(apply_delta(delta, b"abc").unwrap_err().code, ErrorCode::Capsule);
        }
    }

    #[test]
    fn delta_with_terabyte_result_is_rejected() {
        let error = apply_delta(&[3, 0x80, 0x80, 0x80, 0x80, 0x80, 0x20, 0x90, 3], b"abc").unwrap_err();
        assert_eq!(error.code, ErrorCode::Limit);
    }
}
