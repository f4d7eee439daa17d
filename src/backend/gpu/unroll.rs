//! Writes out WGSL loops. WGSL cannot ask for that, and an array that a loop's counter indexes leaves the registers.

const MARK: &str = "{ // unrolled";

/// Repeats the body of each `for (var i = 0u; i < N; i++) { // unrolled`, with `i` as a constant. `N` is a number, or a
/// constant that is one.
pub fn unroll(source: &str) -> String {
    let mut written = String::new();
    write_lines(&source.lines().collect::<Vec<_>>(), source, &mut written);
    written
}

fn write_lines(mut lines: &[&str], source: &str, written: &mut String) {
    while let Some(line) = lines.split_off_first() {
        if !line.ends_with(MARK) {
            written.extend([line, "\n"]);
            continue;
        }
        let (indent, _) = line.split_once("for (").expect("only a for loop is unrolled");
        let condition = line.split("; ").nth(1).and_then(|condition| condition.split_once(" < "));
        let (counter, bound) = condition.expect("an unrolled loop counts up to a bound");
        let length = lines.iter().position(|line| line.strip_prefix(indent) == Some("}")).expect("the loop ends");
        let mut body = String::new();
        write_lines(&lines[..length], source, &mut body);
        for index in 0..value_of(bound, source) {
            written.push_str(&format!("{indent}{{ const {counter} = {index}u;\n{body}{indent}}}\n"));
        }
        lines = &lines[length + 1..];
    }
}

fn value_of(bound: &str, source: &str) -> usize {
    if let Ok(number) = bound.trim_end_matches('u').parse() {
        return number;
    }
    let definition = source.split_once(&format!("const {bound} = ")).and_then(|(_, rest)| rest.split_once(';'));
    value_of(definition.expect("an unrolled loop's bound is a constant").0, source)
}
