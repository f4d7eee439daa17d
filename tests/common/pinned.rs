//! The committed digests. A line is added for each new case, from the failure's message, and is never changed.

use samebit::backend::Target;
use samebit::check::suite;

/// The lines of `found` that `stored` lacks. Fails at once if `stored` has a case that is gone.
pub fn unpinned(stored: &str, found: &[(String, u64)]) -> Vec<String> {
    for (_, name) in stored.lines().map(|line| line.split_once(' ').unwrap()) {
        assert!(found.iter().any(|(other, _)| other == name), "nothing checks the digest of {name}");
    }
    let lines = found.iter().map(|(name, digest)| format!("{digest:016x} {name}"));
    lines.filter(|line| !stored.lines().any(|other| other == line)).collect()
}

/// Holds every case of the kernel suite to its digest.
pub async fn assert_exact(target: Target) {
    assert_cases_exact(target, |_| true).await;
}

/// The same for a repeat on a software adapter, which spends minutes compiling each format's pipelines. Only
/// `make test-full` takes every case.
pub async fn assert_sample_exact(target: Target) {
    let sample = [
        "Q8_0, Ordinary",
        "gemma4, several",
        "attention over three tiles, heads [2, 1, 130], L",
        "sampling from 19",
        "qwen35moe, several",
    ];
    let is_wanted =
        |name: &str| option_env!("SAMEBIT_FULL").is_some() || sample.iter().any(|start| name.starts_with(start));
    assert_cases_exact(target, is_wanted).await;
}

/// The reference runs only to name the op that differs.
async fn assert_cases_exact(target: Target, is_wanted: impl Fn(&str) -> bool) {
    let cases = suite().unwrap();
    let mut found = Vec::new();
    for case in cases.iter().filter(|case| is_wanted(&case.name)) {
        found.push((case.name.clone(), case.digest(&target).await.unwrap()));
    }
    let stored = include_str!("../fixtures/digests/suite.txt").split_inclusive('\n');
    let stored: String = stored.filter(|line| is_wanted(line.split_once(' ').unwrap().1)).collect();
    assert!(found.len() >= 4);
    let lines = unpinned(&stored, &found);
    if let Some(first) = lines.first() {
        let case = cases.iter().find(|case| first.split_once(' ').unwrap().1 == case.name).unwrap();
        let verdict = case.run(&target).await;
        panic!("these are not the pinned bits; the first is {verdict:?} against the reference:\n{}", lines.join("\n"));
    }
}
