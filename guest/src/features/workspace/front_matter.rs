//! The front matter of a Markdown file. People write it as near-YAML, with bare colons in values,
//! which a YAML parser refuses; only text values of top-level keys are needed.

pub struct Document<'a> {
    head: Vec<&'a str>,
    pub body: &'a str,
}

impl<'a> Document<'a> {
    /// `text` has LF line ends. `None` unless it opens with a block between two `---` lines.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (first, mut rest) = text.split_once('\n')?;
        let mut head = vec![];
        while first.trim() == "---" && !rest.is_empty() {
            let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
            if matches!(line.trim_end(), "---" | "...") {
                return Some(Self { head, body: after.trim_start_matches('\n') });
            }
            head.push(line);
            rest = after;
        }
        None
    }

    /// The value of `key` on one line, whether it is plain, quoted, folded or literal. `None` if blank.
    pub fn value(&self, key: &str) -> Option<String> {
        let (index, first) = self.head.iter().enumerate().find_map(|(index, line)| {
            let (name, value) = line.split_once(':')?;
            name.trim_end().trim_matches(['"', '\'']).eq_ignore_ascii_case(key).then_some((index, value.trim()))
        })?;
        let following = &self.head[index + 1..];
        let indented = following.iter().take_while(|line| line.is_empty() || line.starts_with([' ', '\t'])).copied();
        let is_block = first.starts_with(['>', '|']);
        let lines: Vec<_> = (!is_block).then_some(first).into_iter().chain(indented).collect();
        let joined = lines.join(" ");
        let value = match joined.trim_start().chars().next()? {
            _ if is_block => joined,
            '"' | '\'' => unquote(joined.trim()).unwrap_or(joined),
            _ => lines.iter().map(|line| line.split(" #").next().unwrap_or(line)).collect::<Vec<_>>().join(" "),
        };
        Some(value.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|value| !value.is_empty())
    }
}

/// `None` if more than a comment follows the closing quote, as when a plain value starts with a quotation.
fn unquote(text: &str) -> Option<String> {
    let quote = text.chars().next()?;
    let (inner, after) = text[1..].rsplit_once(quote)?;
    (after.is_empty() || after.trim_start().starts_with('#')).then(|| match quote {
        '"' => serde_json::from_str(&format!("\"{inner}\"")).unwrap_or_else(|_| inner.to_owned()),
        _ => inner.replace("''", "'"),
    })
}
