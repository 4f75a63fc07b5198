//! Generators: each gives a loop its extents, then binds its names at the loop's indices.

use super::Lowering;
use super::array::ViewAxis;
use super::value::Value;
use crate::diagnostic::{Checked, counted};
use crate::graph::Id;
use crate::graph::Operator::Min;
use crate::syntax::ast::{Generator, Piece, Source};
use crate::{Kind, limits};

/// A generator whose expressions have been evaluated, before the loop.
pub(super) struct Prepared<'a> {
    pub generator: &'a Generator,
    array: Option<Value>,
    /// For each source dimension: the first index, the step, and the extent of the piece, if it keeps the dimension.
    axes: Vec<ViewAxis>,
    /// For each source dimension, the loop's extent if the loop runs along it.
    counts: Vec<Option<Id>>,
}

impl Prepared<'_> {
    pub fn extents(&self) -> Vec<Id> {
        self.counts.iter().flatten().copied().collect()
    }
}

impl Lowering<'_> {
    pub fn prepare<'g>(&mut self, generator: &'g Generator) -> Checked<Prepared<'g>> {
        let (array, rank, listed) = match &generator.source {
            Source::Ranges(ranges) => (None, ranges.len(), 0),
            Source::Array(_, piece, source) => {
                let array = self.array(source)?;
                let (rank, listed) = match piece {
                    Piece::Element => (array.rank(), 0),
                    Piece::Slice(pattern) => (array.rank(), pattern.len()),
                    Piece::Window(sizes) => (array.rank(), sizes.len()),
                };
                (Some(array), rank, listed)
            }
        };
        for (count, what) in [
            (listed, "window or slice"),
            (generator.steps.len(), "`step`"),
            (generator.binders.len(), "list of indices"),
        ] {
            if count != 0 && count != rank {
                let cause = format!("the source has {}, but the {what} has {count}", counted(rank, "dimension"));
                return self.fail(cause, "write one entry for each dimension, with `_` for a `:` dimension");
            }
        }
        let (zero, one, extents) = (self.int(0), self.int(1), array.as_ref().map(Value::extents).unwrap_or_default());
        let mut prepared = Prepared { generator, array, axes: Vec::new(), counts: Vec::new() };
        for at in 0..rank {
            let written = generator.steps.get(at).and_then(Option::as_ref);
            let step = self.step(written)?;
            let (start, extent, ends) = match &generator.source {
                Source::Ranges(ranges) if let (Some(low), high) = &ranges[at] => {
                    let low = self.integer(low)?;
                    (low, None, Some((low, self.integer(high)?)))
                }
                Source::Ranges(ranges) => (zero, None, Some((one, self.integer(&ranges[at].1)?))),
                Source::Array(_, Piece::Window(sizes), _) => {
                    let size = self.at_least(&sizes[at], 1, "a window's size")?;
                    (zero, Some(self.with(Min, size, limits::ELEMENTS)), Some((size, extents[at])))
                }
                Source::Array(_, Piece::Slice(pattern), _) if !pattern[at] => {
                    if written.is_some() {
                        return self.fail("a `:` dimension has no step", "write `_` for it");
                    }
                    (zero, Some(extents[at]), None)
                }
                Source::Array(..) => (zero, None, Some((one, extents[at]))),
            };
            prepared.axes.push(ViewAxis { start, step, extent });
            prepared.counts.push(ends.map(|(first, last)| self.count(first, last, step)));
        }
        if prepared.extents().is_empty() {
            return self.fail("this slice has no dimension to run along", "write `~` for at least one");
        }
        Ok(prepared)
    }

    pub fn bind_generator(&mut self, prepared: &Prepared, indices: &[Id]) -> Checked<()> {
        let (mut indices, mut cuts) = (indices.iter(), Vec::new());
        for (axis, count) in prepared.axes.iter().zip(&prepared.counts) {
            let start = count
                .and_then(|_| indices.next())
                .map_or(axis.start, |&index| self.affine(axis.start, index, axis.step));
            cuts.push(ViewAxis { start, step: self.int(1), extent: axis.extent });
        }
        if let (Source::Array(name, ..), Some(array)) = (&prepared.generator.source, &prepared.array) {
            let piece = self.cut(array, &cuts);
            self.bind(name, piece, None);
        }
        for (binder, cut) in prepared.generator.binders.iter().zip(&cuts) {
            if let Some((written, name)) = binder {
                let index =
                    self.at(written.span, |this| this.narrow(Value::real(Kind::INTEGER, cut.start), &written.spec))?;
                self.bind(name, index, Some(&written.spec));
            }
        }
        Ok(())
    }
}
