//! The model's tools, in MCP's form. The Pi Harness plugin reads the same definitions.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::agent::tools::{ToolDetails, ToolSession};
use crate::base::error::{Error, ErrorCode, catch_panic};
use crate::base::hint::Hint;
use crate::render::{self, RenderOptions};

const NAME_PREFIX: &str = "rewind_";

#[derive(Deserialize)]
struct Definitions {
    /// The JSON Schema of each parameter.
    parameters: Map<String, Value>,
    tools: Vec<Tool>,
}

#[derive(Deserialize)]
struct Tool {
    name: String,
    description: String,
    parameters: Vec<String>,
}

static DEFINITIONS: LazyLock<Definitions> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../npm/tools.json")).expect("tools.json matches `Definitions`")
});

pub fn list_tools() -> Vec<Value> {
    let describe_tool = |Tool { name, description, parameters }: &Tool| {
        let properties: Map<_, _> =
            parameters.iter().map(|key| (key.clone(), DEFINITIONS.parameters[key].clone())).collect();
        let required: Vec<_> = parameters.iter().filter(|key| *key == "checkpoint").collect();
        let writes_files = properties.contains_key("confirm");
        json!({
            "name": format!("{NAME_PREFIX}{name}"),
            "description": description,
            "inputSchema":
                { "type": "object", "properties": properties, "required": required, "additionalProperties": false },
            "annotations": {
                "readOnlyHint": !writes_files && name != "save",
                "destructiveHint": writes_files,
                "openWorldHint": false,
            },
        })
    };
    DEFINITIONS.tools.iter().map(describe_tool).collect()
}

/// The name of the tool `prefixed_name` in a `ToolRequest`.
pub fn find_tool(prefixed_name: &str) -> Option<&'static str> {
    let name = prefixed_name.strip_prefix(NAME_PREFIX)?;
    DEFINITIONS.tools.iter().map(|tool| tool.name.as_str()).find(|candidate| *candidate == name)
}

/// A failure is a result too, so that the model can correct its call. There is no `structuredContent`,
/// because some hosts show that in place of the text.
pub fn call_tool(session: &ToolSession, tool: &str, arguments: &Map<String, Value>) -> Value {
    let response = catch_panic(|| {
        let mut request = arguments.clone();
        request.insert("tool".into(), tool.into());
        session.call_tool(serde_json::from_value(request.into()).map_err(|error| {
            let message = format!("Invalid arguments for {NAME_PREFIX}{tool}: {error}.");
            Error::new(ErrorCode::Usage, message, Hint::CheckToolSchema)
        })?)
    });
    let (text, is_error) = match response {
        Ok(response) => {
            (response.text, matches!(response.details, ToolDetails::Outcome { complete: false, .. }))
        }
        Err(error) => (render::format_error(&error, &RenderOptions::default()), true),
    };
    json!({ "content": [{ "type": "text", "text": text }], "isError": is_error })
}
