//! A schema's patterns as terminals of a Lark grammar.

use super::notation::ANYTHING;

/// A regular expression in which `\d` and `\w` are ASCII, as they are in a schema.
pub fn regex(pattern: &str) -> String {
    let (mut text, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match (character, (character == '\\').then(|| characters.next()).flatten()) {
            ('/', _) => text += "\\/",
            ('\n', _) => text += "\\n",
            (_, Some('d')) => text += "[0-9]",
            (_, Some('w')) => text += "[0-9A-Za-z_]",
            (_, escaped) => text.extend([character].into_iter().chain(escaped)),
        }
    }
    format!("/({text})/")
}

/// A terminal for the strings that a pattern matches, anywhere in them.
pub fn search(pattern: &str) -> String {
    let branches = top_level_branches(pattern).into_iter().map(|branch| {
        let (before, rest) = branch.strip_prefix('^').map_or((ANYTHING, branch), |rest| ("", rest));
        let anchored = rest.strip_suffix('$').filter(|rest| !rest.ends_with('\\'));
        let (rest, after) = anchored.map_or((rest, ANYTHING), |rest| (rest, ""));
        format!("{before} {} {after}", regex(rest))
    });
    format!("({})", branches.collect::<Vec<_>>().join(" | "))
}

/// Each has anchors of its own, as in `^$|^a+$`.
fn top_level_branches(pattern: &str) -> Vec<&str> {
    let mut depth = 0usize;
    let mut in_class = false;
    let mut is_escaped = false;
    let is_bar = |character| {
        match character {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            '[' | ']' => in_class = character == '[',
            _ if in_class => {}
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => return character == '|' && depth == 0,
        }
        false
    };
    pattern.split(is_bar).collect()
}
