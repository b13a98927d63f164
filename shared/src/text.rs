//! Text from others, made safe to show.

/// Escapes what a terminal would obey or hide, such as control characters and changes of direction.
pub fn printable(text: &str) -> String {
    text.escape_debug().to_string().replace("\\'", "'").replace("\\\"", "\"")
}
