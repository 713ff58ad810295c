//! Binds a cmdlet's arguments to its parameters, whose names may be abbreviated.

use crate::shell::analyzer::argument::Argument;

const COMMON_SWITCHES: &str = "force whatif confirm verbose debug passthru";
const COMMON_VALUES: &str = "literalpath lp pspath filter include exclude credential erroraction ea warningaction wa \
    errorvariable ev outvariable ov";

/// One argument of a command. A list with commas is one argument.
pub enum CommandArgument {
    /// `-Name`, or `-Name:value`.
    Parameter(String, Option<Vec<Argument>>),
    Value(Vec<Argument>),
}

/// Space-separated lowercase parameter names.
pub struct Signature {
    pub positional: &'static str,
    pub named: &'static str,
    pub switches: &'static str,
}

#[derive(Default)]
pub struct Parameters {
    values: Vec<(&'static str, Vec<Argument>)>,
    /// Whether an argument fits no parameter, so that the cmdlet fails, or was misread.
    pub has_unbound: bool,
}

impl Parameters {
    pub fn bind(arguments: &[CommandArgument], signature: &Signature) -> Parameters {
        let list_switches =
            || [signature.switches, COMMON_SWITCHES].into_iter().flat_map(str::split_whitespace);
        let list_names = || {
            list_switches().chain(
                [signature.positional, signature.named, COMMON_VALUES]
                    .into_iter()
                    .flat_map(str::split_whitespace),
            )
        };
        let (mut parameters, mut positional_values) = (Parameters::default(), Vec::new());
        let mut remaining = arguments.iter();
        while let Some(argument) = remaining.next() {
            let (text, attached) = match argument {
                CommandArgument::Parameter(text, attached) => (text[1..].to_ascii_lowercase(), attached),
                CommandArgument::Value(values) => {
                    positional_values.push(values);
                    continue;
                }
            };
            let text = if text == "wi" { "whatif" } else { &text };
            let find_abbreviated =
                || list_names().filter(|name| name.starts_with(text)).min_by_key(|name| *name == "passthru");
            let Some(name) = list_names().find(|name| *name == text).or_else(find_abbreviated) else {
                parameters.has_unbound = true;
                continue;
            };
            let values = match attached {
                Some(values) => values.clone(),
                None if list_switches().any(|switch| switch == name) => vec![Argument::new("true")],
                None => match remaining.next() {
                    Some(CommandArgument::Value(values)) => values.clone(),
                    _ => vec![Argument::new_unknown()],
                },
            };
            parameters
                .values
                .push((if matches!(name, "lp" | "pspath") { "literalpath" } else { name }, values));
        }
        let is_bound = |name: &str| {
            parameters.get_values(name).is_some()
                || name.ends_with("path") && parameters.get_values("literalpath").is_some()
        };
        let free_names: Vec<_> =
            signature.positional.split_whitespace().filter(|name| !is_bound(name)).collect();
        parameters.has_unbound |= positional_values.len() > free_names.len();
        parameters.values.extend(free_names.into_iter().zip(positional_values.into_iter().cloned()));
        parameters
    }

    pub fn get_values(&self, name: &str) -> Option<&[Argument]> {
        self.values.iter().find(|(entry, _)| *entry == name).map(|(_, values)| values.as_slice())
    }

    /// Whether any of the space-separated `names` is given, other than as `-Name:$false`.
    pub fn has_any(&self, names: &str) -> bool {
        let mut values = names.split(' ').filter_map(|name| self.get_values(name));
        values.any(|values| !matches!(values, [value] if value.text == "false"))
    }
}
