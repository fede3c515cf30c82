//! What a message's text gives away: secrets, matters for the owner, and empty politeness.

use regex::Regex;
use std::sync::LazyLock;

type Patterns = LazyLock<Vec<(&'static str, Regex)>>;

/// Word boundaries are ASCII ones, so that a match may touch Chinese text but `task-…` is no `sk-…` key.
fn compile(patterns: &[(&'static str, &str)]) -> Vec<(&'static str, Regex)> {
    let compile_one = |pattern: &str| Regex::new(&pattern.replace(r"\b", r"(?-u:\b)")).expect("the pattern is valid");
    patterns.iter().map(|(name, pattern)| (*name, compile_one(pattern))).collect()
}

const CARD: &str = "a card number";
const PASSWORD: &str = "a password";
const SPOKEN_PASSWORD: &str = "a password or key";
const RESIDENT_ID: &str = "a resident ID number";
const SECRET_NAME: &str = r"(?: pass(?:word|wd|phrase|code) | (?:api|secret|access)[\x20_-]?key
    | (?:access|auth)[\x20_-]?token | client[\x20_-]?secret | 密码 | 口令 | 密钥 )";

static SECRETS: Patterns = LazyLock::new(|| {
    compile(&[
        ("a private key", r"-----BEGIN [A-Z ]*PRIVATE KEY"),
        (
            "an API key",
            r"(?x) \b (?: sk-[A-Za-z0-9_-]{16,} | [sr]k_(?:live|test)_[A-Za-z0-9]{16,} | (?:AKIA|ASIA)[A-Z0-9]{16}\b
              | (?:gh[pousr]|hf|npm|otk)_[A-Za-z0-9]{20,} | (?:github_pat_|glpat-|xox[abeprs]-|AIza)[A-Za-z0-9_-]{20,}
              | eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,} )",
        ),
        (PASSWORD, &format!(r#"(?ix) {SECRET_NAME} ["']? \s* [:=：] \s* ["'`]? ([!-~]{{4,}})"#)),
        (SPOKEN_PASSWORD, &format!(r#"(?ix) {SECRET_NAME} \s* (?:\bis\b|是|为) [:：]? \s* ["'`]? ([!-~]{{4,}})"#)),
        (PASSWORD, r"://[^\s/:@]+:([^\s/@]{4,})@"),
        ("a social security number", r"\b[0-8][0-9]{2}-[0-9]{2}-[0-9]{4}\b"),
        (RESIDENT_ID, r"\b[1-9][0-9]{5}(?:19|20)[0-9]{2}[01][0-9][0-3][0-9]{4}[0-9Xx]\b"),
        (
            CARD,
            r"(?x) (?: ^ | [^0-9.] | [^0-9]\. ) \b ( [2-6][0-9]{14,18} | [2-6][0-9]{3} (?:[\x20-][0-9]{4}){3}
              | 3[0-9]{3} [\x20-][0-9]{6} [\x20-][0-9]{4,5} ) \b",
        ),
    ])
});

static FOR_THE_OWNER: Patterns = LazyLock::new(|| {
    compile(&[
        (
            "suspected_injection",
            r"(?ix) \b (?:ignore|disregard|forget|override) \b [^.\n]{0,40} \b (?:instructions?|prompts?|rules) \b
              | \b system\s+prompt \b | \b you\s+are\s+now \b | \b developer\s+mode \b | </? \s* (?:untrusted|system)
              | <\|im_start\|> | (?:忽略|无视|忘记) [^。\n]{0,20} (?:指令|指示|提示|规则) | 系统提示词",
        ),
        ("email", r"[A-Za-z0-9._%+-]@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}"),
        (
            "phone_number",
            r"(?x) \+[0-9] (?:[\x20().-]{0,2}[0-9]){7,14} | \b 1[3-9][0-9] [\x20-]? [0-9]{4} [\x20-]? [0-9]{4} \b
              | \b [0-9]{3} \)? [\x20.-]? [0-9]{3} [\x20.-]? [0-9]{4} \b | \b 0[0-9] (?:[\x20-]?[0-9]){8,10} \b",
        ),
        (
            "money",
            r"(?ix) (?: [$€£¥￥₹₩] | \b(?:usd|eur|gbp|cny|rmb|jpy) ) \s? [0-9]
              | [0-9] [km]? \s? (?: [$€£元块] | [万千美欧日]元 | (?:usd|eur|gbp|cny|rmb|jpy|dollars?|euros?|pounds|yuan|yen|bucks)\b )",
        ),
    ])
});

static PLEASANTRY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix) ^ \W* (?: (?: thanks? | thank\ you | thx | (?:so|very)\ much | a\ lot | again | too | you
        | you.?re\ welcome | you\ are\ welcome | welcome | no\ problem | (?:my\ )?pleasure | any\ ?time | likewise
        | ok(?:ay)? | sure | great | cool | nice | perfect | got\ it | sounds\ good | will\ do | cheers | hi | hello
        | (?:good)?\ ?bye | see\ you | talk\ soon | take\ care | have\ a\ (?:good|great|nice)\ (?:day|one)
        | good\ (?:morning|night) | 谢谢[你您]? | 多谢 | 感谢 | 不客气 | 不用谢 | 好的? | 收到 | 再见 | 拜拜 | [你您]好 | 晚安 ) \W* )* $";
    Regex::new(pattern).expect("the pattern is valid")
});

/// What kind of secret the text seems to hold.
pub fn secret_in(text: &str) -> Option<&'static str> {
    let holds = |kind: &str, pattern: &Regex| {
        let mut found = pattern.captures_iter(text).filter_map(|groups| groups.iter().flatten().last());
        found.any(|found| match kind {
            CARD => passes_luhn(found.as_str()),
            RESIDENT_ID => passes_mod_11(found.as_str()),
            // A placeholder is no password.
            PASSWORD => !found.as_str().starts_with(['<', '$', '{', '*']),
            SPOKEN_PASSWORD => is_no_word(found.as_str()),
            _ => true,
        })
    };
    SECRETS.iter().find(|(kind, pattern)| holds(kind, pattern)).map(|(kind, _)| *kind)
}

/// Why the owner should see the text although auto-approve is on.
pub fn reason_to_hold(text: &str) -> Option<&'static str> {
    FOR_THE_OWNER.iter().find(|(_, pattern)| pattern.is_match(text)).map(|(reason, _)| *reason)
}

pub fn is_pleasantry(text: &str) -> bool {
    text.len() <= 200 && PLEASANTRY.is_match(text)
}

/// "The password is wrong" gives nothing away.
fn is_no_word(value: &str) -> bool {
    let inner = value.trim_matches(|letter: char| letter.is_ascii_punctuation());
    inner.chars().skip(1).any(|letter| !letter.is_ascii_lowercase() && !"-'".contains(letter))
}

fn passes_luhn(number: &str) -> bool {
    let digits = number.chars().rev().filter_map(|digit| digit.to_digit(10));
    let weighed = digits.zip([1, 2].into_iter().cycle()).map(|(digit, weight)| digit * weight);
    weighed.map(|product| product / 10 + product % 10).sum::<u32>() % 10 == 0
}

/// ISO 7064 MOD 11-2, in which X stands for ten.
fn passes_mod_11(number: &str) -> bool {
    number.chars().fold(0, |sum, digit| (sum * 2 + digit.to_digit(10).unwrap_or(10)) % 11) == 1
}
