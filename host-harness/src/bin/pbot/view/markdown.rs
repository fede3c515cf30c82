//! Markdown as terminal rows, a line at a time, so that what has been shown never has to change.

use super::screen::{INDENT, chop, printable, wrap};
use comfy_table::{ContentArrangement, Table};
use console::{Style, measure_text_width, style};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// Prose is hard to read when it is wider.
const MAX_PROSE_WIDTH: usize = 110;

#[derive(Clone, Default)]
pub struct Markdown {
    /// The run of backticks or tildes that opened the code block in hand.
    fence: Option<String>,
    /// Lines that are held until their table ends, since its columns depend on all of them.
    table: Vec<String>,
}

impl Markdown {
    /// The rows that this line completes.
    pub fn line(&mut self, line: &str, width: usize) -> Vec<String> {
        let line = printable(line);
        let body = line.trim();
        if let Some(fence) = &self.fence {
            if body.starts_with(fence) && fence_of(body) == Some(body) {
                self.fence = None;
                return vec![];
            }
            let rows = chop(&line, width - 2 * INDENT.len());
            return rows.iter().map(|row| format!("{INDENT}{INDENT}{}", style(row).cyan())).collect();
        }
        if body.starts_with('|') {
            self.table.push(body.into());
            return vec![];
        }
        let mut rows = self.finish(width);
        self.fence = fence_of(body).map(String::from);
        if self.fence.is_none() {
            rows.extend(prose(&line, width.min(MAX_PROSE_WIDTH)));
        }
        rows
    }

    /// The rows that are being held.
    pub fn finish(&mut self, width: usize) -> Vec<String> {
        let lines = std::mem::take(&mut self.table);
        table(&lines.join("\n"), width).unwrap_or_else(|| lines.iter().flat_map(|line| prose(line, width)).collect())
    }
}

fn fence_of(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let rest = line.trim_start_matches(mark);
    Some(&line[..line.len() - rest.len()]).filter(|fence| fence.len() >= 3 && !rest.contains(mark))
}

fn prose(line: &str, width: usize) -> Vec<String> {
    let body = line.trim();
    if body.is_empty() {
        return vec![String::new()];
    }
    let (mut margin, mut text) = (" ".repeat(INDENT.len() + line.len() - line.trim_start().len()), String::new());
    let (mut styles, mut number, mut links) = (vec![Style::new()], None, vec![]);
    for event in Parser::new_ext(body, Options::ENABLE_STRIKETHROUGH) {
        let current = styles.last().cloned().unwrap_or_default();
        // An entity such as `&#27;` has become a character by now, so the text is cleaned again.
        let mut add = |style: Style, words: &str| {
            text.push_str(&style.apply_to(printable(words).replace('\n', " ")).to_string());
        };
        match event {
            Event::Start(tag) => styles.push(match tag {
                Tag::Heading { .. } => current.bold().underlined(),
                Tag::Strong => current.bold(),
                Tag::Emphasis => current.italic(),
                Tag::Strikethrough if console::colors_enabled() => current.strikethrough(),
                other => {
                    match other {
                        Tag::List(first) => number = first,
                        Tag::Item => margin.push_str(&number.map_or("• ".into(), |number| format!("{number}. "))),
                        Tag::BlockQuote(_) => margin.push_str("│ "),
                        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => links.push(dest_url),
                        Tag::Strikethrough => add(Style::new(), "[struck out:] "),
                        _ => {}
                    }
                    current
                }
            }),
            Event::End(tag) => {
                styles.pop();
                let address = matches!(tag, TagEnd::Link | TagEnd::Image).then(|| links.pop()).flatten();
                if let Some(address) = address.filter(|address| !body.contains(&format!("<{address}>"))) {
                    add(Style::new().dim(), &format!(" ({address})"));
                }
            }
            Event::Code(code) if console::colors_enabled() => add(current.cyan(), &code),
            Event::Code(code) => add(current, &format!("`{code}`")),
            Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => add(current, &words),
            Event::Rule => add(Style::new().dim(), &"─".repeat(width / 2)),
            _ => {}
        }
    }
    // Such as the definition of a link, which Markdown hides, or a list nested too deep to fit.
    if text.is_empty() || measure_text_width(&margin) > width / 2 {
        return wrap(body, width, INDENT, INDENT);
    }
    wrap(&text, width, &margin, &" ".repeat(measure_text_width(&margin)))
}

/// `None` unless all of `source` is a table that fits.
fn table(source: &str, width: usize) -> Option<Vec<String>> {
    let mut rows: Vec<Vec<String>> = vec![];
    for event in Parser::new_ext(source, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Paragraph) => return None,
            Event::Start(Tag::TableHead | Tag::TableRow) => rows.push(vec![]),
            Event::Start(Tag::TableCell) => rows.last_mut()?.push(String::new()),
            Event::Start(Tag::Link { dest_url, .. }) => {
                rows.last_mut()?.last_mut()?.push_str(&format!("({}) ", printable(&dest_url)));
            }
            Event::Text(words) | Event::Code(words) | Event::InlineHtml(words) => {
                rows.last_mut()?.last_mut()?.push_str(&printable(&words));
            }
            _ => {}
        }
    }
    let (heading, body) = rows.split_first()?;
    // Markdown drops the cells that a row has beyond the heading's.
    let bars = |line: &str| line.trim_matches('|').matches('|').count();
    if source.lines().any(|line| bars(&line.replace("\\|", "")) >= heading.len()) {
        return None;
    }
    let mut table = Table::new();
    table.load_style(comfy_table::presets::UTF8_FULL_CONDENSED).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_width(u16::try_from(width - INDENT.len()).ok()?).set_header(heading).add_rows(body);
    let rows: Vec<_> = table.lines().map(|row| format!("{INDENT}{row}")).collect();
    rows.iter().all(|row| measure_text_width(row) <= width).then_some(rows)
}
