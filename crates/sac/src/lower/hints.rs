//! Pragmas.

use super::Lowering;
use crate::diagnostic::{Checked, problem, refuse, suggestion};
use crate::graph::Schedule;
use crate::limits;
use crate::syntax::ast::{Function, Hint, Statement};

const HINTS: [&str; 8] = ["no_inline", "lookup", "no_unroll", "no_fuse", "no_dfg", "stripmine", "block", "pipeline"];

impl Lowering<'_> {
    /// Warns of hints that have no effect where they stand.
    pub fn ignore_hints<'h>(&mut self, hints: impl IntoIterator<Item = &'h Hint>) -> Checked<()> {
        for Hint { name, .. } in hints {
            if name.text == "vhdl" {
                return refuse(name.span, "foreign VHDL components are not supported", "write the function in SA-C");
            }
            self.shared.diagnostics.warn(if HINTS.contains(&name.text.as_str()) {
                problem(name.span, format!("the hint `{}` cannot be used here", name.text)).help(format!(
                    "a function takes `no_inline`, or `lookup` if it has scalar results and at most {} argument bits; \
                     a loop takes `no_unroll`, `no_fuse`, `no_dfg`, `stripmine (h, w)`, `block (h, w)` and `pipeline (n)`",
                    limits::LOOKUP_BITS
                ))
            } else {
                let help = suggestion(&name.text, HINTS).unwrap_or_else(|| format!("the hints are {}", HINTS.join(", ")));
                problem(name.span, format!("unknown hint `{}`", name.text)).help(help)
            });
        }
        Ok(())
    }

    pub fn function_hints(&mut self, function: &Function) {
        let bits =
            function.parameters.iter().try_fold(0_u64, |all, (written, _)| {
                let each = u64::from(written.spec.scalar.kind.width()?.bits) * written.spec.scalar.parts() as u64;
                Some(all.saturating_add(
                    written.spec.shape.iter().try_fold(each, |bits, &extent| bits.checked_mul(extent?))?,
                ))
            });
        let tabulates = bits.is_some_and(|bits| bits <= limits::LOOKUP_BITS.into())
            && function.results.iter().all(|result| result.spec.shape.is_empty());
        for hint in &function.hints {
            match hint.name.text.as_str() {
                "no_inline" => self.no_inline = true,
                "lookup" if tabulates => self.builder.lookup = true,
                _ => self.ignore_hints([hint]).unwrap_or_else(|error| self.shared.diagnostics.error(error)),
            }
        }
    }

    /// The schedule of the loop that starts now: its statement's hints, then its own.
    pub fn take_schedule(&mut self, hints: &[Hint]) -> Checked<Schedule> {
        let mut schedule = self.schedule.take().unwrap_or_default();
        for hint in hints {
            let numbers: Option<Vec<u32>> =
                hint.numbers.iter().map(|n| u32::try_from(n).ok().filter(|&n| n > 0)).collect();
            match (hint.name.text.as_str(), numbers.as_deref()) {
                ("no_unroll", Some([])) => schedule.no_unroll = true,
                ("no_fuse", Some([])) => schedule.no_fuse = true,
                ("no_dfg", Some([])) => schedule.no_dfg = true,
                ("lookup", Some([])) => schedule.lookup = true,
                ("pipeline", Some(&[stages])) => schedule.pipeline = Some(stages),
                ("stripmine" | "block", Some(piece @ [_, ..])) => schedule.piece = piece.into(),
                _ => self.ignore_hints([hint])?,
            }
        }
        Ok(schedule)
    }

    /// Lowers a statement whose pragma, if it has one, goes to its first loop.
    pub fn hinted(&mut self, statement: &Statement, lower: fn(&mut Self, &Statement) -> Checked<()>) -> Checked<()> {
        if statement.hints.is_empty() {
            return lower(self, statement);
        }
        self.schedule = Some(self.take_schedule(&statement.hints)?);
        let outcome = lower(self, statement);
        if self.schedule.take().is_some() {
            self.ignore_hints(statement.hints.iter().filter(|hint| hint.name.text != "lookup"))?;
        }
        outcome
    }
}
