//! Paging text by UTF-16 units without splitting a character.

use super::error::{Result, refuse};

#[derive(Debug, PartialEq)]
pub struct Page<'a> {
    pub text: &'a str,
    pub total_length: u32,
    /// Absent on the last page.
    pub next_offset: Option<u32>,
}

pub fn utf16_len(text: &str) -> usize {
    // Every character has one byte that is no continuation; those of four bytes take two units.
    text.bytes().map(|byte| usize::from(byte & 0xC0 != 0x80) + usize::from(byte >= 0xF0)).sum()
}

/// The longest start of `text` within `limit` units.
pub fn head(text: &str, limit: usize) -> &str {
    if text.len() <= limit {
        return text;
    }
    let mut units = 0;
    let past = text.char_indices().find(|(_, character)| {
        units += character.len_utf16();
        units > limit
    });
    past.map_or(text, |(index, _)| &text[..index])
}

/// A page ends one unit early rather than split a character, or one late where it would be empty.
/// `offset_field` names the offset in errors.
pub fn page<'a>(text: &'a str, offset_field: &str, offset: u32, limit: u32) -> Result<Page<'a>> {
    let total_length = utf16_len(text) as u32;
    if offset > total_length {
        refuse!(InvalidInput, "{offset_field} {offset} is past the end; it must be from 0 to {total_length}");
    }
    let skipped = head(text, offset as usize);
    if utf16_len(skipped) != offset as usize {
        refuse!(InvalidInput, "{offset_field} {offset} splits a character; use {} or {}", offset - 1, offset + 1);
    }
    let rest = &text[skipped.len()..];
    let text = Some(head(rest, limit as usize)).filter(|text| !text.is_empty()).unwrap_or_else(|| head(rest, 2));
    let end = offset + utf16_len(text) as u32;
    Ok(Page { text, total_length, next_offset: (end < total_length).then_some(end) })
}

/// `text` on one line, cut with a mark past `limit` units.
pub fn preview(text: &str, limit: usize) -> String {
    let mut line = String::new();
    for word in text.split_whitespace() {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(head(word, limit + 2));
        if utf16_len(&line) > limit {
            return format!("{}…", head(&line, limit));
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_of_any_size_join_to_the_original() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text: String =
                (0..random.usize(0..30)).map(|_| ['a', 'é', '死', '😀', '\0'][random.usize(0..5)]).collect();
            let limit = random.u32(1..8);
            let (mut joined, mut next) = (String::new(), Some(0));
            while let Some(offset) = next {
                let page = page(&text, "offset", offset, limit).unwrap();
                assert_eq!(page.total_length as usize, text.encode_utf16().count());
                assert!(page.text.encode_utf16().count() <= limit.max(2) as usize);
                joined.push_str(page.text);
                next = page.next_offset;
            }
            assert_eq!(joined, text);
        }
    }

    #[test]
    fn an_offset_may_equal_the_length_but_not_pass_it_or_split_a_character() {
        assert_eq!(page("a😀", "offset", 3, 9).unwrap(), Page { text: "", total_length: 3, next_offset: None });
        assert!(page("a😀", "offset", 4, 9).unwrap_err().message.contains("from 0 to 3"));
        assert!(page("a😀", "offset", 2, 9).unwrap_err().message.contains("use 1 or 3"));
    }
}
