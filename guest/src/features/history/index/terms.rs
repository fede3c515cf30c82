//! What the index lists for a text, and what a query asks of it.
//!
//! Folded text is cut into words, and runs of signs: ideographs, punctuation and emoji. The index
//! holds every word, every sign and every two adjacent signs. Whatever lies inside one word, or is
//! one or two signs long, is thus answered exactly, without reading any text. Since one or two
//! ASCII letters lie inside too many words to go through, the index lists those by themselves too.
//! For phrases it lists joints: each space with the two bytes on either side.

/// Ideographs, kana and Hangul lie above this. They form no words, since spaces do not part them.
const FIRST_IDEOGRAPH: char = '\u{2E80}';
/// More would cost more to look up than they save in text to check.
const MAX_PROBES_OF_A_KIND: usize = 6;
/// Before and after each word of a vocabulary.
pub const WORD_MARK: char = '\n';

/// Sets joints apart from signs and pairs, with which they are kept.
const JOINT_TAG: u64 = 1 << 43;

pub const LETTER_TERMS: usize = 1 << 14;

pub enum Term<'a> {
    /// With the byte at which it starts.
    Word(usize, &'a str),
    Sign(u64),
    Pair(u64),
    Joint(u64),
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric()
        || (('\u{80}'..FIRST_IDEOGRAPH).contains(&character) && character.is_alphanumeric())
}

pub fn each<'a>(folded: &'a str, mut visit: impl FnMut(Term<'a>)) {
    let (mut word_start, mut last_sign) = (None, None);
    for (at, character) in folded.char_indices() {
        if is_in_word(character) {
            word_start.get_or_insert(at);
            last_sign = None;
            continue;
        }
        if let Some(start) = word_start.take() {
            visit(Term::Word(start, &folded[start..at]));
        }
        if let Some(&[a, b, b' ', c, d]) = at.checked_sub(2).and_then(|start| folded.as_bytes().get(start..at + 3)) {
            visit(Term::Joint(JOINT_TAG | u64::from(u32::from_le_bytes([a, b, c, d]))));
        }
        let sign = (!character.is_whitespace()).then(|| u64::from(character) + 1);
        if let Some(sign) = sign {
            visit(Term::Sign(sign));
            last_sign.into_iter().for_each(|last: u64| visit(Term::Pair(last << 21 | sign)));
        }
        last_sign = sign;
    }
    if let Some(start) = word_start {
        visit(Term::Word(start, &folded[start..]));
    }
}

/// Numbers one or two ASCII letters or digits, below `LETTER_TERMS`. `before` is 0 for one alone.
pub fn letters_term(before: u8, letter: u8) -> usize {
    usize::from(before & 0x7F) << 7 | usize::from(letter & 0x7F)
}

/// What every text that holds a query must have.
pub struct Probes {
    pub signs: Vec<u64>,
    pub letters: Vec<usize>,
    /// Each is part of some word, with a `WORD_MARK` on a side where the word must end.
    pub words: Vec<String>,
    /// A text that has them all is sure to hold the query.
    pub are_exact: bool,
}

pub fn probes(folded: &str) -> Probes {
    let (mut words, mut letters, mut singles, mut pairs) = (vec![], vec![], vec![], vec![]);
    let (mut is_one_word, mut joints) = (false, vec![]);
    each(folded, |term| match term {
        Term::Word(start, word) => {
            let (begins, ends) = (start > 0, start + word.len() < folded.len());
            let mark = |is_inside: bool| String::from_iter(is_inside.then_some(WORD_MARK));
            is_one_word = !begins && !ends;
            match (word.is_ascii() && !(begins && ends), word.as_bytes()) {
                (true, &[letter]) => letters.push(letters_term(0, letter)),
                (true, &[before, letter]) => letters.push(letters_term(before, letter)),
                _ => words.push(format!("{}{word}{}", mark(begins), mark(ends))),
            }
        }
        Term::Sign(sign) => singles.push(sign),
        Term::Pair(pair) => pairs.push(pair),
        Term::Joint(joint) => joints.push(joint),
    });
    let are_exact = is_one_word || (singles.len() <= 2 && singles.len() == folded.chars().count());
    let mut signs = if pairs.is_empty() { singles } else { pairs };
    // Long words and high code points tend to be the rare ones.
    words.sort_by_key(|word| std::cmp::Reverse(word.len()));
    signs.sort_by(|a, b| b.cmp(a));
    signs.dedup();
    words.truncate(MAX_PROBES_OF_A_KIND);
    signs.truncate(MAX_PROBES_OF_A_KIND);
    signs.extend(joints.into_iter().take(MAX_PROBES_OF_A_KIND));
    letters.truncate(MAX_PROBES_OF_A_KIND);
    Probes { signs, letters, words, are_exact }
}
