//! The comparison's own cases, and the reports that users have stored.

use crate::support::*;
use samebit::Route;
use samebit::agree::{MatchBy, Recording, Report, Settings, Thresholds, parse_prompts, selftest};
use serde_json::json;

#[test]
fn the_worked_cases_hold() {
    let cases = selftest();
    assert!(cases.len() > 10);
    assert_eq!(cases.into_iter().filter(|(_, right)| !right).collect::<Vec<_>>(), []);
}

/// The report also pins the result bits: if they move, `exact::VERSION` has to.
#[tokio::test]
async fn a_stored_report_of_version_1_opens_and_its_bits_still_hold() {
    let stored = Report::parse(&std::fs::read(format!("{ROOT}/tests/fixtures/agree/version-1.json")).unwrap()).unwrap();
    let (settings, engine, mut now) = (
        stored.settings.clone(),
        load(&model("tiny-mixed.gguf"), Route::Cpu, |_| {}).await,
        Recording::new("now", None),
    );
    for request in settings.requests() {
        now.record(&settings, &chat(&engine, request).await).unwrap();
    }
    let mut routes = stored.into_routes("stored", &settings).unwrap();
    routes.push(now);
    let mut report = Report::new(settings, routes);
    let comparison = report.compare(MatchBy::Id, &Thresholds::default()).unwrap();
    assert_eq!((comparison.pairs.len(), comparison.pairs[0].metrics.common_tokens), (3, 16));
    assert!(comparison.agreed, "the arithmetic is still that of samebit-1: {comparison}");
}

#[test]
fn reports_that_cannot_be_compared_say_why() {
    let stored = fixture("agree/version-1.json");
    let refusal = |report: serde_json::Value| {
        let compared = Report::parse(report.to_string().as_bytes()).and_then(|mut report| {
            report.compare(MatchBy::Id, &Thresholds::default())?;
            report.into_routes("x", &Settings::default())
        });
        compared.err().unwrap().message
    };
    assert!(refusal(with(stored.clone(), json!({ "version": 2 }))).contains("version 2"));
    assert!(refusal(json!({ "version": 1 })).contains("not a report"));
    assert!(
        refusal(with(stored.clone(), json!({ "routes": [{ "label": "a", "answers": [[], []] }] }))).contains("missing")
    );
    assert!(refusal(stored).contains("other settings (prompts)"));
}

#[test]
fn prompts_are_read_from_lines_or_json() {
    let messages = json!([{ "role": "user", "content": "b" }]);
    assert_eq!(parse_prompts("\u{feff}[1] a\r\n\r\n b \r\n".as_bytes(), false).unwrap(), ["[1] a", "b"]);
    let listed = format!("\u{feff}{}", json!(["a", messages, { "messages": messages }]));
    assert_eq!(parse_prompts(listed.as_bytes(), false).unwrap(), [json!("a"), messages.clone(), messages]);
    assert!(parse_prompts(b"[\"a\",]", true).is_err() && parse_prompts(b"\xff\xfea\0", false).is_err());
}
