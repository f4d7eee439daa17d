//! Writes a pattern that has look-aheads as one that has none.
//!
//! Read from right to left, a text has already shown what follows each place, so a look-ahead is known to hold or fail
//! there. That gives a deterministic automaton, whose states are then eliminated into a pattern.

mod automaton;
mod elimination;
mod graph;

use crate::Result;
use crate::cost::Meter;
use automaton::Automaton;
use graph::Graph;
use regex_syntax::hir::{Capture, Hir, HirKind, Look, Repetition};

/// The names of the groups that stand for look-aheads start with these.
pub const POSITIVE: &str = "samebit_is_";
pub const NEGATIVE: &str = "samebit_not_";

/// If this is a look-ahead: whether it is positive, and what it looks for.
pub fn of(hir: &Hir) -> Option<(bool, &Hir)> {
    let HirKind::Capture(group) = hir.kind() else { return None };
    let name = group.name.as_deref()?;
    (name.starts_with(POSITIVE) || name.starts_with(NEGATIVE)).then_some((name.starts_with(POSITIVE), &*group.sub))
}

pub fn is_in(hir: &Hir) -> bool {
    of(hir).is_some() || hir.kind().subs().iter().any(is_in)
}

/// `None` if it would be too large, or asserts something else that is not supported.
pub fn removed(hir: &Hir, meter: &mut Meter) -> Result<Option<String>> {
    let Some(graph) = Graph::new(hir) else { return Ok(None) };
    let letters = graph.letters(meter)?;
    let Some(automaton) = Automaton::new(&graph, &letters, meter)? else { return Ok(None) };
    let pattern = elimination::pattern(&automaton.minimized(meter)?, &letters, meter)?;
    Ok(pattern.map(|pattern| written(&Hir::concat(vec![Hir::look(Look::Start), pattern, Hir::look(Look::End)]))))
}

pub fn written(hir: &Hir) -> String {
    with_grouped_repetitions(hir).to_string()
}

/// regex-syntax prints `(?:a+)?` as `a+?`, which means something else.
fn with_grouped_repetitions(hir: &Hir) -> Hir {
    let parts = || hir.kind().subs().iter().map(with_grouped_repetitions).collect();
    match hir.kind() {
        HirKind::Concat(_) => Hir::concat(parts()),
        HirKind::Alternation(_) => Hir::alternation(parts()),
        HirKind::Capture(group) => with_grouped_repetitions(&group.sub),
        HirKind::Repetition(repetition) => {
            let mut inner = with_grouped_repetitions(&repetition.sub);
            if let HirKind::Repetition(_) = inner.kind() {
                inner = Hir::capture(Capture { index: 1, name: None, sub: Box::new(inner) });
            }
            Hir::repetition(repetition.with(inner))
        }
        _ => hir.clone(),
    }
}

fn star(hir: Hir) -> Hir {
    Hir::repetition(Repetition { min: 0, max: None, greedy: true, sub: Box::new(hir) })
}
