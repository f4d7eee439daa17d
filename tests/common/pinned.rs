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

/// Holds every case of the kernel suite to its digest. The reference runs only to name the op that differs.
pub async fn assert_exact(target: Target) {
    let cases = suite().unwrap();
    let mut found = Vec::new();
    for case in &cases {
        found.push((case.name.clone(), case.digest(&target).await.unwrap()));
    }
    let lines = unpinned(include_str!("../fixtures/digests/suite.txt"), &found);
    if let Some(first) = lines.first() {
        let case = cases.iter().find(|case| first.split_once(' ').unwrap().1 == case.name).unwrap();
        let verdict = case.run(&target).await;
        panic!("these are not the pinned bits; the first is {verdict:?} against the reference:\n{}", lines.join("\n"));
    }
}
