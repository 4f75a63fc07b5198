//! Array value propagation: a load from an array whose elements are nodes of the graph becomes that node.

use super::rewrite::Rewriter;
use super::{Pass, lookup};
use crate::graph::Operator::*;
use crate::graph::{Grid, Id, Op, count, positions};

/// The most elements of an array that is held as separate nodes.
pub(super) const ELEMENTS: usize = 1024;
/// The most elements that a network sorts.
const SORTED: usize = 128;

/// The shape of an array that can be held as separate nodes.
pub(super) fn small_shape(to: &Rewriter, array: Id) -> Option<Vec<usize>> {
    to[array].ty.shape().filter(|shape| (1..=ELEMENTS).contains(&count(shape)))
}

pub(super) fn elements(to: &mut Rewriter, array: Id) -> Option<Vec<Id>> {
    Some(positions(&small_shape(to, array)?).map(|at| to.element(array, &at)).collect())
}

pub(super) fn rule(to: &mut Rewriter, op: &Op, args: &[Id]) -> Option<Id> {
    let (shape, items) = match op {
        Op::Load(axes) => {
            let shape = to[args[0]].ty.shape().filter(|_| matches!(to[args[0]].op, Op::Table(..) | Op::Pack(_)))?;
            let index = |(axis, &base): (&crate::graph::Axis, &Id)| {
                usize::try_from(to.small(base)? * axis.step + axis.start + axis.offset).ok()
            };
            let at = axes
                .iter()
                .zip(&args[1..])
                .map(index)
                .zip(&shape)
                .try_fold(0, |at, (index, &extent)| Some(at * extent + index.filter(|&index| index < extent)?))?;
            return Some(match &to[args[0]].op {
                Op::Table(grid, _) => {
                    let item = Op::Constant(grid.items[at].clone());
                    to.constant(item)
                }
                _ => to[args[0]].args[at],
            });
        }
        Op::Pack(shape) => {
            let items = args
                .iter()
                .map(|&item| if let Op::Constant(number) = &to[item].op { Some(number.clone()) } else { None });
            let (grid, element) =
                (Grid { shape: shape.clone(), items: items.collect::<Option<_>>()? }, to[args[0]].ty.element.clone());
            return Some(lookup::table(to, grid, element));
        }
        Op::Sort => {
            small_shape(to, args[0]).filter(|shape| shape[0] <= SORTED)?;
            let mut items = elements(to, args[0])?;
            sort(to, &mut items);
            (vec![items.len()], items)
        }
        Op::Pad => {
            let (inner, layers) = (small_shape(to, args[0])?, to.small(args[1])? as usize);
            let shape = Vec::from_iter(inner.iter().map(|extent| extent + 2 * layers));
            let item = |at: Vec<usize>| {
                let at: Option<Vec<_>> = at
                    .iter()
                    .zip(&inner)
                    .map(|(index, extent)| index.checked_sub(layers).filter(|index| index < extent))
                    .collect();
                at.map_or(args[2], |at| to.element(args[0], &at))
            };
            let items = (count(&shape) <= 2 * ELEMENTS).then(|| positions(&shape).map(item).collect())?;
            (shape, items)
        }
        _ => return None,
    };
    Some(to.emit(Op::Pack(shape), &items))
}

/// A sorting network.
fn sort(to: &mut Rewriter, items: &mut [Id]) {
    // A 3 × 3 window is sorted by column, by row and then along diagonals, which leaves its median needing few steps.
    const NINE: &[u8] = b"03 36 03 14 47 14 25 58 25 01 12 01 34 45 34 67 78 67 24 46 24 13 23 57 56";
    let mut pairs = Vec::new();
    if items.len() == 9 {
        pairs.extend(NINE.chunks(3).map(|pair| (usize::from(pair[0] - b'0'), usize::from(pair[1] - b'0'))));
    } else {
        // Batcher's odd-even merge.
        for run in (0..9).map(|power| 1 << power).filter(|&run| run < items.len()) {
            for gap in (0..9).rev().map(|power| 1 << power).filter(|&gap| gap <= run) {
                let lows = (gap % run..items.len() - gap)
                    .filter(|low| (low - gap % run) / gap % 2 == 0 && low / (2 * run) == (low + gap) / (2 * run));
                pairs.extend(lows.map(|low| (low, low + gap)));
            }
        }
    }
    for (low, high) in pairs {
        let (a, b) = (items[low], items[high]);
        items[low] = to.op(Min, [a, b]);
        items[high] = if to[a].ty.element.range().is_some() {
            to.op(Max, [a, b])
        } else {
            let reasons = [to.op(Less, [b, a]), to.op(NotEqual, [a, a])];
            let swaps = to.op(Or, reasons);
            to.op(Select, [swaps, a, b])
        };
    }
}

/// A stack of small pieces is written element by element, with no array for each piece.
pub(super) fn output(to: &mut Rewriter, op: Op, args: Vec<Id>) -> (Op, Vec<Id>) {
    if to.context.is_on(Pass::Propagate)
        && matches!((&op, &to[args[0]].op), (Op::Stack(_), Op::For(_)))
        && let Some(shape) = small_shape(to, args[1])
        && shape.iter().zip(&args[2..]).all(|(&extent, &empty)| to.small(empty) == Some(extent as i64))
        && let Some(items) = elements(to, args[1])
    {
        return (Op::Array(shape), [&args[..1], &items].concat());
    }
    (op, args)
}
