//! Reading a list as spreadsheets save it. The whole file is checked, and each error names its row.

use std::fmt;
use std::path::Path;

use neurochain_files::{FileError, limits, line_at, read_bytes};
use neurochain_shared::Output;

use super::amount;
use super::padding::unpadded;
use crate::printable;

/// Their transactions stay well below what a mempool takes from one sender.
pub const MAX_PAYMENTS: usize = 100_000;
const MAX_TITLE_ROWS: usize = 100;
const DELIMITERS: [u8; 4] = *b",;\t|";
const COLUMNS: [&str; 3] = ["address", "amount", "memo"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PaymentList {
    pub outputs: Vec<Output>,
    /// The line of the file on which each starts, from 1.
    pub rows: Vec<usize>,
    pub ignored_columns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowError {
    pub row: usize,
    pub problem: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("line {0} is not UTF-8 text: save the file as \"CSV UTF-8\"")]
    Encoding(usize),
    #[error("no row names the columns \"address\" and \"amount\": add such a header above the payments")]
    NoHeader,
    #[error("there are no payments below the header")]
    Empty,
    #[error("a list has at most {MAX_PAYMENTS} payments: split it")]
    TooLong,
    #[error("{} in the list", if .0.len() == 1 { "1 error".into() } else { format!("{} errors", .0.len()) })]
    Rows(Vec<RowError>),
}

impl fmt::Display for RowError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row {}: {}", self.row, self.problem)
    }
}

struct Record {
    row: usize,
    cells: csv::StringRecord,
}

/// Where the columns are, and what the file as a whole shows about its numbers.
struct Layout {
    address: usize,
    amount: usize,
    memo: Option<usize>,
    width: usize,
    point_is_decimal: bool,
    /// With commas between cells, an unquoted `1,500` becomes the amount 1 and a next cell of 500.
    commas_may_split: bool,
    numbers_follow_amounts: bool,
}

impl PaymentList {
    pub fn read(path: &Path) -> Result<Self, ListError> {
        let bytes = read_bytes(path, limits::LIST_BYTES)?;
        // A byte order mark makes this read UTF-16 too. Without one, UTF-16 is full of zeros.
        let (text, _, is_broken) = encoding_rs::UTF_8.decode(&bytes);
        match text.find(|letter| letter == '\0' || (is_broken && letter == char::REPLACEMENT_CHARACTER)) {
            Some(offset) => Err(ListError::Encoding(line_at(&with_line_feeds(&text[..offset]), offset))),
            None => Self::parse(&text),
        }
    }

    pub fn parse(text: &str) -> Result<Self, ListError> {
        let text = with_line_feeds(text);
        let header_with = |delimiter| {
            let text = unpadded(&text, delimiter);
            let is_header = |record: Record| record.column("address").and(record.column("amount")).is_some();
            let titles = records(&text, delimiter).take(MAX_TITLE_ROWS).position(is_header)?;
            Some((text, titles, delimiter))
        };
        let (text, titles, delimiter) = DELIMITERS.into_iter().find_map(header_with).ok_or(ListError::NoHeader)?;
        let all: Vec<_> = records(&text, delimiter).take(titles + 2 + MAX_PAYMENTS).collect();
        let (header, body) = (&all[titles], &all[titles + 1..]);
        match body.len() {
            0 => return Err(ListError::Empty),
            1..=MAX_PAYMENTS => {}
            _ => return Err(ListError::TooLong),
        }

        let is_payment =
            |title: &&Record| title.cells.iter().any(|cell| cell.trim().parse::<neurochain_shared::Address>().is_ok());
        let misplaced = all[..titles].iter().filter(is_payment).map(|title| title.error("a payment above the header"));
        let repeated = COLUMNS.into_iter().filter(|name| header.columns(name).count() > 1);
        let mut errors: Vec<_> =
            misplaced.chain(repeated.map(|name| header.error(format!("two columns are named {name:?}")))).collect();

        let layout = Layout::new(header, body, delimiter).ok_or(ListError::NoHeader)?;
        let mut outputs = Vec::new();
        for record in body {
            match layout.payment(record) {
                Ok(output) => outputs.push(output),
                Err(problem) => errors.push(record.error(problem)),
            }
        }
        if !errors.is_empty() {
            return Err(ListError::Rows(errors));
        }
        let is_ignored =
            |name: &&str| !name.is_empty() && !COLUMNS.iter().any(|known| name.eq_ignore_ascii_case(known));
        let ignored_columns = header.cells.iter().map(str::trim).filter(is_ignored).map(String::from).collect();
        Ok(Self { outputs, rows: body.iter().map(|record| record.row).collect(), ignored_columns })
    }
}

fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Without blank rows.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = Record> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true);
    let record = |cells: csv::Result<csv::StringRecord>| {
        let cells = cells.expect("text in memory, in rows of any width, always reads");
        let start = cells.position().expect("the reader gives each record its position");
        // The position is that of any empty lines before the record.
        let skipped = text.bytes().skip(start.byte() as usize).take_while(|byte| *byte == b'\n').count();
        Record { row: start.line() as usize + skipped, cells }
    };
    reader.from_reader(text.as_bytes()).into_records().map(record).filter(|record| record.width() > 0)
}

impl Record {
    fn cell(&self, index: usize) -> &str {
        self.as_written(index).trim()
    }

    /// With any spaces that stood inside its quotes.
    fn as_written(&self, index: usize) -> &str {
        self.cells.get(index).unwrap_or_default()
    }

    /// Up to the last cell that is not empty.
    fn width(&self) -> usize {
        (0..self.cells.len()).rfind(|index| !self.cell(*index).is_empty()).map_or(0, |last| last + 1)
    }

    fn columns(&self, name: &str) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(move |index| self.cell(*index).eq_ignore_ascii_case(name))
    }

    fn column(&self, name: &str) -> Option<usize> {
        self.columns(name).next()
    }

    fn error(&self, problem: impl Into<String>) -> RowError {
        RowError { row: self.row, problem: problem.into() }
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl Layout {
    fn new(header: &Record, body: &[Record], delimiter: u8) -> Option<Self> {
        let amount = header.column("amount")?;
        let shows = |mark| body.iter().any(|record| amount::shows_decimal(record.cell(amount), mark));
        let following: Vec<_> =
            body.iter().map(|record| record.cell(amount + 1)).filter(|cell| !cell.is_empty()).collect();
        Some(Self {
            address: header.column("address")?,
            amount,
            memo: header.column("memo"),
            width: header.width(),
            point_is_decimal: !shows(',') && (delimiter == b',' || shows('.')),
            commas_may_split: delimiter == b',',
            numbers_follow_amounts: following.len() > 1 && following.iter().all(|cell| is_digits(cell)),
        })
    }

    fn payment(&self, record: &Record) -> Result<Output, String> {
        let swallows_rows = |cell: &str| cell.lines().skip(1).any(|line| line.to_ascii_lowercase().contains("nro1"));
        if record.cells.iter().any(swallows_rows) {
            return Err("a quotation mark is not closed, so the next rows became part of this one".into());
        }
        self.check_not_split(record)?;
        if record.width() > self.width {
            return Err("it has more cells than the header: put a cell that holds the separator in quotes".into());
        }
        let to = match record.cell(self.address) {
            "" => Err("the address is missing".into()),
            text => text.parse().map_err(|cause| format!("\"{:.70}\": {cause}", printable(text))),
        };
        let amount = match record.cell(self.amount) {
            "" => Err("the amount is missing".into()),
            text => amount::parse(text, self.point_is_decimal),
        };
        let output = match (to, amount) {
            (Ok(to), Ok(amount)) => {
                Output { to, amount, memo: self.memo.map_or("", |memo| record.as_written(memo)).into() }
            }
            (Err(first), Err(second)) => return Err(format!("{first}; {second}")),
            (Err(problem), _) | (_, Err(problem)) => return Err(problem),
        };
        output.check().map_err(|cause| cause.0)?;
        Ok(output)
    }

    fn check_not_split(&self, record: &Record) -> Result<(), String> {
        let (amount, next) = (record.cell(self.amount), record.cell(self.amount + 1));
        let (group, decimals) = next.split_once('.').unwrap_or((next, "0"));
        let looks_split = amount.len() <= 3 && group.len() == 3 && [amount, group, decimals].into_iter().all(is_digits);
        let is_a_cell = self.numbers_follow_amounts && group != "000" && record.width() <= self.width;
        if self.commas_may_split && looks_split && !is_a_cell {
            return Err(format!(
                "the amount \"{amount},{next}\" could be read two ways: write {amount}{next}, or {amount}.0 if {next} is the next cell"
            ));
        }
        Ok(())
    }
}
