//! A word after expansion, in any dialect.

use std::path::PathBuf;

/// Which paths an argument stands for. The output of `find DIR` is one argument with the text `DIR`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    #[default]
    Exact,
    /// Every entry of the directory.
    Children,
    /// Every file at or under the path.
    Descendants,
    /// Unknown entries at or under the path.
    Subset,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Argument {
    /// If `is_unknown`, only the known prefix.
    pub text: String,
    pub is_unknown: bool,
    pub is_guess: bool,
    pub extent: Extent,
    /// `text` as a glob, if it has wildcards. It is expanded only for commands that write.
    pub pattern: Option<String>,
    /// The absolute path of a glob match whose name isn't UTF-8.
    pub raw_path: Option<PathBuf>,
    pub wildcard_directory: Option<PathBuf>,
    pub unset_variable: Option<String>,
}

impl Argument {
    pub fn new(text: impl Into<String>) -> Argument {
        Argument { text: text.into(), ..Argument::default() }
    }

    pub fn new_unknown() -> Argument {
        Argument { is_unknown: true, ..Argument::default() }
    }

    /// The text, if it is all of one known value.
    pub fn as_literal(&self) -> Option<&str> {
        (!self.is_unknown && self.extent == Extent::Exact && self.raw_path.is_none()).then_some(&self.text)
    }

    /// An argument that is derived from this one, and as certain.
    pub fn with_text(&self, text: impl Into<String>) -> Argument {
        Argument {
            is_unknown: self.as_literal().is_none(),
            is_guess: self.is_guess,
            unset_variable: self.unset_variable.clone(),
            ..Argument::new(text)
        }
    }

    pub fn with_extent(&self, extent: Extent) -> Argument {
        Argument { extent, ..self.clone() }
    }

    /// This argument after a filter such as `grep`, which may have dropped it.
    pub fn to_filtered(&self) -> Argument {
        Argument { wildcard_directory: None, ..self.with_extent(Extent::Subset) }
    }

    pub fn append(&mut self, suffix: &Argument) {
        if !self.is_unknown {
            self.text.push_str(&suffix.text);
        }
        self.is_unknown |= suffix.as_literal().is_none() || self.text.len() > MAX_ARGUMENT_BYTES;
        self.is_guess |= suffix.is_guess;
        self.unset_variable = self.unset_variable.take().or_else(|| suffix.unset_variable.clone());
        self.text.truncate(self.text.floor_char_boundary(MAX_ARGUMENT_BYTES));
    }

    pub fn join(arguments: &[Argument], separator: &str) -> Argument {
        if let [argument] = arguments {
            return argument.clone();
        }
        let mut joined = Argument::default();
        for (index, argument) in arguments.iter().enumerate() {
            joined.append(&Argument::new(if index == 0 { "" } else { separator }));
            joined.append(argument);
        }
        joined
    }
}

/// Bounds the memory of `x=$x$x` in a loop.
const MAX_ARGUMENT_BYTES: usize = 16 << 10;
