//! Counting tokens: what providers report, and estimates for text not yet sent.

use crate::api::view::count;
use crate::wit::model::Tokens;
use crate::wit::types::Usage;

/// Estimates are kept in quarter tokens, so that adding many small ones loses nothing.
pub const WEIGHT_PER_TOKEN: usize = 4;

/// Printable ASCII weighs a quarter of a token, and any other character a whole one.
pub fn weight(text: &str) -> usize {
    // Summing in blocks of bytes lets the compiler use SIMD.
    let of_block = |block: &[u8]| usize::from(block.iter().map(|&byte| byte_weight(byte)).sum::<u8>());
    let (blocks, rest) = text.as_bytes().as_chunks::<48>();
    blocks.iter().map(|block| of_block(block)).sum::<usize>() + of_block(rest)
}

fn byte_weight(byte: u8) -> u8 {
    let light = (0x20..0x80).contains(&byte) | (byte == b'\n') | (byte == b'\t');
    let continuation = byte & 0xC0 == 0x80;
    u8::from(light) + u8::from(!light & !continuation) * WEIGHT_PER_TOKEN as u8
}

/// The longest start of `text` within `limit`.
pub fn head_by_weight(text: &str, limit: usize) -> &str {
    &text[..fitting_bytes(text.bytes(), limit)]
}

/// `text` within about `limit`, keeping both ends, with a mark in the gap that ends in `advice`.
pub fn shorten(text: &str, limit: usize, advice: &str) -> String {
    if weight(text) <= limit {
        return text.to_owned();
    }
    let head = head_by_weight(text, limit * 2 / 3);
    let tail = &text[text.ceil_char_boundary(text.len() - fitting_bytes(text.bytes().rev(), limit / 3))..];
    let left_out = text[head.len()..text.len() - tail.len()].chars().count();
    format!("{head}\n[… {left_out} characters left out; {advice} …]\n{tail}")
}

fn fitting_bytes(bytes: impl Iterator<Item = u8>, limit: usize) -> usize {
    let mut total = 0;
    let fits = |byte: &u8| {
        total += usize::from(byte_weight(*byte));
        total <= limit
    };
    bytes.take_while(fits).count()
}

impl Tokens {
    pub fn total(&self) -> u64 {
        [self.cache_read, self.cache_write, self.output].into_iter().fold(self.uncached_input, u64::saturating_add)
    }
}

impl<'a> std::iter::Sum<&'a Usage> for Usage {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total.add(part));
        total
    }
}

impl Usage {
    pub fn of_call(tokens: Option<Tokens>) -> Self {
        Self {
            uncached_input_tokens: tokens.map(|tokens| tokens.uncached_input),
            cache_read_tokens: tokens.map(|tokens| tokens.cache_read),
            cache_write_tokens: tokens.map(|tokens| tokens.cache_write),
            output_tokens: tokens.map(|tokens| tokens.output),
            total_tokens: tokens.map(|tokens| tokens.total()),
            model_calls: 1,
            unmetered_calls: u32::from(tokens.is_none()),
        }
    }

    pub fn add(&mut self, other: &Self) {
        let sum = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
        self.uncached_input_tokens = sum(self.uncached_input_tokens, other.uncached_input_tokens);
        self.cache_read_tokens = sum(self.cache_read_tokens, other.cache_read_tokens);
        self.cache_write_tokens = sum(self.cache_write_tokens, other.cache_write_tokens);
        self.output_tokens = sum(self.output_tokens, other.output_tokens);
        self.total_tokens = sum(self.total_tokens, other.total_tokens);
        self.model_calls += other.model_calls;
        self.unmetered_calls += other.unmetered_calls;
    }

    pub fn marked_summary(&self, scripted: bool) -> String {
        self.summary() + if scripted { " (scripted)" } else { "" }
    }

    /// One line for people.
    pub fn summary(&self) -> String {
        let calls = count(self.model_calls, "model call");
        let buckets = [self.uncached_input_tokens, self.cache_read_tokens, self.cache_write_tokens, self.output_tokens];
        match (self.total_tokens, buckets.map(Option::unwrap_or_default)) {
            (None, _) if self.model_calls == 0 => calls,
            (None, _) => format!("{calls}, tokens unknown"),
            (Some(total), [input, read, write, output]) => {
                let known =
                    format!("{total} tokens ({input} input, {read} cache read, {write} cache write, {output} output)");
                match self.unmetered_calls {
                    0 => format!("{calls}, {known}"),
                    unmetered => format!("{calls}, {known}, plus {} of unknown cost", count(unmetered, "call")),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_usage_never_becomes_zero() {
        let mut usage = Usage::default();
        usage.add(&Usage::of_call(None));
        assert_eq!((usage.total_tokens, usage.summary().as_str()), (None, "1 model call, tokens unknown"));
        usage.add(&Usage::of_call(Some(Tokens { uncached_input: 1, cache_read: 2, cache_write: 3, output: 4 })));
        assert_eq!((usage.total_tokens, usage.model_calls, usage.unmetered_calls), (Some(10), 2, 1));
    }

    #[test]
    fn shortening_cuts_between_characters_and_marks_the_gap() {
        let text = "a死😀".repeat(100);
        for limit in 0..60 {
            let short = shorten(&text, limit, "read on");
            let (head, rest) = short.split_once("\n[… ").unwrap();
            let (mark, tail) = rest.split_once(" …]\n").unwrap();
            assert!(text.starts_with(head) && text.ends_with(tail) && weight(head) + weight(tail) <= limit);
            assert!(mark.starts_with(&(300 - head.chars().count() - tail.chars().count()).to_string()));
        }
    }
}
