"""A seeded corpus of pi sessions, in made-up English, Chinese and code with natural word frequencies."""

import json
import random
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path

EXCHANGES = 130_000
PER_SESSION = 100
ENGLISH_HEAD = (
    "the of to and a in is for that it with as be this on are by or not if you can an from will when which "
    "file use function value error type data option version request model server test build application action "
    "configuration return default user call tool message session context process information connection window"
)
CHINESE_HEAD = "的 是 在 了 和 可以 使用 一个 我们 这个 文件 如果 需要 数据 配置 模型 问题 进行 通过 方法"
SYLLABLES = (
    "ab ac al an ar at ble ca com con de di dis en er es ex fi ful gen im in ing ter ist la le li lo ma ment mi mo "
    "na ne no or pa per pre pro qu ra re ri ro sa se si sta sub ta ti tion to tra un ur va ver wa with zo"
)
# How many exchanges each is planted in.
RARE = {" ECONNRESET ": 4, " Deadlock ": 108, " context window ": 87, "死锁": 40}


class Language:
    """Words drawn by Zipf's law."""

    def __init__(self, words: list[str], space: str, marks: list[str]) -> None:
        self.words, self.space, self.marks = words, space, marks
        self.weights = list(accumulate(1 / (rank + 2.7) for rank in range(len(words))))

    def text(self, rng: random.Random, count: int) -> str:
        words = rng.choices(self.words, cum_weights=self.weights, k=count)
        for at in range(rng.randrange(4, 12), count - 1, 9):
            words[at] += rng.choice(self.marks)
            words[at + 1] = words[at + 1].capitalize()
        return self.space.join(words)


def languages(rng: random.Random) -> list[tuple[Language, int]]:
    """Each with the number of its words that make an average exchange."""
    syllables = SYLLABLES.split()
    english = ENGLISH_HEAD.split() + ["".join(rng.choices(syllables, k=rng.randint(2, 4))) for _ in range(100_000)]
    ideographs = Language([chr(code) for code in rng.sample(range(0x4E00, 0x9FA5), 4000)], "", [""])
    chinese = CHINESE_HEAD.split() + [ideographs.text(rng, rng.choice([1, 2, 2, 2, 3, 4])) for _ in range(60_000)]
    forms = ["{}_{}()", "src/{}/{}.rs", "{}.{}", "--{}={}", "{}::{}", '"{}": {},', "{} {}"]
    parts = english[:20_000] + [f"{rng.getrandbits(24):x}" for _ in range(5000)]
    code = [rng.choice(forms).format(*rng.choices(parts, k=2)) for _ in range(100_000)]
    return [
        (Language(english, " ", [",", ".", ".", ":", "?", ".\n\n"]), 112),
        (Language(chinese, "", ["，", "，", "。", "、", "：", "。\n"]), 108),
        (Language(code, " ", [";\n", " {\n", "\n}\n"]), 39),
    ]


def exchanges() -> list[tuple[str, str]]:
    """Questions and answers, about 100 MB in all. Topics are not grouped, which is the worst case for an index."""
    rng = random.Random(1)
    pairs = []
    for language, size in rng.choices(languages(rng), weights=[44, 30, 26], k=EXCHANGES):
        pairs.append((language.text(rng, size // 6), language.text(rng, int(size * rng.uniform(0.1, 1.57)))))
    for phrase, count in RARE.items():
        for at in rng.sample(range(EXCHANGES), count):
            pairs[at] = (pairs[at][0], pairs[at][1] + phrase)
    return pairs


def write_text(pairs: list[tuple[str, str]], file: Path) -> None:
    """One exchange a line, so that ripgrep's count of lines is the expected total."""
    lines = (f"用户：\n{question}\n\n助手：\n{answer}".replace("\n", "\x1f") + "\n" for question, answer in pairs)
    with file.open("w", encoding="utf-8") as out:
        out.writelines(lines)


def write_sessions(pairs: list[tuple[str, str]], folder: Path, copy: int) -> None:
    """Each copy has its own ids and times. Files are named in no order of time."""
    folder.mkdir(parents=True)
    for first in range(0, len(pairs), PER_SESSION):
        name = f"{random.Random(copy * EXCHANGES + first).getrandbits(64):016x}"
        lines: list[dict[str, object]] = [{"type": "session", "version": 3, "id": name}]
        for index, text in enumerate(text for pair in pairs[first : first + PER_SESSION] for text in pair):
            time = datetime.fromtimestamp(1_700_000_000 + ((copy * EXCHANGES + first) * 2 + index) * 20, UTC)
            message = {"role": "assistant" if index % 2 else "user", "content": [{"type": "text", "text": text}]}
            place = {"id": f"{index:08x}", "parentId": f"{index - 1:08x}" if index else None}
            lines.append({"type": "message", **place, "timestamp": time.isoformat(), "message": message})
        content = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
        (folder / f"{name}.jsonl").write_text(content, encoding="utf-8")
