//! The spaces that people type around cells.
//!
//! The csv crate sees a quote only at a cell's very start, and its trimming also reaches inside quotes.

/// Without the spaces that stand around cells and outside their quotes. Every line keeps its number.
pub(super) fn unpadded(text: &str, delimiter: u8) -> String {
    let ends_cell = |letter: char| letter == '\n' || letter == char::from(delimiter);
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    while !rest.is_empty() {
        rest = rest.trim_start_matches(|letter: char| letter.is_whitespace() && !ends_cell(letter));
        let quoted = quoted_len(rest);
        let end = rest[quoted..].find(ends_cell).map_or(rest.len(), |end| quoted + end);
        let next = rest.len().min(end + 1);
        plain.extend([rest[..end].trim_end(), &rest[end..next]]);
        rest = &rest[next..];
    }
    plain
}

/// The length of the quoted text at the start. A doubled quote closes it and opens it again.
fn quoted_len(text: &str) -> usize {
    let mut length = 0;
    while let Some(inside) = text[length..].strip_prefix('"') {
        length += 1 + inside.find('"').map_or(inside.len(), |closing| closing + 1);
    }
    length
}
