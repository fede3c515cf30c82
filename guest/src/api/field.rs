//! How a command or tool declares its input.

use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub about: &'static str,
    pub kind: Kind,
}

/// Lengths count UTF-16 units.
#[derive(Clone, Copy)]
pub enum Kind {
    /// Not blank, and free of line breaks and other control characters.
    Line {
        max: usize,
    },
    /// Not blank.
    Text {
        max: usize,
    },
    /// Any string, the empty one included.
    Verbatim {
        max: usize,
    },
    Int {
        min: u32,
        max: u32,
        default: Option<u32>,
    },
    /// False by default.
    Flag,
    Choice {
        values: &'static [&'static str],
        default: Option<&'static str>,
    },
    List {
        item: &'static Kind,
        min: usize,
        max: usize,
    },
    /// Any object, which the command checks for itself.
    Json,
    /// Every field is required.
    Object(&'static [Field]),
}

/// The fields that one action or tool takes.
#[derive(Clone, Copy)]
pub struct Shape {
    pub required: &'static [Field],
    pub optional: &'static [Field],
}

impl Field {
    pub const fn new(name: &'static str, kind: Kind, about: &'static str) -> Self {
        Self { name, about, kind }
    }
}

impl Kind {
    /// A message, brief or instruction.
    pub const MESSAGE: Self = Self::Text { max: 24_000 };
    pub const NAME: Self = Self::Line { max: 64 };
    /// An id, a name or an id prefix.
    pub const REFERENCE: Self = Self::Line { max: 256 };
    pub const PATH: Self = Self::Line { max: 4096 };
    pub const FILES: Self = Self::List { item: &Self::PATH, min: 0, max: 32 };
    pub const OFFSET: Self = Self::int(0, u32::MAX, 0);

    pub const fn int(min: u32, max: u32, default: u32) -> Self {
        Self::Int { min, max, default: Some(default) }
    }

    pub const fn at_least(min: u32) -> Self {
        Self::Int { min, max: u32::MAX, default: None }
    }

    /// One of `values`, by default the first.
    pub const fn choice(values: &'static [&'static str]) -> Self {
        Self::Choice { values, default: Some(values[0]) }
    }

    pub fn default(&self) -> Option<Value> {
        match self {
            Self::Int { default, .. } => default.map(Value::from),
            Self::Choice { default, .. } => default.map(Value::from),
            Self::Flag => Some(Value::Bool(false)),
            _ => None,
        }
    }

    /// What would be valid, to follow "must be".
    pub fn expectation(&self) -> String {
        match self {
            Self::Line { max } => format!("one line of 1-{max} characters"),
            Self::Text { max } => format!("non-blank text of 1-{max} characters"),
            Self::Verbatim { max } => format!("text of at most {max} characters"),
            Self::Int { min, max: u32::MAX, .. } => format!("a whole number, {min} or more"),
            Self::Int { min, max, .. } => format!("a whole number from {min} to {max}"),
            Self::Flag => "true or false".into(),
            Self::Json => "a JSON object".into(),
            Self::Choice { values, .. } => format!("one of {}", values.join(", ")),
            Self::List { item, min, max } => format!("a list of {min}-{max} items, each {}", item.expectation()),
            Self::Object(fields) => format!("an object with {}", names(fields)),
        }
    }
}

impl Shape {
    pub fn fields(&self) -> impl Iterator<Item = &'static Field> + use<> {
        self.required.iter().chain(self.optional)
    }

    pub fn requires(&self, name: &str) -> bool {
        self.required.iter().any(|field| field.name == name)
    }

    /// The valid shape in words, for an error.
    pub fn usage(&self) -> String {
        match (self.required, self.optional) {
            ([], []) => "takes no fields".into(),
            (required, []) => format!("takes {}", names(required)),
            ([], optional) => format!("may take {}", names(optional)),
            (required, optional) => format!("takes {} and may take {}", names(required), names(optional)),
        }
    }
}

fn names(fields: &[Field]) -> String {
    fields.iter().map(|field| field.name).collect::<Vec<_>>().join(", ")
}
