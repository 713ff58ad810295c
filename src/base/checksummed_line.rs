//! JSON lines with a checksum, as the history log and the journal store them.

/// Prefixes `json` with its CRC-32 in hex and a space, and appends a newline.
pub fn encode_line(json: &str) -> String {
    format!("{:08x} {json}\n", crc32fast::hash(json.as_bytes()))
}

/// `line` excludes the newline. `None` if the checksum or the JSON is invalid.
pub fn parse_line<T: serde::de::DeserializeOwned>(line: &[u8]) -> Option<T> {
    let (checksum, json) = line.split_first_chunk::<9>()?;
    let checksum: [u8; 4] = hex::FromHex::from_hex(&checksum[..8]).ok()?;
    (crc32fast::hash(json) == u32::from_be_bytes(checksum)).then(|| serde_json::from_slice(json).ok())?
}
