//! A block's inverted index: for each term, the texts that have it, by their slots in the block.

use super::shelf::Label;
use super::terms::{self, LETTER_TERMS, Probes, Term, WORD_MARK, letters_term};
use crate::api::error::Result;
use crate::features::history::rows::{self, hash};
use crate::kernel::store::Store;
use memchr::{memchr_iter, memmem};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::hash::Hash;

const SIGN_ROWS: u64 = 128;
/// Sets the terms for letters, which are kept in the same rows, apart from signs.
const LETTERS_TAG: u64 = 1 << 42;
const FEW_TEXTS: u32 = 8;
const GRAM_BITS: u32 = 18;
const WORD_ROW_BYTES: usize = 8 << 10;

/// One flag for each slot of a block.
pub type Slots = Vec<bool>;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Index {
    /// The serial at which its block begins.
    first: u32,
    /// How many it covers.
    pub slots: u32,
    word_rows: usize,
}

/// Terms in the order first met, which keeps the common ones together.
struct Lists<K> {
    numbers: FxHashMap<K, u32>,
    terms: Vec<(K, u16)>,
    /// A term's number, and how many slots on from its last occurrence it is met again.
    gaps: Vec<(u32, u16)>,
}

impl<K: Copy + Eq + Hash> Lists<K> {
    fn new() -> Self {
        Self { numbers: FxHashMap::default(), terms: vec![], gaps: vec![] }
    }

    fn note(&mut self, term: K, slot: u16) {
        let number = *self.numbers.entry(term).or_insert_with(|| {
            self.terms.push((term, 0));
            self.terms.len() as u32 - 1
        });
        let reached = &mut self.terms[number as usize].1;
        if *reached <= slot {
            self.gaps.push((number, slot - *reached));
            *reached = slot + 1;
        }
    }

    /// Gives each term with its gaps: one byte for a short one, and two for a long one.
    fn each(self, mut visit: impl FnMut(K, &[u8])) {
        let mut ends = vec![0; self.terms.len() + 1];
        self.gaps.iter().for_each(|&(number, gap)| ends[number as usize + 1] += 1 + usize::from(gap >= 0x80));
        (1..ends.len()).for_each(|number| ends[number] += ends[number - 1]);
        let mut bytes = vec![0; ends[self.terms.len()]];
        for (number, gap) in self.gaps {
            let (end, [high, low]) = (&mut ends[number as usize], gap.to_be_bytes());
            if gap >= 0x80 {
                bytes[*end] = high | 0x80;
                *end += 1;
            }
            bytes[*end] = low;
            *end += 1;
        }
        let mut start = 0;
        for ((term, _), end) in self.terms.into_iter().zip(ends) {
            visit(term, &bytes[start..end]);
            start = end;
        }
    }
}

fn mark(gaps: &[u8], slots: &mut Slots) {
    let (mut bytes, mut slot) = (gaps.iter().map(|&byte| usize::from(byte)), 0);
    while let Some(byte) = bytes.next() {
        slot += if byte < 0x80 { byte } else { (byte - 0x80) << 8 | bytes.next().unwrap_or(0) };
        slots.get_mut(slot).into_iter().for_each(|flag| *flag = true);
        slot += 1;
    }
}

pub fn count(slots: &Slots) -> u32 {
    slots.iter().map(|&flag| u32::from(flag)).sum()
}

fn unpack(bits: &[u8], slots: &mut Slots) {
    for (flags, byte) in slots.chunks_mut(8).zip(bits) {
        (0..).zip(flags).for_each(|(bit, flag)| *flag = byte >> bit & 1 == 1);
    }
}

fn sign_row(sign: u64) -> u64 {
    hash(&sign.to_le_bytes()) % SIGN_ROWS
}

/// Hashes of every four bytes in a row. A bitmap of them tells that a word is absent without a look at the vocabulary.
fn grams(text: &str) -> impl Iterator<Item = usize> {
    let hash = |gram: &[u8; 4]| u32::from_le_bytes(*gram).wrapping_mul(0x9E37_79B1) >> (32 - GRAM_BITS);
    text.as_bytes().array_windows().map(move |gram| hash(gram) as usize)
}

fn set_bit(bits: &mut [u8], at: usize) {
    bits[at / 8] |= 1 << (at % 8);
}

fn has_bit(bits: &[u8], at: usize) -> bool {
    bits.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1)
}

impl Index {
    fn key(self, part: std::fmt::Arguments) -> String {
        format!("history/index/{:010}/{part}", self.first)
    }

    fn labels_key(self) -> String {
        self.key(format_args!("labels"))
    }

    fn vocabulary_key(self) -> String {
        self.key(format_args!("vocabulary"))
    }

    fn grams_key(self) -> String {
        self.key(format_args!("grams"))
    }

    fn words_key(self, row: usize) -> String {
        self.key(format_args!("words/{row}"))
    }

    fn signs_key(self, row: u64) -> String {
        self.key(format_args!("signs/{row}"))
    }

    /// From each text's slot, label and folded form.
    pub fn build(store: &mut Store, first: u32, slots: u32, texts: &[(u16, Label, String)]) -> Self {
        let index = Self { first, slots, word_rows: 0 };
        let (mut words, mut signs, mut labels) = (Lists::new(), Lists::new(), vec![]);
        // Letters are in most texts, so each term has a bitmap. These lie across each other, to be quick to fill.
        let mut letters = vec![0_u8; LETTER_TERMS * slots.div_ceil(8) as usize];
        for &(slot, label, ref folded) in texts {
            labels.resize(usize::from(slot) * Label::BYTES, 0);
            labels.extend(label.to_bytes());
            let (column, bit) = (&mut letters[usize::from(slot / 8) * LETTER_TERMS..][..LETTER_TERMS], 1 << (slot % 8));
            let mut before = 0;
            for &byte in folded.as_bytes() {
                let letter = if byte.is_ascii() { byte } else { 0 };
                column[letters_term(0, letter)] |= bit;
                column[letters_term(before, letter)] |= bit;
                before = letter;
            }
            terms::each(folded, |term| match term {
                Term::Word(_, word) => words.note(word, slot),
                Term::Sign(sign) | Term::Pair(sign) | Term::Joint(sign) => signs.note(sign, slot),
            });
        }
        store.put_bytes(index.labels_key(), labels);

        let mut sign_rows = vec![vec![]; SIGN_ROWS as usize];
        let mut add = |sign, list: &[u8]| rows::append(&mut sign_rows[sign_row(sign) as usize], &(sign, list));
        let alphabet = || (b'0'..=b'9').chain(b'a'..=b'z');
        for term in alphabet().chain([0]).flat_map(|before| alphabet().map(move |letter| letters_term(before, letter)))
        {
            let bits: Vec<_> = letters.iter().skip(term).step_by(LETTER_TERMS).copied().collect();
            if let Some(last) = bits.iter().rposition(|&byte| byte != 0) {
                add(LETTERS_TAG | term as u64, &bits[..=last]);
            }
        }
        signs.each(add);
        (0..).zip(sign_rows).for_each(|(row, bytes)| store.put_bytes(index.signs_key(row), bytes));
        Self { word_rows: index.write_words(store, words), ..index }
    }

    /// Returns how many rows they took.
    fn write_words(self, store: &mut Store, words: Lists<&str>) -> usize {
        let (mut vocabulary, mut count) = (String::from(WORD_MARK), 0);
        let (mut word_rows, mut firsts): (Vec<Vec<u8>>, Vec<usize>) = (vec![], vec![]);
        words.each(|word, gaps| {
            if word_rows.last().is_none_or(|row| row.len() >= WORD_ROW_BYTES) {
                word_rows.push(vec![]);
                firsts.push(count);
            }
            rows::append(&mut word_rows[firsts.len() - 1], &gaps);
            vocabulary.push_str(word);
            vocabulary.push(WORD_MARK);
            count += 1;
        });
        (0..).zip(word_rows).for_each(|(row, bytes)| store.put_bytes(self.words_key(row), bytes));
        let mut bits = vec![0; (1 << GRAM_BITS) / 8];
        grams(&vocabulary).for_each(|gram| set_bit(&mut bits, gram));
        store.put_bytes(self.grams_key(), bits);
        store.put_bytes(self.vocabulary_key(), [rows::encode(&firsts), vocabulary.into_bytes()].concat());
        firsts.len()
    }

    pub fn delete(self, store: &mut Store) {
        let words = (0..self.word_rows).map(|row| self.words_key(row));
        let lists = words.chain((0..SIGN_ROWS).map(|row| self.signs_key(row)));
        lists.chain([self.labels_key(), self.grams_key(), self.vocabulary_key()]).for_each(|key| store.delete(key));
    }

    /// The labels of these slots.
    pub fn labels(self, store: &Store, slots: impl Iterator<Item = usize>) -> Result<Vec<(usize, Label)>> {
        let bytes = store.require_cached_bytes(&self.labels_key())?;
        let (labels, _) = bytes.as_chunks();
        Ok(slots.filter_map(|slot| Some((slot, Label::from_bytes(labels.get(slot)?)?))).collect())
    }

    /// The slots whose texts may hold the query. If `probes` are exact, they all do.
    pub fn candidates(self, store: &Store, probes: &Probes) -> Result<Slots> {
        let with_signs = probes.signs.iter().map(|&sign| self.with_sign(store, sign, mark));
        let with_words = probes.words.iter().map(|part| self.with_word(store, part));
        let with_letters = probes.letters.iter().map(|&term| self.with_sign(store, LETTERS_TAG | term as u64, unpack));
        let mut all = vec![true; self.slots as usize];
        for slots in with_signs.chain(with_words).chain(with_letters) {
            all.iter_mut().zip(slots?).for_each(|(flag, has_it)| *flag &= has_it);
            // Texts that must be read anyway are quicker to read than to narrow down, once they are few.
            if count(&all) <= if probes.are_exact { 0 } else { FEW_TEXTS } {
                break;
            }
        }
        Ok(all)
    }

    fn with_sign(self, store: &Store, wanted: u64, decode: fn(&[u8], &mut Slots)) -> Result<Slots> {
        let key = self.signs_key(sign_row(wanted));
        let (row, mut slots) = (store.require_bytes(&key)?, vec![false; self.slots as usize]);
        let mut rest = &row[..];
        while !rest.is_empty() {
            let (sign, list): (u64, &[u8]) = rows::take(&key, &mut rest)?;
            if sign == wanted {
                decode(list, &mut slots);
                break;
            }
        }
        Ok(slots)
    }

    fn with_word(self, store: &Store, part: &str) -> Result<Slots> {
        let (bits, mut slots) = (store.require_cached_bytes(&self.grams_key())?, vec![false; self.slots as usize]);
        if !grams(part).all(|gram| has_bit(&bits, gram)) {
            return Ok(slots);
        }
        let key = self.vocabulary_key();
        let row = store.require_cached_bytes(&key)?;
        let mut vocabulary = &row[..];
        let firsts: Vec<usize> = rows::take(&key, &mut vocabulary)?;
        let (mut counted_to, mut marks) = (0, 0);
        let number_at = |at: usize| {
            marks += memchr_iter(WORD_MARK as u8, &vocabulary[counted_to..=at]).count();
            counted_to = at + 1;
            marks.saturating_sub(1)
        };
        let mut numbers: Vec<usize> = memmem::find_iter(vocabulary, part).map(number_at).collect();
        numbers.dedup();

        let mut numbers = &numbers[..];
        for (row, &first) in firsts.iter().enumerate().rev() {
            let (earlier, wanted) = numbers.split_at(numbers.partition_point(|&number| number < first));
            numbers = earlier;
            if wanted.is_empty() {
                continue;
            }
            let key = self.words_key(row);
            let row = store.require_bytes(&key)?;
            let (mut rest, mut next) = (&row[..], first);
            for &number in wanted {
                (next..number).try_for_each(|_| rows::take::<&[u8]>(&key, &mut rest).map(drop))?;
                mark(rows::take(&key, &mut rest)?, &mut slots);
                next = number + 1;
            }
        }
        Ok(slots)
    }
}
