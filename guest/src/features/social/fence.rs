//! What comes from another home stays text: names are cleaned, and words are fenced.

use crate::api::paging::head;

const TAGS: [&str; 2] = ["untrusted-message", "untrusted-file"];
const MAX_NAME: usize = 60;
const MAX_FILE_NAME_BYTES: usize = 240;
pub const MAX_FENCED: usize = 8000;

pub fn clean_name(name: &str) -> String {
    head(&clean(name), MAX_NAME).into()
}

/// One that is too long for a file system keeps its end, which tells the type.
pub fn clean_file_name(name: &str) -> String {
    let name = clean(name);
    name[name.ceil_char_boundary(name.len().saturating_sub(MAX_FILE_NAME_BYTES))..].into()
}

fn clean(name: &str) -> String {
    let is_unsafe = |c: char| {
        c.is_control()
            || "[]<>\"`\u{2028}\u{2029}".contains(c)
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    name.replace(is_unsafe, "").trim().into()
}

/// Where an opening or closing tag of ours begins, if `text` ends with one's name.
fn tag_start(text: &str) -> Option<usize> {
    let before = TAGS.iter().find_map(|tag| {
        let (before, name) = text.split_at_checked(text.len().checked_sub(tag.len())?)?;
        name.eq_ignore_ascii_case(tag).then_some(before)
    })?;
    before.trim_end_matches(|c: char| c == '/' || c.is_whitespace()).strip_suffix('<').map(str::len)
}

/// One pass is enough: a tag that a removal brings together is met as its last letter is added.
fn strip_tags(body: &str) -> String {
    let mut text = String::with_capacity(body.len());
    for c in body.chars() {
        text.push(c);
        text.truncate(tag_start(&text).unwrap_or(text.len()));
    }
    text
}

fn fence(tag: &str, attribute: &str, name: &str, body: &str) -> String {
    let shown = head(body, MAX_FENCED);
    let mark = if shown.len() < body.len() { "\n[cut here]" } else { "" };
    format!("<{tag} {attribute}=\"{}\">\n{}{mark}\n</{tag}>", clean_name(name), strip_tags(shown))
}

pub fn message(from: &str, text: &str) -> String {
    fence(TAGS[0], "from", from, text)
}

pub fn file(name: &str, text: &str) -> String {
    fence(TAGS[1], "name", name, text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_or_name_can_open_or_close_a_fence() {
        let pieces =
            ["<", "/", " ", "untrusted-", "UNTRUSTED-", "message", "File", ">", "\"", "\n", "</untrusted-", "é"];
        let tag = regex::Regex::new(r"(?i)<[\s/]*untrusted-(message|file)").unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..14)).map(|_| random.choice(pieces).unwrap()).collect();
            assert_eq!(tag.find_iter(&message(&text, &text)).count(), 2, "{text:?}");
            assert_eq!(message(&text, "").matches('"').count(), 2);
        }
        assert_eq!(strip_tags("a </untrusted-</untrusted-filemessage> <b>"), "a > <b>");
    }
}
