//! A pattern as a graph of its places, as in Thompson's construction.

use super::{of, star};
use crate::Result;
use crate::cost::Meter;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Dot, Hir, HirKind, Look, Repetition};

const MAX_NODES: usize = 1_000;

/// A place in the pattern. It holds at a place in a text if the rest of the text matches from it.
enum Node {
    /// Holds everywhere, since a pattern need not reach the text's end.
    Match,
    Character(ClassUnicode, usize),
    Any(Vec<usize>),
    Start(usize),
    End(usize),
    LookAhead {
        is_positive: bool,
        inner: usize,
        next: usize,
    },
}

pub struct Graph {
    nodes: Vec<Node>,
    pub start: usize,
}

const MATCH: usize = 0;

impl Graph {
    pub fn new(hir: &Hir) -> Option<Self> {
        let mut graph = Self { nodes: vec![Node::Match], start: MATCH };
        // A pattern may begin anywhere in the text.
        let anything = star(Hir::dot(Dot::AnyChar));
        let pattern = graph.add(hir, MATCH)?;
        graph.start = graph.add(&anything, pattern)?;
        Some(graph)
    }

    fn push(&mut self, node: Node) -> Option<usize> {
        self.nodes.push(node);
        (self.nodes.len() <= MAX_NODES).then_some(self.nodes.len() - 1)
    }

    /// Returns the node for `hir` followed by `next`.
    fn add(&mut self, hir: &Hir, mut next: usize) -> Option<usize> {
        if let Some((is_positive, inner)) = of(hir) {
            let inner = self.add(inner, MATCH)?;
            return self.push(Node::LookAhead { is_positive, inner, next });
        }
        match hir.kind() {
            HirKind::Empty => self.push(Node::Any(vec![next])),
            HirKind::Literal(bytes) => str::from_utf8(&bytes.0).ok()?.chars().rev().try_fold(next, |next, letter| {
                self.push(Node::Character(ClassUnicode::new([ClassUnicodeRange::new(letter, letter)]), next))
            }),
            HirKind::Class(Class::Unicode(class)) => self.push(Node::Character(class.clone(), next)),
            HirKind::Class(Class::Bytes(class)) => self.push(Node::Character(class.to_unicode_class()?, next)),
            HirKind::Look(Look::Start) => self.push(Node::Start(next)),
            HirKind::Look(Look::End) => self.push(Node::End(next)),
            HirKind::Look(_) => None,
            HirKind::Capture(group) => self.add(&group.sub, next),
            HirKind::Concat(parts) => parts.iter().rev().try_fold(next, |next, part| self.add(part, next)),
            HirKind::Alternation(branches) => {
                let branches = branches.iter().map(|branch| self.add(branch, next)).collect::<Option<_>>()?;
                self.push(Node::Any(branches))
            }
            HirKind::Repetition(Repetition { min, max, sub, .. }) => {
                let after = next;
                if let Some(max) = max {
                    for _ in *min..*max {
                        let more = self.add(sub, next)?;
                        next = self.push(Node::Any(vec![more, after]))?;
                    }
                } else {
                    next = self.push(Node::Match)?;
                    self.nodes[next] = Node::Any(vec![self.add(sub, next)?, after]);
                }
                (0..*min).try_fold(next, |next, _| self.add(sub, next))
            }
        }
    }

    /// Parts all characters into sets that no node tells apart.
    pub fn letters(&self, meter: &mut Meter) -> Result<Vec<ClassUnicode>> {
        let mut letters = vec![ClassUnicode::new([ClassUnicodeRange::new('\0', char::MAX)])];
        for node in &self.nodes {
            let Node::Character(class, _) = node else { continue };
            for letter in std::mem::take(&mut letters) {
                meter.spend(1 + (letter.ranges().len() + class.ranges().len()) as u64 / 4)?;
                let (mut inside, mut outside) = (letter.clone(), letter);
                inside.intersect(class);
                outside.difference(class);
                letters.extend([inside, outside].into_iter().filter(|part| !part.ranges().is_empty()));
            }
        }
        Ok(letters)
    }

    /// Which nodes hold before `letter`, given those that hold after it. Without a letter, this is the text's end.
    pub fn holding(&self, ahead: Option<(char, &[bool])>, is_start: bool, meter: &mut Meter) -> Result<Vec<bool>> {
        let mut holds = vec![false; self.nodes.len()];
        // Only a loop leads to a later node. A look-ahead's own nodes come before it, and are settled first.
        for end in
            (1..=self.nodes.len()).filter(|&end| matches!(self.nodes.get(end), None | Some(Node::LookAhead { .. })))
        {
            let mut has_changed = true;
            while std::mem::take(&mut has_changed) {
                meter.spend(1 + end as u64 / 16)?;
                for (index, node) in self.nodes[..end].iter().enumerate() {
                    let now = match node {
                        Node::Match => true,
                        Node::Character(class, next) => {
                            ahead.is_some_and(|(letter, after)| after[*next] && contains(class, letter))
                        }
                        Node::Any(branches) => branches.iter().any(|&branch| holds[branch]),
                        Node::Start(next) => is_start && holds[*next],
                        Node::End(next) => ahead.is_none() && holds[*next],
                        Node::LookAhead { is_positive, inner, next } => holds[*inner] == *is_positive && holds[*next],
                    };
                    has_changed |= now != std::mem::replace(&mut holds[index], now);
                }
            }
        }
        Ok(holds)
    }
}

fn contains(class: &ClassUnicode, letter: char) -> bool {
    let ranges = class.ranges();
    ranges.get(ranges.partition_point(|range| range.end() < letter)).is_some_and(|range| range.start() <= letter)
}
