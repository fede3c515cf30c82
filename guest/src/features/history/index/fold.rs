//! Letter case. Text and queries are lower-cased a character at a time, and a final sigma counts as
//! any other, so that what a character matches never depends on its neighbours.

use memchr::memmem::Finder;
use std::ops::Range;

const SIMD_BLOCK: usize = 32;

fn lower(character: char) -> std::char::ToLowercase {
    if character == 'ς' { 'σ' } else { character }.to_lowercase()
}

/// Whether a byte may begin a character, beyond ASCII, that has a lower case. No ideograph or kana does.
fn may_have_case(byte: u8) -> bool {
    (byte >= 0xC3) & !(0xE3..=0xE9).contains(&byte)
}

/// Dashes, quotes and full-width commas are too common to look up.
fn is_punctuation(character: char) -> bool {
    matches!(character, '\u{2000}'..='\u{20FF}' | '\u{FE00}'..='\u{FF20}')
}

pub fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    let mut copied = 0;
    for (block, start) in text.as_bytes().chunks(SIMD_BLOCK).zip((0..).step_by(SIMD_BLOCK)) {
        if block.iter().fold(0, |any, &byte| any | u8::from(may_have_case(byte))) == 0 {
            continue;
        }
        for (_, at) in block.iter().zip(start..).filter(|(byte, _)| may_have_case(**byte)) {
            let Some(character) = text[at..].chars().next().filter(|&c| !is_punctuation(c) && lower(c).ne([c])) else {
                continue;
            };
            folded.push_str(&text[copied..at]);
            folded.extend(lower(character));
            copied = at + character.len_utf8();
        }
    }
    folded.push_str(&text[copied..]);
    folded.make_ascii_lowercase();
    folded
}

/// A query, ready to be looked for.
pub struct Needle {
    pub folded: String,
    finder: Finder<'static>,
}

impl Needle {
    /// `None` for a blank query.
    pub fn new(query: &str) -> Option<Self> {
        let folded = Some(fold(query.trim())).filter(|folded| !folded.is_empty())?;
        Some(Self { finder: Finder::new(&folded).into_owned(), folded })
    }

    /// A quick way to a yes, which needs no folding.
    pub fn is_verbatim_in(&self, bytes: &[u8]) -> bool {
        self.finder.find(bytes).is_some()
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.finder.find(fold(text).as_bytes()).is_some()
    }

    /// The first `limit` occurrences, as byte ranges of `text` itself, widened to whole characters.
    pub fn places(&self, text: &str, limit: usize) -> Vec<Range<usize>> {
        let mut folded_end = 0;
        let ends = text.char_indices().map(|(at, character)| {
            let is_plain = character.is_ascii() || ('\u{3000}'..'\u{A000}').contains(&character);
            folded_end += if is_plain { character.len_utf8() } else { lower(character).map(char::len_utf8).sum() };
            (folded_end, at..at + character.len_utf8())
        });
        let mut ends = ends.peekable();
        let mut holding = |folded_at: usize| {
            while ends.next_if(|(end, _)| *end <= folded_at).is_some() {}
            ends.peek().map_or(text.len()..text.len(), |(_, raw)| raw.clone())
        };
        let folded = fold(text);
        let starts = self.finder.find_iter(folded.as_bytes()).take(limit);
        starts.map(|start| holding(start).start..holding(start + self.folded.len() - 1).end).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_path_misses_no_character_that_has_a_lower_case() {
        let everything: String = (char::MIN..=char::MAX).collect();
        let folded = fold(&everything);
        assert!(folded.chars().eq(everything.chars().flat_map(lower)));
        assert_eq!(fold(&folded), folded);
    }

    #[test]
    fn places_are_in_the_original_text_when_folding_changes_lengths() {
        let text = "İİ ẞ ΟΔΟΣ Straẞe";
        let found =
            |query| Needle::new(query).unwrap().places(text, 9).into_iter().map(|at| &text[at]).collect::<Vec<_>>();
        assert_eq!(found("STRAßE"), ["Straẞe"]);
        assert_eq!(found("οδος"), ["ΟΔΟΣ"]);
        assert_eq!(found("i"), ["İ", "İ"]);
    }
}
