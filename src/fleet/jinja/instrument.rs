//! Puts our checks among a template's instructions. Each check is a filter whose name no template can spell.

use minijinja::Value;
use minijinja::machinery::{Instruction, Instructions};

use super::source::NO_CONSTANT;
use super::{checked_filters, comparisons, operators};

/// MiniJinja then looks the filter up by its name, and not in its cache.
const UNCACHED: u8 = !0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Text,
    /// The template is a `$for` or an `$if`, which decides what entries a config has.
    Directive,
}

pub fn each<'a, 's>(instructions: &'a Instructions<'s>) -> impl Iterator<Item = &'a Instruction<'s>> {
    (0..).map_while(|position| instructions.get(position))
}

pub fn with_checks<'s>(plain: &Instructions<'s>, dialect: Dialect) -> Instructions<'s> {
    let macros =
        each(plain).filter_map(|step| if let Instruction::BuildMacro(name, ..) = step { Some(*name) } else { None });
    let rewriter = Rewriter { plain, dialect, macros: macros.collect() };
    let mut checked = Instructions::new(plain.name(), plain.source());
    // Each plain instruction's new position is here, and last the end.
    let mut moved_to = Vec::new();
    let mut length = 0;
    for (position, instruction) in (0..).zip(each(plain)) {
        moved_to.push(length);
        for step in rewriter.replacement(position, instruction.clone()) {
            match plain.get_span(position) {
                Some(span) => checked.add_with_span(step, span),
                None => checked.add_with_line(step, plain.get_line(position).unwrap_or_default() as u16),
            };
            length += 1;
        }
    }
    moved_to.push(length);
    for position in 0..length {
        if let Some(target) = checked.get_mut(position).and_then(jump_target) {
            *target = moved_to[*target as usize];
        }
    }
    checked
}

fn jump_target<'a>(instruction: &'a mut Instruction<'_>) -> Option<&'a mut u32> {
    match instruction {
        Instruction::Jump(target)
        | Instruction::JumpIfFalse(target)
        | Instruction::JumpIfFalseOrPop(target)
        | Instruction::JumpIfTrueOrPop(target)
        | Instruction::Iterate(target)
        | Instruction::BuildMacro(_, target, _) => Some(target),
        _ => None,
    }
}

struct Rewriter<'a, 's> {
    plain: &'a Instructions<'s>,
    dialect: Dialect,
    /// A macro hides the function of its name.
    macros: Vec<&'s str>,
}

impl<'s> Rewriter<'_, 's> {
    fn replacement(&self, position: u32, plain: Instruction<'s>) -> Vec<Instruction<'s>> {
        use Instruction::*;

        let filter = |name, arguments| ApplyFilter(name, Some(arguments), UNCACHED);
        let test = |name| vec![PerformTest(comparisons::checked_name(name), Some(2), UNCACHED)];
        // The check takes both operands from the stack, and puts them back.
        let after_operands = |check, plain| vec![filter(check, 2), UnpackList(2), plain];
        let bounded = filter(operators::BOUNDED, 1);
        match plain {
            Eq => test("=="),
            Ne => test("!="),
            Lt => test("<"),
            Lte => test("<="),
            Gt => test(">"),
            Gte => test(">="),
            In => test("in"),
            // The operator's type is private to MiniJinja, and its name is not.
            CompareAndPreserve(operator) => {
                vec![LoadConst(Value::from(format!("{operator:?}"))), filter(comparisons::CHAINED, 3), UnpackList(2)]
            }
            Add => [after_operands(operators::ADD, plain), vec![bounded]].concat(),
            Mul if self.repeats_a_literal(position) => vec![plain, bounded],
            Mul => [after_operands(operators::MULTIPLY, plain), vec![bounded]].concat(),
            StringConcat => after_operands(operators::CONCATENATE, plain),
            GetItem => after_operands(operators::GET_ITEM, plain),
            Slice => vec![filter(operators::SLICE, 4), UnpackList(4), plain, bounded],
            BuildList(Some(_)) | BuildTuple(_) | BuildMap(_) => vec![plain, bounded],
            UnpackList(count) => vec![LoadConst(count.into()), filter(operators::UNPACK, 2), plain],
            PushLoop(_) => vec![filter(operators::LOOP_OVER, 1), plain],
            Not | JumpIfFalse(_) | JumpIfFalseOrPop(_) | JumpIfTrueOrPop(_) if self.dialect == Dialect::Directive => {
                vec![filter(operators::CONDITION, 1), plain]
            }
            ApplyFilter(NO_CONSTANT, Some(1), _) => Vec::new(),
            ApplyFilter(name, arguments, cache) => {
                vec![ApplyFilter(checked_filters::checked_name(name), arguments, cache)]
            }
            PerformTest(name, arguments, cache) => vec![PerformTest(comparisons::checked_name(name), arguments, cache)],
            CallFunction(name, arguments) if !self.macros.contains(&name) => match checked_filters::function(name) {
                Some(function) => vec![ApplyFilter(function, arguments, UNCACHED)],
                None => vec![plain],
            },
            CallMethod("changed", arguments) => vec![ApplyFilter(operators::LOOP_CHANGED, arguments, UNCACHED)],
            _ => vec![plain],
        }
    }

    /// Whether an operand of this `*` is written in quotes, as in `'0' * width`, and so is meant as text.
    fn repeats_a_literal(&self, position: u32) -> bool {
        let written =
            self.plain.get_span(position).and_then(|span| self.plain.source().get(span.start_offset as usize..));
        let before = position.checked_sub(1).and_then(|before| self.plain.get(before));
        written.is_some_and(|written| written.starts_with(['\'', '"']))
            || matches!(before, Some(Instruction::LoadConst(right)) if right.as_str().is_some())
    }
}
