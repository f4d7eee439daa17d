//! Closes the arguments of a call that a limit on tokens has cut.

/// The longest start of `text` that ends between two values, with its open string and brackets closed.
/// `None` if `text` is not the start of an object.
pub fn closed(text: &str) -> Option<String> {
    let text = text.trim_start();
    let mut closers = Vec::new();
    let mut expects_key = false;
    let mut in_string = false;
    // How many bytes of an escape are still to come.
    let mut escape = 0;
    // Brackets only open or close where the text may be cut, so the cut needs no copy of them.
    let mut cut = (0, "");
    for (at, character) in text.char_indices() {
        let after = at + character.len_utf8();
        match character {
            'u' if in_string && escape == 1 => escape = 4,
            _ if escape > 0 => escape -= 1,
            '\\' if in_string => escape = 1,
            '"' => in_string = !in_string,
            _ if in_string => {}
            '{' | '[' => {
                closers.push(if character == '{' { '}' } else { ']' });
                expects_key = character == '{';
                cut = (after, "");
            }
            '}' | ']' => {
                closers.pop();
                cut = (after, "");
            }
            ',' => {
                expects_key = closers.last() == Some(&'}');
                cut = (at, "");
            }
            ':' => expects_key = false,
            _ => {}
        }
        if !expects_key && escape == 0 && (in_string || character == '"') {
            cut = (after, if in_string { "\"" } else { "" });
        }
    }
    let (end, quote) = cut;
    let is_open_object = text.starts_with('{') && !closers.is_empty();
    is_open_object.then(|| text[..end].chars().chain(quote.chars()).chain(closers.into_iter().rev()).collect())
}
