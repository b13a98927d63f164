//! Amounts as spreadsheets write them. One that can be read two ways is refused, never guessed.

use neurochain_shared::{Amount, AmountError};

const GROUP_MARKS: [char; 7] = [',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}'];

/// `point_is_decimal` says that the file shows its points to be decimal points, so that `1.250` is plain.
pub(super) fn parse(cell: &str, point_is_decimal: bool) -> Result<Amount, String> {
    let number = without_unit(cell);
    let english = reading(number, '.');
    let continental = reading(number, ',');
    let plain = match (english, continental) {
        (Some(english), Some(continental)) if english != continental => {
            if !(point_is_decimal && number.contains('.')) {
                let (whole, decimal) = (number.replace([',', '.'], ""), format!("{number}0"));
                return Err(format!("the amount {cell:?} could be read two ways: write {whole} or {decimal}"));
            }
            english
        }
        (Some(plain), _) | (None, Some(plain)) => plain,
        (None, None) if number.contains(['e', 'E']) && number.replace(',', ".").parse::<f64>().is_ok() => {
            return Err(format!("the amount {cell:?} has an exponent, so it may be rounded: write all its digits"));
        }
        (None, None) => return Err(AmountError::NotANumber(format!("{cell:.40}")).to_string()),
    };
    // Zeros that a cell's format adds are no decimals.
    let plain = if plain.contains('.') { plain.trim_end_matches('0') } else { &plain };
    Amount::parse_nro(if plain == "." { "0" } else { plain }).map_err(|cause| cause.to_string())
}

/// Whether the cell has `mark` where only a decimal mark can stand.
pub(super) fn shows_decimal(cell: &str, mark: char) -> bool {
    let (number, other) = (without_unit(cell), if mark == '.' { ',' } else { '.' });
    reading(number, mark).is_some() && reading(number, other).is_none()
}

fn without_unit(cell: &str) -> &str {
    cell.strip_suffix("NRO").or_else(|| cell.strip_prefix("NRO")).unwrap_or(cell).trim()
}

/// The number with a decimal point and no groups, if it is well formed with `decimal` as its decimal mark.
fn reading(number: &str, decimal: char) -> Option<String> {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let (whole, fraction) = number.split_once(decimal).unwrap_or((number, ""));
    // One mark throughout: in `1.250 500`, the space groups decimals.
    let mark = whole.chars().find(|mark| GROUP_MARKS.contains(mark));
    let groups: Vec<_> = whole.split(|character| Some(character) == mark).collect();
    let (first, rest) = groups.split_first()?;
    let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
    let is_grouped = rest.is_empty() || (leads && rest.iter().all(|group| group.len() == 3));
    let digits = groups.concat();
    let well_formed = is_grouped && is_digits(&digits) && is_digits(fraction) && digits.len() + fraction.len() > 0;
    well_formed.then(|| if fraction.is_empty() { digits } else { format!("{digits}.{fraction}") })
}
