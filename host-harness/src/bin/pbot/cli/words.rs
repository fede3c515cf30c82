//! Feature commands as words and flags, made from the catalog. The engine does all the validating.

pub mod examples;

use crate::failure::{Failure, Result};
use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches};
use heck::{ToKebabCase, ToShoutySnakeCase};
use pbot::catalog::{Action, Command, Field};
use serde_json::{Map, Value};
use std::ffi::OsStr;

const JSON_WORD: &str = "json-word";
/// The field that shares its flag with the global `--model`.
const MODEL: &str = "model";

/// A feature command's input.
pub enum Input {
    /// As the user wrote it; `-` stands for standard input.
    Json(String),
    Words(Map<String, Value>),
}

pub fn parser(command: &Command) -> clap::Command {
    let is_for_people = !command.examples.is_empty();
    let parser = clap::Command::new(command.name.clone()).about(command.summary.clone()).hide(!is_for_people);
    let parser = examples::shown(parser, &command.examples);
    let json = Arg::new(JSON_WORD).value_name("JSON").help("The whole input as one JSON object, or - to read it");
    match &command.actions[..] {
        [only] if only.name.is_empty() && only.fields.iter().any(|field| field.positional) => with_fields(parser, only),
        [only] if only.name.is_empty() => with_fields(parser.arg(json), only),
        actions => {
            let default = actions.iter().filter(|action| Some(&action.name) == command.default_action.as_ref());
            let parser = default.fold(parser.arg(json), with_fields);
            let own = |action: &Action| {
                let examples = command.examples.iter().filter(|line| line.split(' ').nth(1) == Some(&action.name));
                let parser = clap::Command::new(action.name.clone()).about(action.summary.clone());
                with_fields(examples::shown(parser, examples), action)
            };
            parser
                .subcommand_value_name("ACTION")
                .subcommand_help_heading("Actions")
                .subcommands(actions.iter().map(own))
        }
    }
}

fn word_id(field: &Field) -> String {
    format!("word:{}", field.name)
}

fn flag_id(field: &Field) -> String {
    format!("flag:{}", field.name)
}

fn with_fields(mut parser: clap::Command, action: &Action) -> clap::Command {
    for field in action.fields.iter().filter(|field| field.name != MODEL) {
        let long = field.name.to_kebab_case();
        let shared = |id: String| {
            let arg = with_choices(Arg::new(id).help(help(field)), field);
            match field.schema["type"].as_str() {
                Some("boolean") => arg.action(ArgAction::SetTrue),
                Some("array") => arg.action(ArgAction::Append).value_name(item_name(field)),
                Some("integer") => arg.value_name("N").allow_negative_numbers(true),
                _ => arg.value_name(field.name.to_shouty_snake_case()),
            }
        };
        let singular = long.strip_suffix('s').filter(|_| field.schema["type"] == "array").map(String::from);
        let mut flag = shared(flag_id(field)).long(long).aliases(singular);
        if field.positional {
            parser = parser.arg(shared(word_id(field)));
            flag = flag.hide(true).conflicts_with(word_id(field));
        }
        parser = parser.arg(flag);
    }
    parser
}

/// Offers a field's choices to completions, and still takes any word, which the engine then judges.
pub fn with_choices(arg: Arg, field: &Field) -> Arg {
    #[derive(Clone)]
    struct Choices(Vec<String>);

    impl TypedValueParser for Choices {
        type Value = String;

        fn parse_ref(&self, parser: &clap::Command, arg: Option<&Arg>, word: &OsStr) -> Result<String, clap::Error> {
            StringValueParser::new().parse_ref(parser, arg, word)
        }

        fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
            Some(Box::new(self.0.iter().map(PossibleValue::new)))
        }
    }

    match choices(field) {
        Some(choices) => arg.value_parser(Choices(choices)).hide_possible_values(true),
        None => arg,
    }
}

fn choices(field: &Field) -> Option<Vec<String>> {
    Some(field.schema["enum"].as_array()?.iter().filter_map(Value::as_str).map(String::from).collect())
}

/// The fields of a list's items, where they are objects.
fn item_fields(field: &Field) -> impl Iterator<Item = &String> {
    field.schema["items"]["properties"].as_object().into_iter().flat_map(Map::keys)
}

fn item_name(field: &Field) -> String {
    let names: Vec<_> = item_fields(field).map(|name| name.to_shouty_snake_case()).collect();
    if names.is_empty() { field.name.trim_end_matches('s').to_shouty_snake_case() } else { names.join("=") }
}

fn help(field: &Field) -> String {
    let schema = &field.schema;
    let mut notes = vec![];
    notes.extend(field.required.then(|| "required".to_owned()));
    notes.extend((schema["type"] == "array" && !field.positional).then(|| "may be repeated".to_owned()));
    notes.extend(choices(field).map(|choices| choices.join(" or ")));
    notes.extend(schema.get("maximum").map(|maximum| format!("{}-{maximum}", schema["minimum"])));
    notes.extend(
        schema
            .get("default")
            .filter(|value| !value.is_boolean())
            .map(|value| format!("default {}", value.to_string().trim_matches('"'))),
    );
    let about = schema["description"].as_str().unwrap_or_default();
    if notes.is_empty() { about.into() } else { format!("{about} [{}]", notes.join("; ")) }
}

pub fn is_json(word: &str) -> bool {
    word == "-" || word.trim_start_matches('\u{feff}').trim_start().starts_with(['{', '['])
}

/// `model` is the global `--model`. It is taken for the field of that name when it is a bare model id.
pub fn input(command: &Command, matches: &ArgMatches, model: &mut Option<String>) -> Result<Input> {
    let (name, action_matches) =
        matches.subcommand().unwrap_or((command.default_action.as_deref().unwrap_or(""), matches));
    let stray = matches.try_get_one::<String>(JSON_WORD).ok().flatten();
    if let Some(json) = stray.filter(|word| is_json(word)) {
        return Ok(Input::Json(json.clone()));
    }
    let Some(action) = command.actions.iter().find(|action| action.name == name && stray.is_none()) else {
        let actions: Vec<_> =
            command.actions.iter().map(|action| action.name.as_str()).filter(|name| !name.is_empty()).collect();
        let wanted = if actions.is_empty() { "no words".into() } else { format!("an action ({})", actions.join(", ")) };
        let got = stray.map(|word| format!("; got {word:?}")).unwrap_or_default();
        return Err(Failure::usage(format!("{} takes {wanted} or one JSON object{got}", command.name)));
    };
    let mut input = Map::new();
    for field in action.fields.iter().filter(|field| field.name != MODEL) {
        input.extend(value(field, action_matches).map(|value| (field.name.clone(), value)));
    }
    if let ("", [Value::String(word)]) = (name, &input.values().cloned().collect::<Vec<_>>()[..])
        && is_json(word)
    {
        return Ok(Input::Json(word.clone()));
    }
    if action.fields.iter().any(|field| field.name == MODEL) {
        // pi has providers of its own, and `switch` must tell a chosen model from the session's.
        let is_own = input.contains_key("provider")
            || input.get("runner").is_some_and(|runner| runner == "pi")
            || name == "switch";
        let own_model = model.take_if(|model| is_own || !model.contains('/'));
        match own_model.as_ref().and_then(|both| both.split_once('/')).filter(|_| !input.contains_key("provider")) {
            Some((provider, model)) => {
                input.extend([("provider".into(), provider.into()), (MODEL.into(), model.into())])
            }
            None => input.extend(own_model.map(|model| (MODEL.into(), model.into()))),
        }
    }
    input.extend((!name.is_empty()).then(|| ("action".into(), name.into())));
    Ok(Input::Words(input))
}

fn value(field: &Field, matches: &ArgMatches) -> Option<Value> {
    let kind = field.schema["type"].as_str();
    if kind == Some("boolean") {
        return matches.get_flag(&flag_id(field)).then_some(Value::Bool(true));
    }
    let as_word = field.positional.then(|| matches.get_many::<String>(&word_id(field))).flatten();
    let mut words = as_word.or_else(|| matches.get_many(&flag_id(field)))?;
    match kind {
        Some("array") => Some(words.flat_map(|word| items(field, word)).collect()),
        Some("integer") => {
            words.next().map(|word| word.parse::<i64>().map_or_else(|_| word.as_str().into(), Value::from))
        }
        Some("object") => words.next().map(|word| word.parse().unwrap_or_else(|_| word.as_str().into())),
        _ => words.next().map(|word| word.as_str().into()),
    }
}

/// An object is written as its fields' values joined by `=`. Names, which hold no comma, may be joined by commas.
fn items(field: &Field, word: &str) -> Vec<Value> {
    const LONGEST_NAME: u64 = 128;
    match item_fields(field).count() {
        0 if field.schema["items"]["maxLength"].as_u64().is_some_and(|longest| longest <= LONGEST_NAME) => {
            word.split(',').map(|name| name.trim().into()).collect()
        }
        0 => vec![word.into()],
        count => vec![item_fields(field).cloned().zip(word.splitn(count, '=').map(str::trim)).collect()],
    }
}
