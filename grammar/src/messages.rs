//! Says llguidance's errors in words that a caller can act on. Its own name its options, and may hold a backtrace.

const TOO_AMBIGUOUS: &str = "following it passes the limit of work for a token; make it less ambiguous, and repeat with * or + rather than recursion";
const TOO_LARGE: &str = "it passes the limit of a grammar's size or states; use fewer or simpler patterns and choices";

/// Pieces of llguidance's messages, and what is said in their place.
const REWORDINGS: [(&str, &str); 15] = [
    ("NoExtension", "no text can go on from here and fit it"),
    ("oneOf constraints", "the choices of a oneOf cannot be shown to exclude each other; use anyOf"),
    ("Failed to generate regex for", "a number's bounds cannot be enforced"),
    ("Current row has", TOO_AMBIGUOUS),
    ("Too many items", TOO_AMBIGUOUS),
    ("too many expressions", TOO_LARGE),
    ("too many states", TOO_LARGE),
    ("too big", TOO_LARGE),
    ("schema too large", TOO_LARGE),
    ("stack level exceeded", TOO_LARGE),
    ("fuel", TOO_LARGE),
    ("LexerTooComplex", TOO_LARGE),
    ("ParserTooComplex", TOO_AMBIGUOUS),
    ("panic", BROKEN),
    ("backtrace", BROKEN),
];
const BROKEN: &str = "it broke the grammar engine";

pub fn reworded(cause: impl ToString) -> String {
    let cause = cause.to_string();
    // Later lines repeat the grammar, whose own words could be mistaken for these.
    let first_line = cause.lines().next().unwrap_or_default();
    match REWORDINGS.iter().find(|(piece, _)| first_line.contains(piece)) {
        Some((_, wording)) => (*wording).to_owned(),
        None => cause.split("Stack backtrace").next().unwrap_or_default().trim().to_owned(),
    }
}

/// A grammar that passes a limit is refused, not loosened.
pub fn is_about_limit(message: &str) -> bool {
    [TOO_AMBIGUOUS, TOO_LARGE].contains(&message)
}
