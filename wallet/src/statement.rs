//! A history as accountants want it: between two dates, and as CSV.

use std::str::FromStr;
use std::time::{Duration, UNIX_EPOCH};

use neurochain_shared::{DecodeError, printable};

use crate::{History, HistoryEntry};

const DAY_MS: u64 = 86_400_000;
/// The end of the year 9999, which is the last that can be written.
const LAST_MS: u64 = 253_402_300_799_999;
/// Without it, Excel reads the file in a local code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// A day or a second, in Unix milliseconds. It is in UTC unless its text has an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub first_ms: u64,
    pub last_ms: u64,
}

impl FromStr for Period {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        let parsed = || {
            let (local, offset_ms) = split_offset(text.trim())?;
            let (start, length) = match local.len() {
                10 => (format!("{local}T00:00:00"), DAY_MS),
                19 => (local.into(), 1_000),
                _ => return None,
            };
            let since_epoch = humantime::parse_rfc3339_weak(&start).ok()?.duration_since(UNIX_EPOCH).ok()?;
            let first_ms = (since_epoch.as_secs() * 1_000).saturating_add_signed(-offset_ms);
            Some(Self { first_ms, last_ms: first_ms + length - 1 })
        };
        parsed().ok_or_else(|| {
            DecodeError::new("write a day from 1970 on as 2027-01-31, or a second as 2027-01-31T09:30:00, with an offset such as +02:00 unless it is UTC")
        })
    }
}

/// The text without its `Z` or its `+HH:MM`, and how far that zone is ahead of UTC.
fn split_offset(text: &str) -> Option<(&str, i64)> {
    let (local, offset) = text.split_at_checked(text.len().saturating_sub(6))?;
    let sign = match offset.as_bytes() {
        [b'+', _, _, b':', _, _] => 1,
        [b'-', _, _, b':', _, _] => -1,
        _ => return Some((text.strip_suffix('Z').unwrap_or(text), 0)),
    };
    let number = |digits: &str, most| digits.parse::<u8>().ok().filter(|number| *number <= most).map(i64::from);
    Some((local, sign * (number(&offset[1..3], 23)? * 60 + number(&offset[4..], 59)?) * 60_000))
}

impl HistoryEntry {
    /// As `2027-01-31 09:30:00`. Empty if it has no time.
    pub fn utc_time(&self) -> String {
        if self.time_ms == 0 {
            return String::new();
        }
        let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(self.time_ms.min(LAST_MS)));
        time.to_string().replace('T', " ").replace('Z', "")
    }

    fn csv_row(&self) -> [String; 8] {
        let (sign, amount) = (if self.change < 0 { "-" } else { "" }, self.change.unsigned_abs());
        // A spreadsheet would take a whole id, such as 12-3, for a date.
        let index = self.id.rsplit('-').next().and_then(|index| index.parse::<u64>().ok());
        [
            self.utc_time(),
            self.height.to_string(),
            index.map(|index| index.to_string()).unwrap_or_default(),
            self.kind.to_string(),
            format!("{sign}{}.{:06}", amount / 1_000_000, amount % 1_000_000),
            self.counterparty.map(|address| address.to_string()).unwrap_or_default(),
            self.transaction.map(|id| id.to_string()).unwrap_or_default(),
            text_cell(&self.memo),
        ]
    }
}

impl History {
    pub fn to_csv(&self) -> String {
        let header = ["time_utc", "height", "index", "kind", "change_nro", "counterparty", "transaction", "memo"];
        let mut table = csv::Writer::from_writer(Vec::from(BYTE_ORDER_MARK));
        for row in [header.map(String::from)].into_iter().chain(self.entries.iter().map(HistoryEntry::csv_row)) {
            table.write_record(row).expect("writing to memory cannot fail");
        }
        String::from_utf8(table.into_inner().expect("writing to memory cannot fail")).expect("each cell is text")
    }
}

/// Puts an apostrophe before what a spreadsheet would run as a formula, or turn into a number or a date.
fn text_cell(text: &str) -> String {
    let (text, mut cell) = (printable(text), String::new());
    // A spreadsheet that expects semicolons starts a cell after each, even within quotes.
    for (index, piece) in text.split_inclusive(';').enumerate() {
        let is_formula = piece.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        if is_formula || (index == 0 && may_be_value(&text)) {
            cell.push('\'');
        }
        cell.push_str(piece);
    }
    cell
}

fn may_be_value(text: &str) -> bool {
    let text = text.trim_end().to_lowercase();
    let is_date = MONTHS.iter().any(|month| text.starts_with(month)) && text.contains(|it: char| it.is_ascii_digit());
    !text.starts_with(char::is_alphabetic) || is_date || ["true", "false"].contains(&text.as_str())
}

#[cfg(test)]
mod tests {
    use neurochain_shared::{Address, ChangeKind, Hash};

    use super::*;

    #[test]
    fn a_period_is_a_whole_day_or_second_in_its_own_zone() {
        let (day, hour) = (1_801_353_600_000, 3_600_000);
        for (text, first_ms, length) in [
            ("2027-01-31", day, DAY_MS),
            (" 2027-01-31+02:00", day - 2 * hour, DAY_MS),
            ("2027-01-31 09:00:00", day + 9 * hour, 1_000),
            ("2027-01-31T09:00:00Z", day + 9 * hour, 1_000),
            ("2027-01-31T09:00:00-03:30", day + 25 * hour / 2, 1_000),
        ] {
            assert_eq!(text.parse(), Ok(Period { first_ms, last_ms: first_ms + length - 1 }), "{text}");
        }
        for text in
            ["", "31.01.2027", "2027-02-30", "2027-1-31", "1969-12-31", "2027-01-31+25:00", "2027-01-31T09:00", "ééééé"]
        {
            assert!(text.parse::<Period>().is_err(), "{text}");
        }
    }

    #[test]
    fn no_memo_becomes_a_formula_or_a_value_and_none_breaks_its_row() {
        let cells = [
            ("", ""),
            ("invoice 7, \"é\"; paid", "invoice 7, \"é\"; paid"),
            ("May rent", "May rent"),
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("＝1+1", "'＝1+1"),
            ("007", "'007"),
            ("'007", "''007"),
            ("Mar 5", "'Mar 5"),
            ("TRUE", "'TRUE"),
            ("a;=1+1; \"-2", "a;'=1+1;' \"-2"),
            ("a\r\n=1+1\t\u{1b}[2J", "a\\r\\n=1+1\\t\\u{1b}[2J"),
        ];
        let entry = |(memo, _): (&str, _)| HistoryEntry {
            id: "12-3".into(),
            height: 12,
            time_ms: u64::MAX,
            kind: ChangeKind::Payment,
            change: -1_500,
            counterparty: None,
            transaction: None,
            memo: memo.into(),
        };
        let address = Address::from_key_hash(Hash::default());
        let csv = History { address, height: 12, sum_verified: false, entries: cells.map(entry).into() }.to_csv();
        assert_eq!(csv.lines().nth(1), Some("9999-12-31 23:59:59,12,3,payment,-0.001500,,,"));
        let rows = csv::Reader::from_reader(csv.as_bytes()).into_records();
        assert_eq!(rows.map(|row| row.unwrap()[7].to_owned()).collect::<Vec<_>>(), cells.map(|(_, cell)| cell));
    }
}
