//! A report as text to paste into an issue.

use serde_json::Value;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(f64::NAN)
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn yes_or_no(value: &Value) -> &str {
    if *value == true { "yes" } else { "no" }
}

pub fn of(report: &Value) -> String {
    let adapter = &report["adapter"];
    let mut lines = vec![
        format!("# samebit {} on {}\n", text(&report["samebit"]), text(&adapter["name"])),
        format!("- Every result has the bits of samebit-{}: **{}**", report["arithmetic"], yes_or_no(&report["exact"])),
        format!("- Driver: {}, on {}", text(&adapter["driver"]), text(&report["system"])),
        format!("- A software adapter, whose times say nothing: {}", yes_or_no(&adapter["isSoftware"])),
        format!("- Workgroups of 1,024 threads: {}", yes_or_no(&adapter["hasLargeWorkgroups"])),
        format!("- Largest binding: {:.0} MiB", number(&adapter["bindingBytes"]) / f64::from(1 << 20)),
        "\n## Kernel suite\n".to_owned(),
    ];
    for run in items(&report["suite"]) {
        let differences = items(&run["differences"]);
        let exact = number(&run["cases"]) - differences.len() as f64;
        lines.push(format!("- `{}`: {exact} of {} cases are exact", text(&run["kernels"]), run["cases"]));
        lines.extend(differences.iter().map(|difference| format!("  - {}", text(difference))));
    }
    let speed = &report["speed"];
    match speed["error"].as_str() {
        Some(error) => lines.push(format!("\n## Speed\n\nIt could not be measured: {error}")),
        None => lines.extend([variants(speed), rates(speed), ops(speed)].concat()),
    }
    lines.join("\n") + "\n"
}

fn variants(speed: &Value) -> Vec<String> {
    let tuning = &speed["tuning"];
    let mut lines = vec![
        "\n## Variants\n".to_owned(),
        format!("- Chosen: `{}`, after {:.0} ms of timing", text(&speed["kernels"]), number(&tuning["milliseconds"])),
        format!("- The device check took {:.0} ms: {}", number(&speed["checkMs"]), text(&speed["reason"])),
    ];
    lines
        .extend(items(&tuning["times"]).iter().map(|time| format!("- {}: {:.3} ms", text(&time[0]), number(&time[1]))));
    lines
}

fn rates(speed: &Value) -> Vec<String> {
    let row = |title: String, test: &str| {
        let [pinned, free] = ["withPins", "withoutPins"].map(|kind| number(&speed[kind][test]));
        format!("| {title} | {pinned:.1} | {free:.1} | {:.0}% |", 100.0 * (1.0 - pinned / free))
    };
    let bandwidth = number(&speed["bandwidth"]);
    let share = 100.0 * number(&speed["withPins"]["decode"]) * number(&speed["weightBytes"]) / bandwidth;
    vec![
        format!("\n## Speed of {}\n", text(&speed["model"])),
        "| Tokens a second | With the pins | Without | The pins cost |\n|---|---|---|---|".to_owned(),
        row(format!("Prefill of {}", speed["promptTokens"]), "prefill"),
        row(format!("Decode of {0} at depth {0}", speed["decodeTokens"]), "decode"),
        format!("\nDecode reads the weights at {share:.0}% of the {:.1} GB/s that a copy reaches.", bandwidth * 1e-9),
    ]
}

fn ops(speed: &Value) -> Vec<String> {
    let mut lines = vec!["\n## Time by op\n".to_owned()];
    lines.push(match items(&speed["ops"]) {
        [] => "This GPU has no timestamp queries.".to_owned(),
        _ => "| Step | Op | Dispatches | ms |\n|---|---|---|---|".to_owned(),
    });
    lines.extend(items(&speed["ops"]).iter().map(|op| {
        format!("| {} | {} | {} | {:.3} |", text(&op["step"]), text(&op["name"]), op["dispatches"], number(&op["ms"]))
    }));
    lines
}
