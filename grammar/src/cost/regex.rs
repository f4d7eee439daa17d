//! What a regular expression costs to compile.

use super::MAX_UNITS;
use regex_syntax::ast::{self, Ast, ClassSetItem, RepetitionKind, RepetitionRange};

/// A node of a regular expression.
pub const NODE: u64 = 4;
/// `\w`, `\p{L}` and their like have hundreds of ranges, each spelt out in UTF-8.
const UNICODE_CLASS: u64 = 400;
/// Ignoring case takes a look at each character of a class, and a negated one has a million.
const FOLDED_WIDE_CLASS: u64 = 100_000;
const FOLDED_CHARACTERS_PER_UNIT: u64 = 10;

/// One that does not parse costs its length, and is refused later.
pub fn regex_units(regex: &str) -> u64 {
    let length = regex.len() as u64;
    if length * NODE > MAX_UNITS {
        return length * NODE;
    }
    let counted = ast::parse::Parser::new().parse(regex).ok().and_then(|ast| ast::visit(&ast, Counter::default()).ok());
    length + counted.unwrap_or(0)
}

/// Where parts that may be empty follow each other, each can be followed by any later one.
pub fn optional_units(parts: u64) -> u64 {
    parts.pow(2) / 2
}

fn can_be_empty(repetition: &RepetitionKind) -> bool {
    use RepetitionRange::{AtLeast, Bounded, Exactly};
    !matches!(
        repetition,
        RepetitionKind::OneOrMore | RepetitionKind::Range(Exactly(1..) | AtLeast(1..) | Bounded(1.., _))
    )
}

#[derive(Default)]
struct Counter {
    units: u64,
    /// What ignoring case would add, and whether any part does.
    folding_units: u64,
    ignores_case: bool,
    /// How many brackets are open. A class is folded again at each.
    brackets: u64,
    optional_parts: u64,
}

impl Counter {
    fn add_unicode_class(&mut self) {
        self.units += UNICODE_CLASS;
        self.folding_units += FOLDED_WIDE_CLASS * self.brackets.max(1);
    }
}

impl ast::Visitor for Counter {
    type Output = u64;
    type Err = ();

    fn finish(self) -> Result<u64, ()> {
        Ok(self.units + optional_units(self.optional_parts) + if self.ignores_case { self.folding_units } else { 0 })
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<(), ()> {
        self.units += NODE;
        let flags = match ast {
            Ast::Flags(set) => Some(&set.flags),
            Ast::Group(group) => group.flags(),
            _ => None,
        };
        self.ignores_case |= flags.is_some_and(|flags| flags.flag_state(ast::Flag::CaseInsensitive) == Some(true));
        match ast {
            // These are closed under case already. `\s` has few ranges.
            Ast::ClassPerl(class) if class.kind == ast::ClassPerlKind::Space => self.units += UNICODE_CLASS / 10,
            Ast::ClassPerl(_) => self.units += UNICODE_CLASS,
            Ast::ClassUnicode(_) => self.add_unicode_class(),
            Ast::ClassBracketed(_) => self.brackets = 1,
            Ast::Empty(_) => self.optional_parts += 1,
            Ast::Repetition(repetition) => self.optional_parts += u64::from(can_be_empty(&repetition.op.kind)),
            Ast::Dot(_) => self.units += 10 * NODE,
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), ()> {
        self.units += NODE;
        match item {
            ClassSetItem::Perl(class) if class.kind == ast::ClassPerlKind::Space => {
                self.units += UNICODE_CLASS / 10;
                self.folding_units += if class.negated { FOLDED_WIDE_CLASS * self.brackets } else { 0 };
            }
            ClassSetItem::Perl(_) | ClassSetItem::Unicode(_) => self.add_unicode_class(),
            ClassSetItem::Ascii(class) if class.negated => self.folding_units += FOLDED_WIDE_CLASS * self.brackets,
            ClassSetItem::Bracketed(class) => {
                self.folding_units += if class.negated { FOLDED_WIDE_CLASS * self.brackets } else { 0 };
                self.brackets += 1;
            }
            ClassSetItem::Range(range) => {
                let characters = u64::from(range.end.c) - u64::from(range.start.c);
                self.folding_units += characters / FOLDED_CHARACTERS_PER_UNIT * self.brackets;
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_post(&mut self, item: &ClassSetItem) -> Result<(), ()> {
        self.brackets -= u64::from(matches!(item, ClassSetItem::Bracketed(_)));
        Ok(())
    }
}
