//! Intrinsics and array functions.

use super::Lowering;
use super::reduction::{Bins, REDUCTIONS, Reduction};
use super::value::{Pending, Value};
use crate::diagnostic::{Checked, refuse, suggestion};
use crate::graph::Operator::*;
use crate::graph::{INTRINSICS, Op};
use crate::syntax::ast::{Call, Expr, Form};
use crate::{Kind, Spec};

/// The other functions, and how many arguments each takes.
const FUNCTIONS: [(&str, usize); 9] = [
    ("abs", 1),
    ("min", 2),
    ("max", 2),
    ("real", 1),
    ("imag", 1),
    ("extents", 1),
    ("array_concat", 2),
    ("array_conperim", 3),
    ("array_accum", 3),
];

fn array_reduction(name: &str) -> Option<Reduction> {
    match name.strip_prefix("array_")? {
        "min_indices" => Some(Reduction::Ties(Min)),
        "max_indices" => Some(Reduction::Ties(Max)),
        name => REDUCTIONS.iter().find(|(known, _)| *known == name && !name.starts_with("vals")).map(|entry| entry.1),
    }
}

impl Lowering<'_> {
    pub fn builtin(&mut self, call: &Call) -> Checked<Vec<Value>> {
        let (name, arguments) = (call.name.text.as_str(), &call.arguments);
        if array_reduction(name).is_some() {
            return Ok(vec![self.reduce_array(call, call, None)?]);
        }
        let Some(&(name, count)) = INTRINSICS.iter().chain(&FUNCTIONS).find(|(known, _)| *known == name) else {
            return self.unknown_function(call);
        };
        self.arity(call, count, count)?;
        if name != "array_accum" {
            self.ignore_hints(&call.hints)?;
        }
        Ok(vec![match name {
            "extents" => {
                return Ok(self
                    .array(&arguments[0])?
                    .extents()
                    .into_iter()
                    .map(|id| Value::real(Kind::INTEGER, id))
                    .collect());
            }
            "real" | "imag" => match self.checked(&arguments[0], Self::any_number)? {
                value if value.scalar.complex => {
                    Value::real(value.scalar.kind, value.parts[usize::from(name == "imag")])
                }
                value => {
                    return self.fail(
                        format!("expected a complex value, but found `{}`", value.spec()),
                        "make one with `(re, im)`",
                    );
                }
            },
            "array_concat" => self.array_concat(&arguments[0], &arguments[1])?,
            "array_conperim" => self.array_conperim(arguments)?,
            "array_accum" => match &arguments[0].form {
                Form::Call(inner) if array_reduction(&inner.name.text).is_some() => {
                    self.reduce_array(call, inner, Some(&arguments[1..]))?
                }
                _ => {
                    return self.fail(
                        "`array_accum` takes a reduction first",
                        "write `array_accum (array_sum (A), n, Labels)`",
                    );
                }
            },
            _ => return self.intrinsic(name, arguments),
        }])
    }

    fn unknown_function<T>(&self, call: &Call) -> Checked<T> {
        let name = call.name.text.as_str();
        let reductions = Vec::from_iter(
            REDUCTIONS.iter().map(|(name, _)| format!("array_{name}")).filter(|name| array_reduction(name).is_some()),
        );
        let known =
            INTRINSICS.iter().chain(&FUNCTIONS).map(|entry| entry.0).chain(reductions.iter().map(String::as_str));
        let help = match name {
            "loop_indices" => "it stands only as the whole right side of a statement".into(),
            _ if array_reduction(&format!("array_{name}")).is_some() => {
                format!("outside a loop's `return`, write `array_{name}`")
            }
            _ => suggestion(name, known.chain(self.by_name.keys().copied()))
                .unwrap_or("define it, or include its file".into()),
        };
        refuse(call.name.span, format!("unknown function `{name}`"), help)
    }

    fn intrinsic(&mut self, name: &'static str, arguments: &[Expr]) -> Checked<Vec<Value>> {
        let values =
            arguments.iter().map(|argument| self.checked(argument, Self::real_number)).collect::<Checked<Vec<_>>>()?;
        let exact = values.iter().all(|value| matches!(value.scalar.kind, Kind::Exact { .. }));
        let (first, fraction) = (values[0].id(), values[0].scalar.kind.fraction());
        let extreme = if name == "min" { Min } else { Max };
        match name {
            "abs" if exact => return Ok(vec![Value::real(Kind::exact(fraction), self.op(Abs, [first]))]),
            "min" | "max" if exact => return Ok(vec![self.arithmetic(extreme, &values[0], &values[1])]),
            _ => {}
        }
        let doubles = Vec::from_iter(values.into_iter().map(|value| self.convert(value, Kind::DOUBLE.into()).id()));
        let operators = match name {
            "abs" => vec![Math("fabs")],
            "min" | "max" => vec![extreme],
            "modf" => vec![Math(name), Math("trunc")],
            "frexp" => vec![Math(name), Math("exponent")],
            _ => vec![Math(name)],
        };
        let pending = if name == "sqrt" && exact { Pending::Root(first, fraction) } else { Pending::Nothing };
        Ok(operators
            .into_iter()
            .map(|operator| Value { pending, ..Value::real(Kind::DOUBLE, self.push(Op::Pure(operator), &doubles)) })
            .collect())
    }

    /// `call` is `array_R (...)`, and `labelled` is the rest of an `array_accum` around it.
    fn reduce_array(&mut self, outer: &Call, call: &Call, labelled: Option<&[Expr]>) -> Checked<Value> {
        let mut reduction = array_reduction(&call.name.text).expect("the caller looked");
        let (schedule, needed) = (self.take_schedule(&outer.hints)?, reduction.arguments());
        self.arity(call, needed, needed + 1)?;
        let array = self.array(&call.arguments[0])?;
        if let Reduction::Histogram(count) = &mut reduction {
            *count = self.bins(&call.arguments[1])?;
        }
        let mask = call.arguments.get(needed).map(|mask| self.array(mask)).transpose()?;
        let labels = labelled.map(|rest| Checked::Ok((self.bins(&rest[0])?, self.array(&rest[1])?))).transpose()?;
        let mut partners = mask.iter().chain(labels.iter().map(|(_, labels)| labels));
        let extents =
            partners.try_fold(array.extents(), |extents, partner| self.same_shape(&extents, &partner.extents()))?;
        let scan = self.begin(Op::For(Box::new(schedule)), &extents);
        let element = self.element(&array, &scan.indices);
        let mask = mask.map(|mask| self.element(&mask, &scan.indices));
        let mask = mask.map(|mask| self.truth(mask)).transpose()?.map(|mask| mask.id());
        let labels = labels.map(|(count, labels)| (count, self.element(&labels, &scan.indices)));
        let bins = labels
            .map(|(count, label)| self.whole_number(label).map(|label| Bins { count, label: label.id() }))
            .transpose()?;
        let coordinates = scan.indices.iter().map(|&index| Value::real(Kind::unsigned(32), index)).collect();
        let finish = self.reduce(&scan, reduction, element, coordinates, mask, bins)?;
        self.close(&scan);
        finish(self)
    }

    fn array_concat(&mut self, left: &Expr, right: &Expr) -> Checked<Value> {
        let arrays = [self.array(left)?, self.array(right)?];
        let (common, [a, b], last) =
            (self.common(&arrays)?, arrays.each_ref().map(Value::extents), arrays[0].rank() - 1);
        let mut extents = self.same_shape(&a[..last], &b[..last])?;
        extents.push(self.op(Add, [a[last], b[last]]));
        let extents = self.bounded(&extents);
        let [a, b] = arrays.map(|array| {
            let array = self.widen(array, common);
            self.stored(&array)
        });
        let parts = a.into_iter().zip(b).map(|(a, b)| self.push(Op::Concat, &[a, b])).collect();
        Ok(self.shaped(common, parts, &extents))
    }

    fn array_conperim(&mut self, arguments: &[Expr]) -> Checked<Value> {
        let (array, layers) = (self.array(&arguments[0])?, self.at_least(&arguments[1], 0, "a border's width")?);
        let fill = self.unsettled(&arguments[2])?;
        let fill =
            self.at(arguments[2].span, |this| this.narrow(fill, &Spec { scalar: array.scalar, shape: Vec::new() }))?;
        let both = self.with(Mul, layers, 2);
        let extents = Vec::from_iter(array.extents().into_iter().map(|extent| self.op(Add, [extent, both])));
        let extents = self.bounded(&extents);
        let parts = self
            .stored(&array)
            .into_iter()
            .zip(fill.parts)
            .map(|(part, fill)| self.push(Op::Pad, &[part, layers, fill]))
            .collect();
        Ok(self.shaped(array.scalar, parts, &extents))
    }
}
