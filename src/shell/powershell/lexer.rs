//! Splits PowerShell source into a tree of tokens. It tells code from text, and is no full grammar.

use crate::shell::programs::contains_word;

const MAX_DEPTH: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Bare(String),
    Quoted(String),
    /// The name in lowercase, with its drive, as in `env:temp`.
    Variable(String),
    /// `(...)`, `$(...)` or `@(...)`.
    Group(Vec<Token>),
    /// `{...}`, or `@{...}` after a `Bare("@")`.
    Block(Vec<Token>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    Word(Vec<Part>),
    /// `;` or a newline.
    Separator,
    Pipe,
    And,
    Or,
    Comma,
    Assign,
    /// `&`.
    Call,
    /// `>` or `>>`, with any stream.
    Redirect,
}

impl Token {
    fn is_block_header(&self) -> bool {
        matches!(self, Token::Word(parts) if matches!(parts.last(), Some(Part::Group(_))))
            || self
                .as_bare()
                .is_some_and(|text| contains_word("else try catch finally do", &text.to_ascii_lowercase()))
    }

    pub fn as_bare(&self) -> Option<&str> {
        let Token::Word(parts) = self else { return None };
        if let [Part::Bare(text)] = parts.as_slice() { Some(text) } else { None }
    }
}

/// Returns `None` if `source` is invalid or is nested too deeply.
pub fn split_tokens(source: &str) -> Option<Vec<Token>> {
    // PowerShell accepts typographic quotes and dashes.
    let source = source.replace(['“', '”', '„'], "\"").replace(['‘', '’', '‚', '‛'], "'").replace(" –", " -");
    Lexer { remainder: &source.replace("\r\n", "\n"), depth: 0 }.read_tokens(None)
}

struct Lexer<'a> {
    remainder: &'a str,
    depth: usize,
}

impl<'a> Lexer<'a> {
    fn skip_prefix(&mut self, prefix: &str) -> bool {
        self.remainder.strip_prefix(prefix).map(|remainder| self.remainder = remainder).is_some()
    }

    fn read_character(&mut self) -> Option<char> {
        let character = self.remainder.chars().next()?;
        self.remainder = &self.remainder[character.len_utf8()..];
        Some(character)
    }

    fn read_until(&mut self, terminator: &str) -> Option<&'a str> {
        let text;
        (text, self.remainder) = self.remainder.split_once(terminator)?;
        Some(text)
    }

    fn read_tokens(&mut self, closer: Option<char>) -> Option<Vec<Token>> {
        self.depth += 1;
        let mut tokens = Vec::new();
        while self.depth <= MAX_DEPTH {
            self.remainder =
                self.remainder.trim_start_matches(|c: char| c.is_whitespace() && !"\r\n".contains(c));
            let Some(first) = self.remainder.chars().next() else {
                return closer.is_none().then_some(tokens);
            };
            let after_stream =
                self.remainder.strip_prefix(|c| "123456*".contains(c)).unwrap_or(self.remainder);
            if let Some(remainder) = after_stream.strip_prefix('>') {
                self.remainder = remainder;
                self.skip_prefix(">");
                if !self.skip_prefix("&1") {
                    tokens.push(Token::Redirect);
                }
            } else if self.skip_prefix("<#") {
                self.read_until("#>")?;
            } else if first == '#' {
                self.remainder = self.remainder.trim_start_matches(|c| !"\r\n".contains(c));
            } else if self.skip_prefix("&&") {
                tokens.push(Token::And);
            } else if self.skip_prefix("||") {
                tokens.push(Token::Or);
            } else if ";\r\n|,=&)}".contains(first) {
                self.read_character();
                tokens.push(match first {
                    '\n' if matches!(
                        tokens.last(),
                        Some(Token::Pipe | Token::Comma | Token::And | Token::Or | Token::Assign)
                    ) =>
                    {
                        continue;
                    }
                    '|' => Token::Pipe,
                    ',' => Token::Comma,
                    '=' => Token::Assign,
                    '&' => Token::Call,
                    ')' | '}' => {
                        self.depth -= 1;
                        return (closer == Some(first)).then_some(tokens);
                    }
                    _ => Token::Separator,
                });
            } else if !self.skip_prefix("`\n") {
                // A keyword's block may start on the next line.
                if first == '{'
                    && matches!(tokens.as_slice(), [.., previous, Token::Separator] if previous.is_block_header())
                {
                    tokens.pop();
                }
                tokens.push(Token::Word(self.read_word()?));
            }
        }
        None
    }

    fn read_word(&mut self) -> Option<Vec<Part>> {
        let mut parts = Vec::new();
        if self.skip_prefix("{") {
            return Some(vec![Part::Block(self.read_tokens(Some('}'))?)]);
        }
        while let Some(character) = self.remainder.chars().next() {
            let is_first = parts.is_empty();
            let is_assignment = character == '=' && matches!(parts.as_slice(), [Part::Variable(_)]);
            let starts_block =
                character == '{' && !matches!(parts.last(), Some(Part::Bare(text)) if text.ends_with('@'));
            if character.is_whitespace() || ";|,&)}".contains(character) || is_assignment || starts_block {
                break;
            }
            // `>` ends an expression, but not a bare word.
            if character == '>' && !matches!(parts.first(), Some(Part::Bare(_))) {
                break;
            }
            if is_first && self.skip_prefix("@'\n") {
                return Some(vec![Part::Quoted(self.read_until("\n'@")?.into())]);
            }
            if is_first && self.skip_prefix("@\"\n") {
                self.read_expandable(&mut parts, "\n\"@")?;
                break;
            }
            if self.skip_prefix("@(") || self.skip_prefix("(") {
                parts.push(Part::Group(self.read_tokens(Some(')'))?));
            } else if self.skip_prefix("{") {
                parts.push(Part::Block(self.read_tokens(Some('}'))?));
            } else if self.skip_prefix("'") {
                let mut text = self.read_until("'")?.to_owned();
                while self.skip_prefix("'") {
                    text.extend(["'", self.read_until("'")?]);
                }
                parts.push(Part::Quoted(text));
            } else if self.skip_prefix("\"") {
                self.read_expandable(&mut parts, "\"")?;
            } else {
                self.read_part(&mut parts, false)?;
                continue;
            }
            // A leading string or group is an argument by itself, unless a member or an index follows.
            if is_first && !self.remainder.starts_with(['.', '[']) {
                break;
            }
        }
        Some(parts)
    }

    fn read_expandable(&mut self, parts: &mut Vec<Part>, terminator: &str) -> Option<()> {
        parts.push(Part::Quoted(String::new()));
        loop {
            if terminator == "\"" && self.skip_prefix("\"\"") {
                parts.push(Part::Quoted("\"".into()));
            } else if self.skip_prefix(terminator) {
                return Some(());
            } else {
                self.read_part(parts, true)?;
            }
        }
    }

    /// Reads a variable, a subexpression or one character.
    fn read_part(&mut self, parts: &mut Vec<Part>, is_quoted: bool) -> Option<()> {
        let is_name = |c: char| c.is_alphanumeric() || "_?".contains(c);
        if self.skip_prefix("$(") {
            parts.push(Part::Group(self.read_tokens(Some(')'))?));
        } else if self.skip_prefix("${") {
            parts.push(Part::Variable(self.read_until("}")?.to_lowercase()));
        } else if let Some(suffix) =
            self.remainder.strip_prefix('$').filter(|suffix| suffix.starts_with(is_name))
        {
            self.remainder = suffix.trim_start_matches(is_name);
            if let Some(name) = self.remainder.strip_prefix(':').filter(|name| name.starts_with(is_name)) {
                self.remainder = name.trim_start_matches(is_name);
            }
            parts.push(Part::Variable(suffix[..suffix.len() - self.remainder.len()].to_lowercase()));
        } else {
            let is_escaped = self.skip_prefix("`");
            let character = match self.read_character()? {
                'n' if is_escaped => '\n',
                't' if is_escaped => '\t',
                character => character,
            };
            match (parts.last_mut(), is_quoted) {
                (Some(Part::Bare(text)), false) | (Some(Part::Quoted(text)), true) => text.push(character),
                (_, true) => parts.push(Part::Quoted(character.into())),
                (_, false) => parts.push(Part::Bare(character.into())),
            }
        }
        Some(())
    }
}
