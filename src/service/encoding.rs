//! Splits a result into chunks, each small enough to parse in one iteration of the host's event loop.
//!
//! The first chunk is `{ value }` or `{ error }` as JSON. Each later one is `[path, items]`, to append to the
//! long array at `path`, or `[path]`, followed by a chunk of plain text for the long string at `path`.

use std::mem::take;

use serde::Serialize;
use serde_json::Value;

use crate::agent::json::build_error_json;
use crate::base::error::Error;

const ITEMS_PER_CHUNK: usize = 200;
/// V8 allocates a string of this size where its garbage collector never copies it.
const TEXT_BYTES_PER_CHUNK: usize = 256 << 10;

pub fn encode_value(value: Value) -> Vec<String> {
    split_into_chunks(Value::Object([("value".into(), value)].into_iter().collect()))
}

pub fn encode_error(error: &Error) -> Vec<String> {
    split_into_chunks(build_error_json(error))
}

/// The TypeScript types declare a missing value as an absent field.
pub fn remove_null_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(remove_null_fields);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_null_fields),
        _ => {}
    }
}

fn split_into_chunks(mut value: Value) -> Vec<String> {
    remove_null_fields(&mut value);
    let mut long_values = Vec::new();
    extract_long_values(&mut value, &mut Vec::new(), &mut long_values);
    let mut chunks = vec![to_json(&value)];
    for (path, long_value) in long_values.iter().rev() {
        let slices = long_value.as_array().into_iter().flat_map(|items| items.chunks(ITEMS_PER_CHUNK));
        chunks.extend(slices.map(|items| to_json(&(path, items))));
        let mut text = long_value.as_str().unwrap_or_default();
        while !text.is_empty() {
            let (chunk, rest) = text.split_at(text.floor_char_boundary(TEXT_BYTES_PER_CHUNK));
            chunks.extend([to_json(&[path]), chunk.into()]);
            text = rest;
        }
    }
    chunks
}

/// Empties each long array and string, and moves it to `long_values`, children before their parents.
fn extract_long_values(value: &mut Value, path: &mut Vec<Value>, long_values: &mut Vec<(Vec<Value>, Value)>) {
    let mut visit_child = |key: Value, child: &mut Value| {
        path.push(key);
        extract_long_values(child, path, long_values);
        path.pop();
    };
    match value {
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, field)| visit_child(key.as_str().into(), field));
        }
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| visit_child(index.into(), item));
            if items.len() > ITEMS_PER_CHUNK {
                long_values.push((path.clone(), take(items).into()));
            }
        }
        Value::String(text) if text.len() > TEXT_BYTES_PER_CHUNK => {
            long_values.push((path.clone(), take(text).into()));
        }
        _ => {}
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("JSON values serialise")
}
