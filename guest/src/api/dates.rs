//! Times in results, and dates as people write them.

use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::validate::Args;
use chrono::{DateTime, Datelike, Days, Months, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat};
use std::ops::RangeInclusive;

pub const DAY_MS: u64 = 24 * 60 * 60 * 1000;

const DATE: Kind = Kind::Line { max: 64 };
pub const FROM: Field = Field::new("from", DATE, "Not before this date or ISO time");
pub const TO: Field = Field::new("to", DATE, "Not after this date or ISO time. In JSON a bare date is midnight UTC");

const ZONED: [&str; 4] =
    ["%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f %#z", "%Y-%m-%dT%H:%M%#z", "%Y-%m-%d %H:%M %#z"];
const DAYS: [&str; 5] = ["%Y-%m-%d", "%Y年%m月%d日", "%d %B %Y", "%d-%B-%Y", "%B %d %Y"];
const MONTHS: [&str; 3] = ["%Y-%m %d", "%Y年%m月 %d", "%B %Y %d"];
const TIMES: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M %p", "%I:%M:%S %p"];
const EXAMPLES: &str =
    "write a date such as 2026-11-07, 7 Nov 2026, yesterday or 3 days ago, or a time such as 2026-11-07T09:30:00+08:00";

pub fn iso(time: i64) -> String {
    DateTime::from_timestamp_millis(time).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// A time that carries its zone.
pub fn exact(text: &str) -> Option<i64> {
    let loose = || ZONED.iter().find_map(|format| DateTime::parse_from_str(text, format).ok());
    DateTime::parse_from_rfc3339(text).ok().or_else(loose).map(|time| time.timestamp_millis())
}

/// The clock of whoever made a call. Only a person who types words has one that is not UTC.
#[derive(Clone, Copy)]
pub struct Clock(Option<i32>);

impl Clock {
    pub fn of(args: &Args) -> Self {
        Self(args.utc_offset())
    }

    fn offset_ms(self) -> i64 {
        i64::from(self.0.unwrap_or(0)) * 1000
    }

    fn local(self, time: i64) -> NaiveDateTime {
        DateTime::from_timestamp_millis(time.saturating_add(self.offset_ms())).unwrap_or_default().naive_utc()
    }

    /// A result's time, to the minute.
    pub fn show(self, iso: &str) -> String {
        self.local(exact(iso).unwrap_or_default()).format("%Y-%m-%d %H:%M").to_string()
    }

    /// The first and last millisecond that `text` stands for.
    fn span(self, field: &str, text: &str, now: i64) -> Result<(i64, i64)> {
        if let Some(time) = exact(text) {
            return Ok((time, time));
        }
        let millis = |time: NaiveDateTime| time.and_utc().timestamp_millis() - self.offset_ms();
        let midnight = |day: NaiveDate| millis(day.into());
        let (text, time) = split_time(text);
        let words = text.to_lowercase().replace(['/', '.'], "-").replace(',', " ");
        let words = words.split_whitespace().map(without_ordinal).collect::<Vec<_>>().join(" ");
        let has_year = words.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() == 4 || digits.len() == 8);
        let parse = |text: &str, formats: &[&str]| {
            let days = formats.iter().filter_map(|format| NaiveDate::parse_from_str(text, format).ok());
            days.into_iter().find(|day| has_year && day.year() >= 1000)
        };
        let day = match (parse(&words, &["%d-%m-%Y"]), parse(&words, &["%m-%d-%Y"])) {
            (Some(one), Some(other)) if one != other => {
                refuse!(InvalidInput, "{field}: {text:?} could be {one} or {other}; write the one that you mean")
            }
            (one, other) => one.or(other).or_else(|| parse(&words, &DAYS)),
        };
        let compact = || parse(&words, &["%Y%m%d"]).filter(|_| words.len() == 8);
        let day = day.or_else(compact).or_else(|| relative(&words, self.local(now).date()));
        match (day, time, parse(&format!("{words} 1"), &MONTHS)) {
            (Some(day), Some(time), _) => Ok((millis(day.and_time(time)), millis(day.and_time(time)))),
            // Personal Bot's meaning, which programs rely on.
            (Some(day), None, _) if self.0.is_none() && day.to_string() == text => Ok((midnight(day), midnight(day))),
            (Some(day), None, _) => Ok((midnight(day), midnight(day) + 86_399_999)),
            (None, None, Some(first)) => Ok((midnight(first), midnight(first + Months::new(1)) - 1)),
            _ => refuse!(InvalidInput, "{field}: {text:?} is not a date; {EXAMPLES}"),
        }
    }
}

/// Parts a date from the time of day that may follow it.
fn split_time(text: &str) -> (&str, Option<NaiveTime>) {
    let time_after = |(at, _): (usize, &str)| {
        let time = TIMES.iter().find_map(|format| NaiveTime::parse_from_str(&text[at + 1..], format).ok())?;
        Some((text[..at].trim(), Some(time)))
    };
    text.match_indices([' ', 'T']).find_map(time_after).unwrap_or((text, None))
}

fn without_ordinal(word: &str) -> &str {
    let number = ["st", "nd", "rd", "th"].iter().find_map(|ending| word.strip_suffix(ending));
    number.filter(|number| number.parse::<u8>().is_ok()).unwrap_or(word)
}

fn relative(words: &str, today: NaiveDate) -> Option<NaiveDate> {
    let words = match words {
        "today" | "今天" => "0d",
        "yesterday" | "昨天" => "1d",
        _ => words.trim_end_matches(" ago"),
    };
    let (number, unit) = words.split_at(words.find(|c: char| !c.is_ascii_digit())?);
    let number = u32::from(number.parse::<u16>().ok()?);
    match unit.trim().trim_end_matches('s') {
        "d" | "day" => today.checked_sub_days(Days::new(number.into())),
        "w" | "week" => today.checked_sub_days(Days::new((number * 7).into())),
        "month" => today.checked_sub_months(Months::new(number)),
        "y" | "year" => today.checked_sub_months(Months::new(number * 12)),
        _ => None,
    }
}

/// From the start of `from` to the end of `to`.
pub fn bounds(args: &Args, now: u64) -> Result<RangeInclusive<i64>> {
    let span = |field: &Field| {
        args.maybe_text(field).map(|text| Clock::of(args).span(field.name, text.trim(), now as i64)).transpose()
    };
    let (from, to) = (span(&FROM)?.map_or(i64::MIN, |span| span.0), span(&TO)?.map_or(i64::MAX, |span| span.1));
    if from > to {
        refuse!(InvalidInput, "from ({}) is after to ({}); give the earlier time as from", iso(from), iso(to));
    }
    Ok(from..=to)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(offset: Option<i32>, text: &str) -> Result<(String, String)> {
        let now = exact("2026-11-09T20:00:00Z").unwrap();
        Clock(offset).span("to", text, now).map(|(first, last)| (iso(first), iso(last)))
    }

    #[test]
    fn a_typed_date_is_that_whole_day_where_the_person_is() {
        let spellings = "2026-11-07|2026/11/7|2026.11.07|20261107|2026年11月7日|7 Nov 2026|7th November 2026|Nov 7, 2026|07-NOV-2026|3 days ago|3d";
        for text in spellings.split('|') {
            let day = ("2026-11-06T16:00:00.000Z".into(), "2026-11-07T15:59:59.999Z".into());
            assert_eq!(span(Some(8 * 3600), text), Ok(day), "{text}");
        }
        assert_eq!(span(Some(0), "25/12/2026"), span(Some(0), "12/25/2026"));
        assert_eq!(span(Some(0), "Feb 2028").unwrap().1, "2028-02-29T23:59:59.999Z");
        assert_eq!(span(Some(0), "2026-11").unwrap().0, "2026-11-01T00:00:00.000Z");
        assert_eq!(span(Some(3600), "yesterday 2:30 pm").unwrap().1, "2026-11-08T13:30:00.000Z");
    }

    #[test]
    fn in_json_a_bare_date_is_midnight_utc() {
        assert_eq!(span(None, "2026-11-07").unwrap().1, "2026-11-07T00:00:00.000Z");
        assert_eq!(span(None, "2026-11-07T09:30").unwrap().1, "2026-11-07T09:30:00.000Z");
        assert_eq!(span(None, "2026-11-07T09:30+08:00").unwrap().1, "2026-11-07T01:30:00.000Z");
    }

    #[test]
    fn a_date_that_could_be_misread_is_refused() {
        assert!(span(None, "01/02/2026").unwrap_err().message.contains("could be 2026-02-01 or 2026-01-02"));
        for text in ["01/02/26", "2026-02-30", "2026-13-01", "soon", "2026-11-07 25:00", "11/7", "死"] {
            assert!(span(None, text).unwrap_err().message.contains("is not a date"), "{text}");
        }
    }
}
