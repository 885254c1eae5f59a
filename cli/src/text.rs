//! Numbers and tables for people.

use comfy_table::{CellAlignment, Row, Table, presets};
use indicatif::{BinaryBytes, HumanCount};

pub fn number(count: impl TryInto<u64>) -> String {
    HumanCount(count.try_into().unwrap_or(u64::MAX)).to_string()
}

/// `1 key`, `2,000 keys`.
pub fn count(count: impl TryInto<u64>, noun: &str) -> String {
    match (count.try_into().unwrap_or(u64::MAX), noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (count, Some(stem)) => format!("{} {stem}ries", number(count)),
        (count, None) => format!("{} {noun}s", number(count)),
    }
}

pub fn size(bytes: u64) -> String {
    BinaryBytes(bytes).to_string()
}

pub fn list(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The start of a long name.
pub fn shortened(name: &str) -> String {
    const WIDTH: usize = 48;
    if name.chars().count() > WIDTH { name.chars().take(WIDTH - 1).chain(['…']).collect() } else { name.into() }
}

/// Lines in columns. A heading that starts with `>` is of a column that is aligned to the right.
pub fn table<'a>(headings: impl AsRef<[&'a str]>, rows: impl IntoIterator<Item: Into<Row>>) -> String {
    let (mut table, headings) = (Table::new(), headings.as_ref());
    table.load_style(presets::NOTHING).set_header(headings.iter().map(|it| it.trim_start_matches('>'))).add_rows(rows);
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}
