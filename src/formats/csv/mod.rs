//! CSV as people save it. Every value is text, and none that we write can run as a formula.

mod cells;
mod dialect;
mod locale;
mod records;
mod template;

use serde_json::{Map, Value as Json};

pub use dialect::{Hints, header_among};
pub use locale::Locale;
pub use template::render;

use super::table::{Document, Layout, Visit};
use super::{line_at, rows};
use crate::failure::{Failure, Result};
use dialect::Dialect;
use records::Records;

/// Each takes some 80 bytes of memory.
const MOST_CELLS: usize = 12_000_000;

/// The rows as maps from column name to text.
pub fn read(text: &str, hints: &Hints, sink: rows::Sink) -> Result<()> {
    let dialect = Dialect::of(text, hints)?;
    // Every stored row repeats the names, so long ones count as several cells.
    let width: usize = dialect.columns.iter().map(|name| 1 + name.len() / 128).sum();
    let most_rows = MOST_CELLS / width.max(1);
    let lines = text.bytes().filter(|byte| matches!(byte, b'\n' | b'\r')).count();
    if lines > most_rows && Records::new(text, dialect.header_end, dialect.separator).count() > most_rows {
        return Err(Failure::lasting(format!(
            "it has more than the limit of {} million cells",
            MOST_CELLS / 1_000_000
        )));
    }
    dialect.each_row(text, &mut |_, row| sink(row))
}

pub fn open(text: &str, hints: &Hints, visit: Visit) -> Result<(Box<dyn Layout>, usize)> {
    let dialect = Dialect::of(text, hints)?;
    dialect.each_row(text, visit)?;
    let header_end = dialect.header_end;
    Ok((Box::new(dialect), header_end))
}

impl Dialect {
    fn each_row(&self, text: &str, visit: Visit) -> Result<()> {
        let mut records = Records::new(text, self.header_end, self.separator);
        while let Some(span) = records.advance() {
            let at_line = |failure: Failure| failure.within(format_args!("line {}", line_at(text, span.start)));
            records.check_quotes(&span).map_err(at_line)?;
            if !records.is_blank(&span) {
                visit(span.clone(), self.row(&records.cells).map_err(at_line)?);
            }
        }
        Ok(())
    }

    fn row(&self, record: &csv::StringRecord) -> Result<Json> {
        if record.iter().skip(self.columns.len()).any(|cell| !cell.trim().is_empty()) {
            let message = format!("it has {} cells, but the header has {}", record.len(), self.columns.len());
            return Err(Failure::lasting(message).help(
                "put quotes around a cell that holds the separator; if the header or the separator was misjudged, \
                 set `skip` or `separator`",
            ));
        }
        let mut row = Map::with_capacity(self.columns.len());
        for (index, name) in self.columns.iter().enumerate() {
            let cell = record.get(index).unwrap_or_default();
            let cell = if self.is_padded { cells::unpadded(cell) } else { cell.into() };
            if !name.is_empty() {
                row.insert(name.clone(), cells::unguarded(&cell).into());
            } else if !cell.trim().is_empty() {
                row.insert(format!("column{}", index + 1), cells::unguarded(&cell).into());
            }
        }
        Ok(row.into())
    }

    fn line<'c>(&self, cells: impl Iterator<Item = std::borrow::Cow<'c, str>>) -> String {
        let mut line = String::new();
        for (index, cell) in cells.enumerate() {
            if index > 0 {
                line.push(self.separator.into());
            }
            cells::push(&mut line, &cells::guarded(&cell), self.separator, self.quotes_all);
        }
        // This much sets a row of empty values apart from a blank row, which is skipped.
        if line.trim_matches(char::from(self.separator)).is_empty() {
            line.insert_str(0, "\"\"");
        }
        line
    }

    fn name_of(&self, index: usize) -> String {
        let name = &self.columns[index];
        if name.is_empty() { format!("column{}", index + 1) } else { name.clone() }
    }
}

impl Layout for Dialect {
    fn decode(&self, row: &str) -> Result<Json> {
        let mut records = Records::new(row, 0, self.separator);
        records.advance();
        self.row(&records.cells)
    }

    fn encode(&self, row: &Json) -> Result<String> {
        let cell = |(index, name): (usize, &String)| {
            let value = if name.is_empty() { &row[self.name_of(index)] } else { &row[name] };
            rows::text(value)
        };
        match row {
            Json::Object(_) => Ok(self.line(self.columns.iter().enumerate().map(cell))),
            Json::Array(cells) if (1..cells.len()).contains(&self.columns.len()) => {
                Err(Failure::usage(format!("a row has {} values for {} columns", cells.len(), self.columns.len())))
            }
            Json::Array(cells) => Ok(self.line(cells.iter().map(rows::text))),
            cell => Ok(self.line([rows::text(cell)].into_iter())),
        }
    }

    fn separator(&self) -> String {
        self.newline.into()
    }

    fn admit(&mut self, rows: &mut [Json], columns: &[String], document: &mut Document) -> bool {
        let before = self.columns.len();
        let mut known = (0..before).map(|index| self.name_of(index)).collect();
        let mut wanted = columns.iter().map(|name| (name.clone(), Json::Null)).collect();
        for row in std::iter::once(&mut wanted).chain(rows.iter_mut().filter_map(Json::as_object_mut)) {
            rows::place_fields(&mut self.columns, row, &mut known);
        }
        let added = &self.columns[before..];
        if added.is_empty() {
            return false;
        }
        let separator = char::from(self.separator).to_string();
        let lead = if before == 0 { "" } else { &separator };
        document.head += &format!("{lead}{}", self.line(added.iter().map(Into::into)));
        if before > 0 {
            document.rows.iter_mut().for_each(|row| row.text += &separator.repeat(added.len()));
        } else if !document.rows.is_empty() {
            // Rows with no names came first, and had no header to follow.
            document.head += self.newline;
        }
        true
    }
}
