//! MCP's JSON-RPC messages, for the stateless revision and for those that begin with `initialize`.

use serde_json::{Map, Value, json};

use super::tools;

pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// Each request of this revision has its version in `_meta`.
const STATELESS_VERSION: &str = "2026-07-28";
/// Newest first. 2025-03-26 is omitted, because it alone requires batches.
const HANDSHAKE_VERSIONS: [&str; 3] = ["2025-11-25", "2025-06-18", "2024-11-05"];
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const SERVER_INFO_KEY: &str = "io.modelcontextprotocol/serverInfo";
const CACHE_LIFETIME_MS: u32 = 3_600_000;
const INSTRUCTIONS: &str = "rewind keeps checkpoints of this project's files, including what shell commands \
    deleted or overwrote. Show the user a plan, and get their agreement, before you confirm it.";

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const UNSUPPORTED_VERSION: i32 = -32022;

pub enum Action {
    Ignore,
    Respond(Value),
    /// Cancels the request with this id.
    Cancel(Value),
    CallTool(ToolCall),
}

pub struct ToolCall {
    pub id: Value,
    pub tool: &'static str,
    pub arguments: Map<String, Value>,
    is_stateless: bool,
}

impl ToolCall {
    pub fn create_response(&self, result: Value) -> Value {
        create_response(&self.id, result, self.is_stateless)
    }
}

pub fn handle_message(line: &[u8]) -> Action {
    let reject = |id: &Value, code, message: &str| Action::Respond(create_error(id, code, message));
    if line.len() > MAX_MESSAGE_BYTES {
        let message = format!("The message is over {} MiB.", MAX_MESSAGE_BYTES >> 20);
        return reject(&Value::Null, INVALID_REQUEST, &message);
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    let message: Value = match serde_json::from_slice(line) {
        Ok(message) => message,
        Err(_) if line.is_empty() => return Action::Ignore,
        Err(error) => return reject(&Value::Null, PARSE_ERROR, &format!("The line isn't JSON: {error}.")),
    };
    let id = message.get("id").filter(|id| id.is_string() || id.is_number());
    let (method, params) =
        (message["method"].as_str().filter(|_| message["jsonrpc"] == "2.0"), &message["params"]);
    match (method, id) {
        (Some(method), Some(id)) => handle_request(id, method, params),
        (Some("notifications/cancelled"), None) => Action::Cancel(params["requestId"].clone()),
        (Some(_), None) if message.get("id").is_none() => Action::Ignore,
        // This server sends no request, but a response must never be answered.
        (None, _) if message.get("result").or(message.get("error")).is_some() => Action::Ignore,
        _ => reject(
            id.unwrap_or(&Value::Null),
            INVALID_REQUEST,
            "A request must be one JSON-RPC 2.0 object, with a `method` and a string or number as its `id`.",
        ),
    }
}

fn handle_request(id: &Value, method: &str, params: &Value) -> Action {
    let reject = |code, message: &str| Action::Respond(create_error(id, code, message));
    let metadata = &params["_meta"];
    let is_stateless =
        method == "server/discover" || method != "initialize" && metadata.get(VERSION_KEY).is_some();
    if is_stateless {
        if let Some(version) = metadata[VERSION_KEY].as_str().filter(|version| *version != STATELESS_VERSION)
        {
            let mut response = create_error(id, UNSUPPORTED_VERSION, "Unsupported protocol version");
            response["error"]["data"] = json!({ "supported": [STATELESS_VERSION], "requested": version });
            return Action::Respond(response);
        }
        if !metadata[VERSION_KEY].is_string() || !metadata[CAPABILITIES_KEY].is_object() {
            return reject(
                INVALID_PARAMS,
                &format!("`_meta` must have {VERSION_KEY} and {CAPABILITIES_KEY}."),
            );
        }
    }
    let mut result = match method {
        "initialize" => {
            let Some(requested_version) = params["protocolVersion"].as_str() else {
                return reject(INVALID_PARAMS, "`protocolVersion` must be a string.");
            };
            // A client is likelier to support an older version than a newer one.
            let version = HANDSHAKE_VERSIONS.into_iter().find(|version| *version <= requested_version);
            json!({
                "protocolVersion": version.unwrap_or(HANDSHAKE_VERSIONS[0]),
                "capabilities": { "tools": {} },
                "serverInfo": create_server_info(),
                "instructions": INSTRUCTIONS,
            })
        }
        "server/discover" => json!({
            "supportedVersions": [STATELESS_VERSION],
            "capabilities": { "tools": {} },
            "instructions": INSTRUCTIONS,
        }),
        "ping" if !is_stateless => json!({}),
        "tools/list" => json!({ "tools": tools::list_tools() }),
        "tools/call" => {
            let Some(tool) = params["name"].as_str().and_then(tools::find_tool) else {
                return reject(INVALID_PARAMS, &format!("Unknown tool: {}.", params["name"]));
            };
            let arguments = match &params["arguments"] {
                Value::Null => Map::new(),
                Value::Object(arguments) => arguments.clone(),
                _ => return reject(INVALID_PARAMS, "`arguments` must be an object."),
            };
            return Action::CallTool(ToolCall { id: id.clone(), tool, arguments, is_stateless });
        }
        _ => return reject(METHOD_NOT_FOUND, &format!("Unknown method: {method}.")),
    };
    if is_stateless {
        result["ttlMs"] = CACHE_LIFETIME_MS.into();
        result["cacheScope"] = "public".into();
    }
    Action::Respond(create_response(id, result, is_stateless))
}

fn create_server_info() -> Value {
    json!({ "name": "rewind", "version": env!("CARGO_PKG_VERSION") })
}

fn create_response(id: &Value, mut result: Value, is_stateless: bool) -> Value {
    if is_stateless {
        result["resultType"] = "complete".into();
        result["_meta"] = json!({ SERVER_INFO_KEY: create_server_info() });
    }
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

/// MCP omits an `id` that couldn't be read, where plain JSON-RPC has null.
fn create_error(id: &Value, code: i32, message: &str) -> Value {
    let mut response = json!({ "jsonrpc": "2.0", "error": { "code": code, "message": message } });
    if !id.is_null() {
        response["id"] = id.clone();
    }
    response
}
