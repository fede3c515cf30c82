//! What a bot is for, judged from its words with no model, and which bots belong together.

use crate::api::paging::head;
use std::collections::{BTreeSet, HashMap};
use xxhash_rust::xxh64::xxh64;

const PROMPT_LENGTH: usize = 600;
const WORK: &str = "Work";
const PERSONAL: &str = "Personal";
const GENERAL: &str = "General";

struct Domain {
    label: &'static str,
    area: &'static str,
    keywords: &'static str,
}

const DOMAINS: [Domain; 8] = [
    Domain {
        label: "Dev",
        area: WORK,
        keywords: "dev code coding test repo deploy bug debug program software engineer backend frontend api git github \
            devops develop ci qa sql database 代码 开发 测试 部署 编程 仓库 运维",
    },
    Domain {
        label: "Writing",
        area: WORK,
        keywords: "write writing edit blog essay article copy draft translat proofread docs story newsletter \
            写作 文案 编辑 翻译 文章 博客 校对",
    },
    Domain {
        label: "Research",
        area: WORK,
        keywords: "research analy paper survey investigat literature science data experiment \
            研究 调研 分析 论文 文献 数据 实验",
    },
    Domain {
        label: "Finance",
        area: WORK,
        keywords: "financ budget tax taxes invest stock account invoice money expense bank payroll \
            财务 预算 税务 投资 股票 记账 理财",
    },
    Domain {
        label: "Design",
        area: WORK,
        keywords: "design ui ux logo illustrat graphic figma layout brand typograph 设计 界面 插画 海报 品牌",
    },
    Domain {
        label: "Business",
        area: WORK,
        keywords: "business market sales customer product strategy legal contract hr recruit seo \
            商务 市场 销售 客户 产品 运营 法务 招聘",
    },
    Domain {
        label: "Life",
        area: PERSONAL,
        keywords: "life cook shop travel health food recipe meal trip hotel flight fitness grocer garden family \
            生活 做饭 烹饪 购物 旅行 旅游 健康 健身 美食",
    },
    Domain {
        label: "Learning",
        area: PERSONAL,
        keywords: "learn study tutor course exam lesson homework teach quiz vocabular 学习 课程 考试 辅导 作业 教学",
    },
];

const TITLES: &str = "lead leader manager head director coordinator chief 主管 负责人 经理 组长";
const FILLERS: &str = "bot bots assistant helper agent team new my our the a an and or of for to in on with that it is \
    are by from about all any you your this as at be 助手 机器人 小组 团队";

/// What bots may have in common, the closest tie first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Project(String),
    Domain(&'static str),
    Word(String),
    Area(&'static str),
}

pub struct Profile {
    /// In order, the closest first.
    pub keys: BTreeSet<Key>,
    domain: Option<&'static str>,
    /// Without fillers, and then without titles too.
    name: Vec<String>,
    subject: Vec<String>,
    /// The hashes of its role's words, in order.
    role: Vec<u64>,
}

impl Key {
    fn text(&self) -> &str {
        match self {
            Self::Project(word) | Self::Word(word) => word,
            Self::Domain(label) | Self::Area(label) => label,
        }
    }

    /// A project or a domain: tie enough to group bots when no level is full.
    pub fn is_close(&self) -> bool {
        matches!(self, Self::Project(_) | Self::Domain(_))
    }

    /// As one of `names` spells it, or else with a capital.
    pub fn label<'a>(&self, names: impl Iterator<Item = &'a str>) -> String {
        let spelt = names.flat_map(|name| name.split(|c: char| !c.is_alphanumeric()));
        let mut letters =
            spelt.into_iter().find(|word| word.to_lowercase() == self.text()).unwrap_or(self.text()).chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
    }
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Chinese has no spaces, so its fillers and titles are cut out wherever they stand.
fn words(text: &str) -> Vec<String> {
    let mut text = text.to_lowercase();
    for word in TITLES
        .split(' ')
        .chain(FILLERS.split(' '))
        .filter(|word| !word.is_ascii() && !text.is_ascii())
        .collect::<Vec<_>>()
    {
        text = text.replace(word, &format!(" {word} "));
    }
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty() && !is_listed(FILLERS, word));
    words.map(String::from).collect()
}

/// A run of Chinese counts as its pairs of characters.
fn role_words(words: &[String]) -> BTreeSet<String> {
    let pieces = |word: &String| match word.chars().collect::<Vec<_>>() {
        letters if letters.len() > 2 && letters.iter().any(|letter| *letter >= '\u{2e80}') => {
            letters.windows(2).map(String::from_iter).collect()
        }
        _ => vec![word.clone()],
    };
    words.iter().flat_map(pieces).collect()
}

impl Domain {
    fn hits(&self, words: &[String]) -> usize {
        let fits = |keyword: &str, word: &String| match keyword.len() {
            _ if !keyword.is_ascii() => word.contains(keyword),
            ..=3 => word == keyword,
            _ => word.starts_with(keyword),
        };
        self.keywords.split(' ').filter(|keyword| words.iter().any(|word| fits(keyword, word))).count()
    }
}

impl Profile {
    pub fn new(name: &str, role: &str, prompt: &str, recent_tools: &str) -> Self {
        let (name, role) = (words(name), words(role));
        let hints = words(&format!("{} {recent_tools}", head(prompt, PROMPT_LENGTH)));
        let scored = DOMAINS
            .iter()
            .map(|domain| (3 * domain.hits(&name) + 2 * domain.hits(&role) + domain.hits(&hints), domain));
        let domain =
            scored.rev().filter(|(score, _)| *score > 0).max_by_key(|(score, _)| *score).map(|(_, domain)| domain);
        let subject: Vec<_> = name.iter().filter(|word| !is_listed(TITLES, word)).cloned().collect();
        let is_telling =
            |word: &&String| word.len() > 2 && !word.chars().all(char::is_numeric) && !is_listed(TITLES, word);
        let is_project = |word: &&String| {
            let is_area = [WORK, PERSONAL, GENERAL].iter().any(|area| area.eq_ignore_ascii_case(word));
            !is_area && DOMAINS.iter().all(|domain| domain.hits(std::slice::from_ref(*word)) == 0)
        };
        let role = role_words(&role);
        let keys = (subject.iter().filter(is_telling).filter(is_project).cloned().map(Key::Project))
            .chain(domain.map(|domain| Key::Domain(domain.label)))
            .chain(role.iter().filter(is_telling).cloned().map(Key::Word))
            .chain([Key::Area(domain.map_or(GENERAL, |domain| domain.area))]);
        let (keys, domain) = (keys.collect(), domain.map(|domain| domain.label));
        let role: BTreeSet<_> = role.iter().map(|word| xxh64(word.as_bytes(), 0)).collect();
        Self { keys, domain, name, subject, role: role.into_iter().collect() }
    }

    /// Its name, but for fillers and titles, is that of the group.
    pub fn is_named_for(&self, key: &Key) -> bool {
        matches!(&self.subject[..], [only] if only.eq_ignore_ascii_case(key.text()))
    }

    pub fn can_lead(&self, key: &Key, has_children: bool) -> bool {
        let has_title = self.name.len() > self.subject.len();
        self.is_named_for(key) || key.is_close() && self.keys.contains(key) && (has_children || has_title)
    }

    pub fn is_namesake(&self, other: &Self) -> bool {
        !self.name.is_empty() && self.name == other.name
    }

    /// The share of their role words that they have in common.
    pub fn likeness(&self, other: &Self) -> f64 {
        let shared = self.role.iter().filter(|word| other.role.binary_search(word).is_ok()).count();
        shared as f64 / (self.role.len() + other.role.len() - shared).max(1) as f64
    }

    pub fn duplicates(&self, other: &Self) -> bool {
        let fewest = self.role.len().min(other.role.len());
        self.is_namesake(other) && (fewest == 0 || self.likeness(other) >= 0.5)
            || self.domain.is_some() && self.domain == other.domain && fewest >= 4 && self.likeness(other) >= 0.8
    }
}

/// Says whether a bot of some name and role duplicates this one. Few come near enough to need a profile.
pub fn twin_test(name: &str, role: &str) -> impl Fn(&str, &str) -> bool + use<> {
    let (wanted, pieces) = (Profile::new(name, role, "", ""), role_words(&words(role)));
    move |name, role| {
        let (lower_name, lower_role) = (name.to_lowercase(), role.to_lowercase());
        let is_near = wanted.name.iter().all(|word| lower_name.contains(word))
            || pieces.iter().filter(|piece| lower_role.contains(*piece)).count() * 5 >= pieces.len() * 4;
        is_near && Profile::new(name, role, "", "").duplicates(&wanted)
    }
}

/// For each profile, a few marks, of which any two duplicates share one. So a tidy need not compare every pair.
pub fn marks(profiles: &[Profile]) -> Vec<Vec<u64>> {
    let mut uses: HashMap<u64, u32> = HashMap::new();
    profiles.iter().flat_map(|profile| &profile.role).for_each(|word| *uses.entry(*word).or_default() += 1);
    let of = |profile: &Profile| {
        let mut marks = profile.role.clone();
        // Roles that are four fifths alike meet within the rarest fifth of their words.
        marks.sort_by_key(|word| uses[word]);
        marks.truncate(marks.len() / 5 + 1);
        marks.push(xxh64(profile.name.join(" ").as_bytes(), 1));
        marks
    };
    profiles.iter().map(of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(name: &str, role: &str) -> Profile {
        Profile::new(name, role, "", "")
    }

    #[test]
    fn the_name_outweighs_the_role_and_short_keywords_match_whole() {
        assert_eq!(of("Chef", "cooking and shopping").domain, Some("Life"));
        assert_eq!(of("Tester", "travel").domain, Some("Dev"));
        assert_eq!(of("Devon", "guitar").domain, None);
        assert_eq!(of("旅行助手", "安排行程").domain, Some("Life"));
        assert_eq!(Profile::new("X", "", "", "mcp__github__list").domain, Some("Dev"));
    }

    #[test]
    fn a_project_is_the_closest_key_and_keeps_its_spelling() {
        let best = of("FlyBot Tests", "run the tests").keys.pop_first().unwrap();
        assert!(best == Key::Project("flybot".into()));
        assert_eq!(best.label(["FlyBot Tests"].into_iter()), "FlyBot");
        assert!(of("FlyBot Lead", "").can_lead(&best, false) && !of("FlyBot Tests", "").can_lead(&best, false));
    }

    #[test]
    fn duplicates_always_share_a_mark_and_bots_made_from_one_template_do_not() {
        let meet = |marks: &[Vec<u64>], a: usize, b: usize| marks[a].iter().any(|mark| marks[b].contains(mark));
        let mut random = fastrand::Rng::with_seed(1);
        let mut any = || {
            let words: Vec<_> = (0..random.usize(..16)).map(|_| format!("w{}", random.usize(..9))).collect();
            of(&format!("n{}", random.usize(..50)), &format!("code {}", words.join(" ")))
        };
        let profiles: Vec<_> = (0..300).map(|_| any()).collect();
        let found = marks(&profiles);
        let pairs = (0..300).flat_map(|a| (0..a).map(move |b| (a, b)));
        let duplicates: Vec<_> = pairs.filter(|(a, b)| profiles[*a].duplicates(&profiles[*b])).collect();
        assert!(duplicates.len() > 100 && duplicates.iter().all(|(a, b)| meet(&found, *a, *b)));
        assert!(!meet(&marks(&[of("A", "review code in module 1"), of("B", "review code in module 2")]), 0, 1));
    }

    #[test]
    fn duplicates_share_a_name_and_half_a_role_or_nearly_a_whole_role() {
        assert!(of("Travel", "plan trips abroad").duplicates(&of("travel bot", "plan trips")));
        assert!(!of("Travel", "plan trips").duplicates(&of("Travel", "file expense claims")));
        assert!(of("A", "review rust code for bugs").duplicates(&of("B", "Review Rust code, for bugs")));
        assert!(!of("A", "review code in module 1").duplicates(&of("B", "review code in module 2")));
    }
}
