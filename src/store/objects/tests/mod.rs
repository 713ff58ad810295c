mod content;
mod tree_encoding;
