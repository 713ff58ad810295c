//! Edits YAML by splicing its text at the parser's offsets, which preserves comments and formatting.

use std::ops::Range;

use anyhow::{Context, Result, bail};
use saphyr_parser::{Event, Parser};

use super::editor::EditResult;

const MAX_DEPTH: usize = 64;
const UNSUPPORTED_LAYOUT: &str = "its entries aren't laid out as `- id: ...`, one key to a line";

#[derive(Default)]
pub struct Node {
    /// In bytes, from its first token to its last.
    span: Range<usize>,
    kind: NodeKind,
    /// A sequence's items, or a mapping's alternating keys and values.
    children: Vec<Node>,
}

#[derive(Default, PartialEq)]
enum NodeKind {
    Scalar(String),
    Sequence,
    Mapping,
    #[default]
    Other,
}

impl Node {
    pub fn as_str(&self) -> Option<&str> {
        if let NodeKind::Scalar(text) = &self.kind { Some(text) } else { None }
    }

    pub fn as_sequence(&self) -> &[Node] {
        if self.kind == NodeKind::Sequence { &self.children } else { &[] }
    }

    pub fn get_value(&self, key: &str) -> Option<&Node> {
        self.find_pair(key).map(|pair| &pair[1])
    }

    /// Whether it is null, `[]` or `{}`.
    pub fn is_empty(&self) -> bool {
        match &self.kind {
            NodeKind::Scalar(text) => matches!(text.as_str(), "" | "~" | "null"),
            kind => *kind != NodeKind::Other && self.children.is_empty(),
        }
    }

    /// Whether it inherits keys through `<<`. [`Node::get`] sees only its own, which override those.
    pub fn has_merge_key(&self) -> bool {
        self.find_pair("<<").is_some()
    }

    /// The key node and the value node of `key`.
    fn find_pair(&self, key: &str) -> Option<&[Node]> {
        self.children
            .chunks_exact(2)
            .find(|pair| self.kind == NodeKind::Mapping && pair[0].as_str() == Some(key))
    }
}

pub struct Document<'a> {
    text: &'a str,
    /// The pending replacements of byte ranges in `text`. They don't overlap.
    splices: Vec<(Range<usize>, String)>,
}

impl<'a> Document<'a> {
    /// Returns an editor for `text`, and the root node of its first YAML document.
    pub fn parse(text: &'a str) -> Result<(Self, Node)> {
        // The parser's indexes count characters, not bytes.
        let offsets: Vec<_> = text.char_indices().map(|(offset, _)| offset).collect();
        let to_byte_offset = |index: usize| offsets.get(index).copied().unwrap_or(text.len());
        let mut stack = vec![Node::default()];
        for event in Parser::new_from_str(text) {
            let (event, span) = event?;
            let span = to_byte_offset(span.start.index())..to_byte_offset(span.end.index());
            let create_node = |kind| Node { span: span.clone(), kind, children: Vec::new() };
            let node = match event {
                Event::SequenceStart(..) | Event::MappingStart(..) if stack.len() < MAX_DEPTH => {
                    stack.push(create_node(if matches!(event, Event::MappingStart(..)) {
                        NodeKind::Mapping
                    } else {
                        NodeKind::Sequence
                    }));
                    continue;
                }
                Event::SequenceStart(..) | Event::MappingStart(..) => {
                    bail!("it is nested too deeply");
                }
                Event::SequenceEnd | Event::MappingEnd => {
                    let mut node = stack.pop().unwrap_or_default();
                    // A block ends where the next token starts, after any comments, which belong to that token.
                    let is_flow = text[span.start..].starts_with([']', '}']);
                    node.span.end = node
                        .children
                        .last()
                        .filter(|_| !is_flow)
                        .map_or(span.start + 1, |last| last.span.end);
                    node
                }
                Event::Scalar(value, ..) => create_node(NodeKind::Scalar(value.into())),
                Event::Alias(_) => create_node(NodeKind::Other),
                _ => continue,
            };
            if let Some(parent) = stack.last_mut() {
                parent.children.push(node);
            }
        }
        let root = stack.pop().and_then(|stream| stream.children.into_iter().next()).unwrap_or_default();
        Ok((Document { text, splices: Vec::new() }, root))
    }

    /// Applies the edits. Fails if the result isn't valid YAML.
    pub fn into_text(mut self) -> EditResult {
        let mut text = self.text.to_owned();
        self.splices.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
        for (range, replacement) in self.splices {
            text.replace_range(range, &replacement);
        }
        Document::parse(&text).context(UNSUPPORTED_LAYOUT)?;
        Ok(text)
    }

    /// Inserts the mapping `lines` into a block sequence, before `item` and its leading comments.
    pub fn insert_mapping_before(&mut self, item: &Node, lines: &[&str]) -> Result<()> {
        let prefix = self.get_item_prefix(item).context(UNSUPPORTED_LAYOUT)?;
        let preceding_lines = self.text[..self.find_line_start(item.span.start)].split_inclusive('\n').rev();
        // A `#` that is indented further may be part of a block scalar in the preceding item.
        let get_indent = |line: &str| line.len() - line.trim_start().len();
        let is_comment =
            |line: &&str| line.trim_start().starts_with('#') && get_indent(line) <= get_indent(prefix);
        let comment_length: usize = preceding_lines.take_while(is_comment).map(str::len).sum();
        let (offset, newline) =
            (self.find_line_start(item.span.start) - comment_length, self.detect_newline());
        let lines = lines.join(&format!("{newline}{}", " ".repeat(prefix.len())));
        self.splices.push((offset..offset, format!("{prefix}{lines}{newline}")));
        Ok(())
    }

    /// Inserts `line` after the first value of `item`, a mapping in a block sequence.
    pub fn insert_mapping_line(&mut self, item: &Node, line: &str) -> Result<()> {
        let indent = " ".repeat(self.get_item_prefix(item).context(UNSUPPORTED_LAYOUT)?.len());
        let offset = self.find_line_end(item.children.get(1).context(UNSUPPORTED_LAYOUT)?.span.end);
        self.splices.push((offset..offset, format!("{indent}{line}{}", self.detect_newline())));
        Ok(())
    }

    pub fn prepend_scalar(&mut self, sequence: &Node, scalar: &str) -> Result<()> {
        let (offset, insertion) = match sequence.as_sequence().first() {
            _ if sequence.kind != NodeKind::Sequence => bail!("`{scalar}` can only be added to a list"),
            None => (sequence.span.end - 1, scalar.into()),
            Some(first) => match self.get_item_prefix(first) {
                Some(prefix) => (
                    self.find_line_start(first.span.start),
                    format!("{prefix}{scalar}{}", self.detect_newline()),
                ),
                None => (first.span.start, format!("{scalar}, ")),
            },
        };
        self.splices.push((offset..offset, insertion));
        Ok(())
    }

    pub fn remove_key(&mut self, mapping: &Node, key: &str) -> Result<()> {
        let pair = mapping
            .find_pair(key)
            .filter(|pair| self.get_line_prefix(&pair[0]).trim().is_empty())
            .context(UNSUPPORTED_LAYOUT)?;
        self.splices.push((
            self.find_line_start(pair[0].span.start)..self.find_line_end(pair[1].span.end),
            String::new(),
        ));
        Ok(())
    }

    pub fn clear_sequence(&mut self, mapping: &Node, key: &str) -> Result<()> {
        self.set_value(mapping, key, "[]")
    }

    /// Sets `key` to `value`, which is in flow style. A new key becomes the first of a non-empty `mapping`.
    pub fn set_value(&mut self, mapping: &Node, key: &str, value: &str) -> Result<()> {
        if let Some(pair) = mapping.find_pair(key) {
            let colon_end =
                pair[0].span.end + self.text[pair[0].span.end..].find(':').map_or(0, |index| index + 1);
            // An omitted value has no span of its own.
            let is_omitted = pair[1].as_str().is_some_and(|text| {
                pair[1].is_empty()
                    && (text.is_empty() || !self.text[colon_end..].trim_start().starts_with(text))
            });
            let end = if is_omitted { colon_end } else { pair[1].span.end };
            self.splices.push((colon_end..end, format!(" {value}")));
            return Ok(());
        }
        let first_key = mapping.children.first().filter(|_| mapping.kind == NodeKind::Mapping);
        let first_key = first_key.with_context(|| format!("`{key}` can only be added to a mapping"))?;
        let separator = match self.text[mapping.span.start..].starts_with('{') {
            true => ", ".into(),
            false => format!("{}{}", self.detect_newline(), self.get_line_prefix(first_key)),
        };
        self.splices.push((first_key.span.start..first_key.span.start, format!("{key}: {value}{separator}")));
        Ok(())
    }

    /// Appends `lines` to `root`, which is a block mapping or empty.
    pub fn append_root_lines(&mut self, root: &Node, lines: &[String]) {
        let (newline, end) = (self.detect_newline(), self.text.len());
        if root.is_empty() && root.kind == NodeKind::Mapping {
            self.splices.push((root.span.clone(), String::new()));
        }
        let indent = root.children.first().map_or("", |key| self.get_line_prefix(key));
        let separator = if self.text.is_empty() || self.text.ends_with('\n') { "" } else { newline };
        let lines: Vec<_> = lines.iter().map(|line| format!("{indent}{line}{newline}")).collect();
        self.splices.push((end..end, format!("{separator}{}", lines.concat())));
    }

    pub fn remove_item(&mut self, item: &Node) -> Result<()> {
        let Range { start, end } = item.span;
        let range = match (self.get_item_prefix(item), self.text[end..].trim_start().strip_prefix(',')) {
            (Some(_), _) => self.find_line_start(start)..self.find_line_end(end),
            (None, Some(suffix)) => start..self.text.len() - suffix.trim_start().len(),
            (None, None) => {
                self.text[..start].trim_end().strip_suffix(',').context(UNSUPPORTED_LAYOUT)?.len()..end
            }
        };
        self.splices.push((range, String::new()));
        Ok(())
    }

    /// The text that precedes `node` on its line.
    fn get_line_prefix(&self, node: &Node) -> &'a str {
        &self.text[self.find_line_start(node.span.start)..node.span.start]
    }

    /// The indentation and `-` before `item`. `None` unless `item` is in a block sequence.
    fn get_item_prefix(&self, item: &Node) -> Option<&'a str> {
        Some(self.get_line_prefix(item)).filter(|prefix| prefix.trim() == "-")
    }

    fn find_line_start(&self, offset: usize) -> usize {
        self.text[..offset].rfind('\n').map_or(0, |newline| newline + 1)
    }

    /// The offset after the line that contains the last non-whitespace character before `end`.
    fn find_line_end(&self, end: usize) -> usize {
        let end = self.text[..end].trim_end().len();
        self.text[end..].find('\n').map_or(self.text.len(), |newline| end + newline + 1)
    }

    fn detect_newline(&self) -> &'static str {
        if self.text.contains("\r\n") { "\r\n" } else { "\n" }
    }
}
