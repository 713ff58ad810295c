//! Parses a script into its simple commands, in source order.

use std::panic::catch_unwind;

use brush_parser::ast::{self, CommandPrefixOrSuffixItem, CompoundCommand, IoFileRedirectTarget, IoRedirect};
use brush_parser::{ParserOptions, parse_tokens, uncached_tokenize_str};

use super::error::ParseError;
use super::here_documents::{elide_bodies, restore_bodies};
use super::limits::{check_source, check_tokens};
use super::word::Word;

/// The operator before a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Connector {
    Sequence,
    And,
    Or,
    Pipe,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Element {
    Word(Word),
    /// `name=value`, before the program or as an argument. `word` is all of it.
    Assignment {
        name: String,
        word: Word,
    },
    /// `operator` includes the descriptor number, as in `2>>`.
    Redirect {
        operator: String,
        target: Word,
    },
    /// A here-document or here-string.
    InlineInput,
    ProcessSubstitution(Vec<Command>),
}

/// A simple command. The redirections of a compound command follow its body as a command with no program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    pub connector: Connector,
    pub elements: Vec<Element>,
}

/// Includes the commands in conditions, branches, loops and function bodies, whether or not they would run.
pub fn parse_script(source: &str) -> Result<Vec<Command>, ParseError> {
    let program = parse_program(source)?;
    let convert = || {
        let mut commands = Vec::new();
        for list in &program.complete_commands {
            append_list(&mut commands, list);
        }
        commands
    };
    catch_unwind(convert).map_err(|_| ParseError::Panic)
}

pub(super) fn parse_program(source: &str) -> Result<ast::Program, ParseError> {
    let (source, bodies) = match check_source(source) {
        Ok(()) => (source.into(), Vec::new()),
        Err(_) => elide_bodies(source)?,
    };
    check_source(&source)?;
    let parse = || {
        let options = ParserOptions::default();
        // The tokenizer loops forever if the input ends before the body of a here-document with an empty
        // delimiter starts. A trailing backslash consumes one of these newlines, and lookahead another.
        let mut tokens = uncached_tokenize_str(&format!("{source}\n\n\n\n"), &options.tokenizer_options())
            .map_err(|_| ParseError::Syntax)?;
        restore_bodies(&mut tokens, bodies)?;
        check_tokens(&tokens)?;
        parse_tokens(&tokens, &options).map_err(|_| ParseError::Syntax)
    };
    catch_unwind(parse).unwrap_or(Err(ParseError::Panic))
}

fn append_list(commands: &mut Vec<Command>, list: &ast::CompoundList) {
    for ast::CompoundListItem(and_or, _) in &list.0 {
        let additional = and_or.additional.iter().map(|item| match item {
            ast::AndOr::And(pipeline) => (Connector::And, pipeline),
            ast::AndOr::Or(pipeline) => (Connector::Or, pipeline),
        });
        for (connector, pipeline) in [(Connector::Sequence, &and_or.first)].into_iter().chain(additional) {
            for (index, command) in pipeline.seq.iter().enumerate() {
                let start = commands.len();
                append_command(commands, command);
                if let Some(first) = commands.get_mut(start) {
                    first.connector = if index == 0 { connector } else { Connector::Pipe };
                }
            }
        }
    }
}

fn append_command(commands: &mut Vec<Command>, command: &ast::Command) {
    let elements: Vec<_> = match command {
        ast::Command::Simple(simple) => {
            let prefix = simple.prefix.iter().flat_map(|prefix| &prefix.0).map(convert_item);
            let program = simple.word_or_name.iter().map(|word| Element::Word(Word::parse(&word.value)));
            let suffix = simple.suffix.iter().flat_map(|suffix| &suffix.0).map(convert_item);
            prefix.chain(program).chain(suffix).collect()
        }
        ast::Command::Compound(compound, redirects)
        | ast::Command::Function(ast::FunctionDefinition {
            body: ast::FunctionBody(compound, redirects),
            ..
        }) => {
            append_compound(commands, compound);
            redirects.iter().flat_map(|list| &list.0).map(convert_redirect).collect()
        }
        ast::Command::ExtendedTest(_, redirects) => {
            redirects.iter().flat_map(|list| &list.0).map(convert_redirect).collect()
        }
    };
    if !elements.is_empty() {
        commands.push(Command { connector: Connector::Sequence, elements });
    }
}

fn append_compound(commands: &mut Vec<Command>, compound: &CompoundCommand) {
    let lists = match compound {
        CompoundCommand::Arithmetic(_) => Vec::new(),
        CompoundCommand::ArithmeticForClause(clause) => vec![&clause.body.list],
        CompoundCommand::BraceGroup(group) => vec![&group.list],
        CompoundCommand::Subshell(subshell) => vec![&subshell.list],
        CompoundCommand::ForClause(clause) => vec![&clause.body.list],
        CompoundCommand::CaseClause(clause) => clause.cases.iter().flat_map(|case| &case.cmd).collect(),
        CompoundCommand::IfClause(clause) => {
            let branches = clause.elses.iter().flatten();
            let branches = branches.flat_map(|branch| branch.condition.iter().chain([&branch.body]));
            [&clause.condition, &clause.then].into_iter().chain(branches).collect()
        }
        CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
            vec![&clause.0, &clause.1.list]
        }
        CompoundCommand::Coprocess(coprocess) => return append_command(commands, &coprocess.body),
    };
    for list in lists {
        append_list(commands, list);
    }
}

fn convert_item(item: &CommandPrefixOrSuffixItem) -> Element {
    match item {
        CommandPrefixOrSuffixItem::Word(word) => Element::Word(Word::parse(&word.value)),
        CommandPrefixOrSuffixItem::AssignmentWord(assignment, word) => {
            let (ast::AssignmentName::VariableName(name) | ast::AssignmentName::ArrayElementName(name, _)) =
                &assignment.name;
            Element::Assignment { name: name.clone(), word: Word::parse(&word.value) }
        }
        CommandPrefixOrSuffixItem::IoRedirect(redirect) => convert_redirect(redirect),
        CommandPrefixOrSuffixItem::ProcessSubstitution(_, subshell) => convert_subshell(subshell),
    }
}

fn convert_subshell(subshell: &ast::SubshellCommand) -> Element {
    let mut commands = Vec::new();
    append_list(&mut commands, &subshell.list);
    Element::ProcessSubstitution(commands)
}

fn convert_redirect(redirect: &IoRedirect) -> Element {
    match redirect {
        IoRedirect::HereDocument(..) | IoRedirect::HereString(..) => Element::InlineInput,
        IoRedirect::OutputAndError(target, is_append) => Element::Redirect {
            operator: if *is_append { "&>>" } else { "&>" }.into(),
            target: Word::parse(&target.value),
        },
        IoRedirect::File(descriptor, kind, target) => {
            let target = match target {
                IoFileRedirectTarget::Filename(word) | IoFileRedirectTarget::Duplicate(word) => {
                    Word::parse(&word.value)
                }
                IoFileRedirectTarget::Fd(number) => Word::parse(&number.to_string()),
                IoFileRedirectTarget::ProcessSubstitution(_, subshell) => return convert_subshell(subshell),
            };
            let descriptor = descriptor.map(|number| number.to_string()).unwrap_or_default();
            Element::Redirect { operator: format!("{descriptor}{kind}"), target }
        }
    }
}
