//! Reductions, built from the graph's totals, lists and carried values.

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive};

use super::Lowering;
use super::array::Scan;
use super::value::{Pending, Value};
use crate::diagnostic::Checked;
use crate::graph::Operator::{self, *};
use crate::graph::{Element, Id, Op, Range, Width};
use crate::{Kind, Scalar, limits};

/// Gives a collector's result once its loop is closed.
pub(super) type Finish<'a> = Box<dyn FnOnce(&mut Lowering<'a>) -> Checked<Value> + 'a>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reduction {
    /// `sum`, `min`, `max`, `and` or `or`.
    Total(Operator),
    Product,
    Mean,
    Deviation,
    Median,
    Mode,
    Histogram(Id),
    /// At the first or, if true, last iteration whose key is the `Min` or `Max`.
    Best(Operator, bool),
    Ties(Operator),
}

pub(super) const REDUCTIONS: [(&str, Reduction); 17] = [
    ("sum", Reduction::Total(Add)),
    ("min", Reduction::Total(Min)),
    ("max", Reduction::Total(Max)),
    ("and", Reduction::Total(And)),
    ("or", Reduction::Total(Or)),
    ("product", Reduction::Product),
    ("mean", Reduction::Mean),
    ("st_dev", Reduction::Deviation),
    ("median", Reduction::Median),
    ("mode", Reduction::Mode),
    ("histogram", Reduction::Histogram(Id(0))),
    ("vals_at_first_max", Reduction::Best(Max, false)),
    ("vals_at_first_min", Reduction::Best(Min, false)),
    ("vals_at_last_max", Reduction::Best(Max, true)),
    ("vals_at_last_min", Reduction::Best(Min, true)),
    ("vals_at_maxs", Reduction::Ties(Max)),
    ("vals_at_mins", Reduction::Ties(Min)),
];

impl Reduction {
    /// The arguments before the mask.
    pub fn arguments(self) -> usize {
        1 + usize::from(matches!(self, Self::Histogram(_)))
    }
}

/// `accum`'s number of results, and the one that this iteration goes to.
#[derive(Clone, Copy)]
pub(super) struct Bins {
    pub count: Id,
    pub label: Id,
}

/// The iterations that a reduction takes.
#[derive(Clone, Copy)]
struct Over<'s> {
    scan: &'s Scan,
    mask: Option<Id>,
    bins: Option<Bins>,
}

fn widthless(scalar: Scalar) -> Scalar {
    if let Kind::Exact { fraction, .. } = scalar.kind {
        Scalar { kind: Kind::exact(fraction), ..scalar }
    } else {
        scalar
    }
}

impl<'a> Lowering<'a> {
    pub fn reduce(
        &mut self,
        scan: &Scan,
        reduction: Reduction,
        value: Value,
        listed: Vec<Value>,
        mask: Option<Id>,
        bins: Option<Bins>,
    ) -> Checked<Finish<'a>> {
        let value = match reduction {
            Reduction::Total(And | Or) if !matches!(value.scalar.kind, Kind::Bool | Kind::Bits(_)) => {
                return self.fail(
                    format!("expected `bool` or `bits`, but found `{}`", value.spec()),
                    "cast it, as in `(bits8) x`",
                );
            }
            Reduction::Total(And | Or) => self.need_scalar(&value).and(Ok(value))?,
            Reduction::Total(Add) | Reduction::Product | Reduction::Mean => self.any_number(value)?,
            Reduction::Histogram(_) => self.whole_number(value)?,
            _ => self.real_number(value)?,
        };
        let mask = if let Some(bins) = bins { Some(self.within(mask, bins)) } else { mask };
        let (over, scalar, id) = (Over { scan, mask, bins }, value.scalar, value.id());
        let floats = matches!(scalar.kind, Kind::Float(_));
        Ok(match (reduction, bins) {
            (Reduction::Mode | Reduction::Best(..) | Reduction::Ties(_), Some(_)) => {
                return self
                    .fail("`accum` cannot take `mode` or `vals_at`", "loop over the labels, and mask the reduction");
            }
            (Reduction::Product | Reduction::Median, Some(bins)) => self.label_by_label(over, reduction, value, bins),
            (Reduction::Deviation, Some(bins)) if floats => self.label_by_label(over, reduction, value, bins),
            (Reduction::Total(operator @ (Min | Max)), _) => {
                let totals = vec![self.total(over, operator, scalar.kind, id), self.tally(over)];
                // An unsigned maximum over nothing is 0 already.
                let safe = operator == Max && self[id].ty.element.range().is_some_and(|range| !range.low.is_negative());
                per_bin(bins, totals, move |this, totals| {
                    let (any, zero) = (this.with(NotEqual, totals[1], 0), this.number(scalar.kind, 0.0));
                    Value::of(scalar, vec![this.select((!safe).then_some(any), totals[0], zero)])
                })
            }
            (Reduction::Total(operator), _) => {
                let totals = value.parts.iter().map(|&part| self.total(over, operator, scalar.kind, part)).collect();
                per_bin(bins, totals, move |_, totals| Value::of(widthless(scalar), totals.into()))
            }
            (Reduction::Mean, _) => {
                let mut totals = vec![self.tally(over)];
                totals.extend(value.parts.iter().map(|&part| self.total(over, Add, scalar.kind, part)));
                per_bin(bins, totals, move |this, totals| {
                    Value::of(
                        widthless(scalar),
                        totals[1..].iter().map(|&sum| this.share(scalar.kind, sum, totals[0])).collect(),
                    )
                })
            }
            (Reduction::Deviation, _) if floats => self.two_pass_deviation(over, value),
            (Reduction::Deviation, _) => {
                let square = self.op(Mul, [id, id]);
                let totals = vec![
                    self.tally(over),
                    self.total(over, Add, scalar.kind, id),
                    self.total(over, Add, scalar.kind, square),
                ];
                per_bin(bins, totals, move |this, totals| {
                    // σ = √(n Σx² − (Σx)²) / n
                    let terms = [this.op(Mul, [totals[0], totals[2]]), this.op(Mul, [totals[1], totals[1]])];
                    let spread = this.op(Sub, terms);
                    let spread = this.with(Max, spread, 0);
                    let root = this.op(Root, [spread]);
                    Value::of(widthless(scalar), vec![this.op(Div, [root, totals[0]])])
                })
            }
            (Reduction::Product, _) => self.running_product(over, value)?,
            (Reduction::Median, _) => self.median(over, value),
            (Reduction::Mode, _) => self.mode(over, value),
            (Reduction::Histogram(count), _) => self.histogram(over, Bins { count, label: id }),
            (Reduction::Best(..) | Reduction::Ties(_), _) => {
                listed.iter().try_for_each(|item| self.need_scalar(item))?;
                let common = self.common(&listed)?;
                let listed = Vec::from_iter(listed.into_iter().map(|item| self.widen(item, common)));
                match reduction {
                    Reduction::Best(operator, last) => self.best(over, operator, last, &value, &listed),
                    Reduction::Ties(operator) => self.ties(over, operator, &value, &listed),
                    _ => unreachable!("matched above"),
                }
            }
        })
    }

    /// `mask`, and whether the label has a bin.
    fn within(&mut self, mask: Option<Id>, bins: Bins) -> Id {
        let zero = self.int(0);
        let ends = [self.op(LessEqual, [zero, bins.label]), self.op(Less, [bins.label, bins.count])];
        ends.into_iter().chain(mask).reduce(|all, test| self.op(And, [all, test])).expect("there are two tests")
    }

    fn total(&mut self, over: Over, operator: Operator, kind: Kind, value: Id) -> Id {
        let identity = match (operator, self[value].ty.element.range().cloned()) {
            (Min | Max, None) => self.number(kind, f64::NAN),
            (Min, Some(range)) => self.int(range.high),
            (Max, Some(range)) => self.int(range.low.min(BigInt::ZERO)),
            (And, _) if let Some(width) = kind.width() => self.int(width.range().high),
            _ => self.number(kind, 0.0),
        };
        if let (Some(bins), Some(mask)) = (over.bins, over.mask) {
            return self.output(
                Op::Scatter(operator),
                &[over.scan.id, identity, value, bins.count, mask, bins.label],
                None,
            );
        }
        let masked = self.select(over.mask, value, identity);
        self.output(Op::Reduce(operator), &[over.scan.id, identity, masked], None)
    }

    fn tally(&mut self, over: Over) -> Id {
        let one = self.int(1);
        self.total(over, Add, Kind::INTEGER, one)
    }

    /// `sum / count`, or 0 over nothing.
    fn share(&mut self, kind: Kind, sum: Id, count: Id) -> Id {
        let count = self.with(Max, count, 1);
        let count = if let Kind::Float(precision) = kind { self.op(ToFloat(precision, 0), [count]) } else { count };
        self.op(Div, [sum, count])
    }

    fn list(&mut self, scan: &Scan, mask: Option<Id>, value: Id) -> Id {
        let mask = mask.unwrap_or_else(|| self.int(1));
        self.output(Op::Append, &[scan.id, mask, value], None)
    }

    fn load(&mut self, vector: Id, index: Id) -> Id {
        self.push(Op::load(1), &[vector, index])
    }

    /// Starts a loop over a vector, and gives its element.
    fn scan_list(&mut self, vector: Id) -> (Scan, Id) {
        let length = self.push(Op::Extent(0), &[vector]);
        let scan = self.scan(&[length]);
        let element = self.load(vector, scan.indices[0]);
        (scan, element)
    }

    /// `accum` of a reduction that has no running total: one masked pass for each label.
    fn label_by_label(&mut self, over: Over, reduction: Reduction, value: Value, bins: Bins) -> Finish<'a> {
        let none = self.int(-1);
        let label = self.select(over.mask, bins.label, none);
        let labels = self.list(over.scan, None, label);
        let lists = Vec::from_iter(value.parts.iter().map(|&part| self.list(over.scan, None, part)));
        Box::new(move |this| {
            let outer = this.scan(&[bins.count]);
            let (inner, label) = this.scan_list(labels);
            let element =
                Value::of(value.scalar, lists.iter().map(|&list| this.load(list, inner.indices[0])).collect());
            let mask = this.op(Equal, [label, outer.indices[0]]);
            let finish = this.reduce(&inner, reduction, element, Vec::new(), Some(mask), None)?;
            this.close(&inner);
            let result = finish(this)?;
            Ok(this.close_with(&outer, &result))
        })
    }

    fn two_pass_deviation(&mut self, over: Over, value: Value) -> Finish<'a> {
        let kind = value.scalar.kind;
        let (values, sum) = (self.list(over.scan, over.mask, value.id()), self.total(over, Add, kind, value.id()));
        Box::new(move |this| {
            let count = this.push(Op::Extent(0), &[values]);
            let mean = this.share(kind, sum, count);
            let (scan, element) = this.scan_list(values);
            let gap = this.op(Sub, [element, mean]);
            let square = this.op(Mul, [gap, gap]);
            let squares = this.total(Over { scan: &scan, mask: None, bins: None }, Add, kind, square);
            this.close(&scan);
            let variance = Value::real(kind, this.share(kind, squares, count));
            let variance = this.convert(variance, Kind::DOUBLE.into()).id();
            let root = Value::real(Kind::DOUBLE, this.op(Math("sqrt"), [variance]));
            Ok(this.convert(root, value.scalar))
        })
    }

    fn running_product(&mut self, over: Over, value: Value) -> Checked<Finish<'a>> {
        const WRAPPED: Width = Width { bits: limits::TYPE_BITS, signed: true };
        let (fraction, mut pending) = (value.scalar.kind.fraction(), Pending::Nothing);
        let (mut result, mut raw) = (value.scalar, value.scalar);
        let mut element = self[value.id()].ty.element.clone();
        if let Kind::Exact { .. } = raw.kind {
            let largest = value
                .parts
                .iter()
                .map(|&part| self.range(part).magnitude())
                .sum::<BigInt>()
                .max(BigInt::ONE << fraction);
            let trips = self.trips(over.scan.id).constant().and_then(ToPrimitive::to_u32);
            let fits = |trips: &u32| (&largest - 1_u8).bits() * u64::from(*trips) <= limits::EXPRESSION_BITS.into();
            raw.kind = Kind::INTEGER;
            result.kind = Kind::exact(trips.unwrap_or(0).saturating_mul(fraction));
            element = Element::Int(match trips.filter(fits).map(|trips| largest.pow(trips)) {
                Some(top) if raw.complex || self.range(value.id()).low.is_negative() => Range::new(-&top, top),
                Some(top) => Range::new(0, top),
                None if fraction == 0 => {
                    pending = Pending::Product;
                    WRAPPED.range()
                }
                None => {
                    return self.fail(
                        "a fixed-point product needs a short loop of constant shape",
                        "carry it with `next`, or use `double`",
                    );
                }
            });
        }
        let start = |(first, _)| {
            let first = self.number(raw.kind, first);
            self.carried(first, element.clone().into())
        };
        let (running, factor) = (
            Value::of(raw, [1.0, 0.0].into_iter().zip(&value.parts).map(start).collect()),
            Value::of(raw, value.parts),
        );
        let next =
            if raw.complex { self.complex(Mul, &running, &factor) } else { self.arithmetic(Mul, &running, &factor) };
        let carry = |(&carried, next)| {
            let next = if pending == Pending::Product { self.op(Wrap(WRAPPED), [next]) } else { next };
            let skipped = self.shifted(carried, fraction.into());
            let next = self.select(over.mask, next, skipped);
            self.keep(over.scan, carried, next)
        };
        let parts = running.parts.iter().zip(next.parts).map(carry).collect();
        Ok(Box::new(move |_| Ok(Value { pending, ..Value::of(result, parts) })))
    }

    /// Sets a carried value's next, and gives its last.
    fn keep(&mut self, scan: &Scan, carried: Id, next: Id) -> Id {
        self[carried].args[1] = next;
        self.output(Op::Final, &[scan.id, carried], None)
    }

    /// `value` with −0 made +0, so that every way of sorting agrees.
    fn sortable(&mut self, value: &Value) -> Id {
        let zero = self.number(value.scalar.kind, 0.0);
        self.op(Add, [value.id(), zero])
    }

    /// Masked values sort last rather than drop out, so that a constant loop sorts a constant number.
    fn median(&mut self, over: Over, value: Value) -> Finish<'a> {
        let last = match self[value.id()].ty.element.range().cloned() {
            Some(range) => self.int(range.high),
            None => self.number(value.scalar.kind, f64::NAN),
        };
        let sortable = self.sortable(&value);
        let masked = self.select(over.mask, sortable, last);
        let (values, count) = (self.list(over.scan, None, masked), self.tally(over));
        Box::new(move |this| {
            let args = [this.push(Op::Sort, &[values]), this.int(1), this.number(value.scalar.kind, 0.0)];
            let padded = this.push(Op::Pad, &args);
            let (half, any) = (this.with(Div, count, 2), this.with(Min, count, 1));
            let index = this.op(Add, [half, any]);
            Ok(Value::of(value.scalar, vec![this.load(padded, index)]))
        })
    }

    fn mode(&mut self, over: Over, value: Value) -> Finish<'a> {
        let sortable = self.sortable(&value);
        let values = self.list(over.scan, over.mask, sortable);
        Box::new(move |this| {
            let (sorted, zero) = (this.push(Op::Sort, &[values]), this.int(0));
            let (scan, element) = this.scan_list(sorted);
            let run = this.carried(zero, Range::new(0, limits::ELEMENTS).into());
            let before = this.with(Max, scan.indices[0], 1);
            let before = this.with(Sub, before, 1);
            let previous = this.load(sorted, before);
            let same = this.op(Equal, [element, previous]);
            let so_far = this.select(Some(same), run, zero);
            let length = this.with(Add, so_far, 1);
            this[run].args[1] = length;
            let over = Over { scan: &scan, mask: None, bins: None };
            let finish =
                this.ties(over, Max, &Value::real(Kind::INTEGER, length), &[Value::of(value.scalar, vec![element])]);
            this.close(&scan);
            let rows = finish(this)?;
            Ok(this.tabulate(&rows.extents()[..1], |this, at| this.element(&rows, &[at[0], zero])))
        })
    }

    fn histogram(&mut self, over: Over, mut own: Bins) -> Finish<'a> {
        let (mask, width, scalar) = (self.within(over.mask, own), own.count, Kind::unsigned(32).into());
        if let Some(rows) = over.bins {
            let body = self.leave();
            let shape = self.bounded(&[rows.count, width]);
            let count = self.product(&shape);
            self.open.push(body);
            own = Bins { count, label: self.affine(own.label, rows.label, width) };
        }
        let (counts, rows) = (self.tally(Over { mask: Some(mask), bins: Some(own), ..over }), over.bins);
        Box::new(move |this| {
            Ok(match rows {
                None => this.shaped(scalar, vec![counts], &[width]),
                Some(rows) => this.tabulate(&[rows.count, width], |this, at| {
                    let index = this.affine(at[1], at[0], width);
                    Value::of(scalar, vec![this.load(counts, index)])
                }),
            })
        })
    }

    fn best(&mut self, over: Over, operator: Operator, last: bool, key: &Value, listed: &[Value]) -> Finish<'a> {
        let hold = |this: &mut Self, kind, like: Id| {
            let zero = this.number(kind, 0.0);
            let element = this[like].ty.element.union(&this[zero].ty.element);
            this.carried(zero, element.into())
        };
        let (always, scalar) = (self.int(1), listed[0].scalar);
        let (seen, best) = (hold(self, Kind::Bool, always), hold(self, key.scalar.kind, key.id()));
        let better = self
            .op(if last { LessEqual } else { Less }, if operator == Max { [best, key.id()] } else { [key.id(), best] });
        let reasons = [self.with(Xor, seen, 1), self.op(NotEqual, [best, best])];
        let take = reasons.into_iter().fold(better, |any, reason| self.op(Or, [any, reason]));
        let take = over.mask.map_or(take, |mask| self.op(And, [take, mask]));
        self[seen].args[1] = over.mask.map_or(always, |mask| self.op(Or, [seen, mask]));
        self[best].args[1] = self.select(Some(take), key.id(), best);
        let mut kept = |value: Id| {
            let held = hold(self, scalar.kind, value);
            let next = self.select(Some(take), value, held);
            self.keep(over.scan, held, next)
        };
        let planes = Vec::from_iter(
            (0..scalar.parts()).map(|part| Vec::from_iter(listed.iter().map(|item| kept(item.parts[part])))),
        );
        Box::new(move |this| {
            let parts = planes.iter().map(|items| this.push(Op::Pack(vec![items.len()]), items)).collect();
            Ok(this.whole(scalar, parts))
        })
    }

    fn ties(&mut self, over: Over, operator: Operator, key: &Value, listed: &[Value]) -> Finish<'a> {
        let (keys, best) =
            (self.list(over.scan, over.mask, key.id()), self.total(over, operator, key.scalar.kind, key.id()));
        let (scalar, width) = (listed[0].scalar, listed.len());
        let plane = |part| Vec::from_iter(listed.iter().map(|item| self.list(over.scan, over.mask, item.parts[part])));
        let planes = Vec::from_iter((0..scalar.parts()).map(plane));
        Box::new(move |this| {
            let (scan, key) = this.scan_list(keys);
            let tied = this.op(Equal, [key, best]);
            let places = this.list(&scan, Some(tied), scan.indices[0]);
            this.close(&scan);
            let (scan, place) = this.scan_list(places);
            let rows = |lists: &Vec<Id>| {
                let args =
                    Vec::from_iter([scan.id].into_iter().chain(lists.iter().map(|&list| this.load(list, place))));
                this.output(Op::Array(vec![width]), &args, None)
            };
            let parts = planes.iter().map(rows).collect();
            this.close(&scan);
            Ok(this.whole(scalar, parts))
        })
    }
}

/// Makes the result from `totals`: once, or for each of `accum`'s bins.
fn per_bin<'a>(
    bins: Option<Bins>,
    totals: Vec<Id>,
    result: impl FnOnce(&mut Lowering<'a>, &[Id]) -> Value + 'a,
) -> Finish<'a> {
    Box::new(move |this| {
        let Some(bins) = bins else { return Ok(result(this, &totals)) };
        Ok(this.tabulate(&[bins.count], |this, at| {
            let own = Vec::from_iter(totals.iter().map(|&total| this.load(total, at[0])));
            result(this, &own)
        }))
    })
}
