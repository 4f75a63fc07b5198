//! Loops, their carried variables, and the collectors that build arrays.

use super::Lowering;
use super::array::Scan;
use super::reduction::{Bins, Finish, REDUCTIONS, Reduction};
use super::statement::{Scope, Variable};
use super::value::Value;
use crate::diagnostic::{Checked, counted, problem, refuse, suggestion};
use crate::graph::Operator::{Div, Less, Mul, Rem};
use crate::graph::{Id, Op, Schedule};
use crate::syntax::ast::{Call, Expr, Form, Generator, Header, Loop, Source, Target};
use crate::{Kind, limits};

const BUILDERS: [&str; 8] = ["array", "vector", "matrix", "cube", "tile", "concat", "final", "accum"];

impl<'a> Lowering<'a> {
    pub fn repetition(&mut self, repetition: &Loop) -> Checked<Vec<Value>> {
        self.span = repetition.span;
        let schedule = self.take_schedule(&repetition.hints)?;
        let carried = self.first_values(repetition)?;
        let scan = match &repetition.header {
            Header::While(condition) => {
                let scan = self.begin(Op::While, &[]);
                self.open_scope(&scan, carried);
                let condition = self.condition(condition)?;
                self.push(Op::Continue, &[condition]);
                let within = self.with(Less, scan.indices[0], limits::ELEMENTS - 1);
                self.require(within, "this loop reached 2^32 iterations", &[], "check its condition");
                scan
            }
            Header::Dot(generators) => self.for_header(generators, false, schedule, carried)?,
            Header::Cross(generators) => self.for_header(generators, true, schedule, carried)?,
        };
        self.statements(&repetition.statements);
        let collect = |call: &Call| Ok((call.span, self.at(call.span, |this| this.collector(&scan, call))?));
        let finishes = repetition.collectors.iter().map(collect).collect::<Checked<Vec<_>>>()?;
        self.scopes.pop();
        self.close(&scan);
        finishes.into_iter().map(|(span, finish)| self.at(span, finish)).collect()
    }

    /// The variables that the loop's `next`s carry, stored whole.
    fn first_values(&mut self, repetition: &Loop) -> Checked<Vec<(String, Variable)>> {
        let mut carried = Vec::<(String, Variable)>::new();
        for target in repetition.statements.iter().flat_map(|statement| &statement.targets) {
            let Target::Next(name) = target else { continue };
            let Ok(mut variable) = self.lookup(name).map(|(_, variable)| variable.clone()) else { continue };
            if carried.iter().any(|(earlier, _)| *earlier == name.text) {
                return refuse(
                    name.span,
                    format!("`{}` has two `next`s", name.text),
                    "keep one, and choose its value with `?:`",
                );
            }
            if matches!(variable.spec.scalar.kind, Kind::Exact { width: None, .. }) {
                return refuse(
                    name.span,
                    format!("`{}` has no written type", name.text),
                    "declare it again, with a type",
                );
            }
            let value = self.variable(name)?;
            variable.carried = Some(self.stored(&value));
            carried.push((name.text.clone(), variable));
        }
        Ok(carried)
    }

    fn open_scope(&mut self, scan: &Scan, carried: Vec<(String, Variable)>) {
        self.scopes.push(Scope { indices: scan.indices.clone(), ..Scope::default() });
        for (name, Variable { spec, carried: first, .. }) in carried {
            let first = first.unwrap_or_default();
            let value = self.typed(&spec, |this, ty, part| this.carried(first[part], ty));
            value.parts.iter().for_each(|&part| self[part].name = Some(name.as_str().into()));
            self.scope().variables.insert(name, Variable { carried: Some(value.parts.clone()), value, spec });
        }
    }

    fn for_header(
        &mut self,
        generators: &[Generator],
        cross: bool,
        schedule: Schedule,
        carried: Vec<(String, Variable)>,
    ) -> Checked<Scan> {
        let (mut extents, mut all) = (Vec::new(), Vec::new());
        for generator in generators {
            let prepared = self.at(generator.span, |this| this.prepare(generator))?;
            let first = if cross { extents.len() } else { 0 };
            if first == extents.len() {
                extents.extend(prepared.extents());
            } else {
                extents = self.at(generator.span, |this| this.same_shape(&extents, &prepared.extents()))?;
            }
            all.push((prepared, first));
        }
        self.need_rank(extents.len())?;
        if cross || generators.iter().any(|generator| matches!(generator.source, Source::Ranges(_))) {
            extents = self.bounded(&extents);
        }
        let scan = self.begin(Op::For(Box::new(schedule)), &extents);
        self.open_scope(&scan, carried);
        all.iter().try_for_each(|(prepared, first)| self.bind_generator(prepared, &scan.indices[*first..]))?;
        Ok(scan)
    }

    fn need_rank(&self, rank: usize) -> Checked<()> {
        if rank > limits::RANK {
            return self
                .fail(format!("this has {rank} dimensions, and the limit is {}", limits::RANK), "merge some of them");
        }
        Ok(())
    }

    /// Runs `work` before the loop whose body is open.
    fn before<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (body, scopes, level) = (self.leave(), self.scopes.len(), self.level());
        self.scope().deferred = true;
        let result = work(self);
        self.scopes.truncate(scopes);
        self.scope().deferred = false;
        self.open.truncate(level + 1);
        self.open.push(body);
        result
    }

    pub fn bins(&mut self, count: &Expr) -> Checked<Id> {
        let count = self.at_least(count, 0, "a number of bins")?;
        Ok(self.bounded(&[count])[0])
    }

    fn collector(&mut self, scan: &Scan, call: &Call) -> Checked<Finish<'a>> {
        let name = call.name.text.as_str();
        if call.listed.is_empty() == name.starts_with("vals_at") && REDUCTIONS.iter().any(|(known, _)| *known == name)
            || !call.listed.is_empty() && BUILDERS.contains(&name)
        {
            return self.fail(
                "the `vals_at` collectors, and no others, take a list in braces",
                "write `vals_at_first_max (key, {a, b})`",
            );
        }
        match name {
            "array" | "vector" | "matrix" | "cube" | "tile" => self.pieces(scan, call),
            "concat" => self.concat(scan, call),
            "final" => {
                self.arity(call, 1, 1)?;
                let variable = if let Form::Variable(name) = &call.arguments[0].form {
                    self.scope().variables.get(&name.text).cloned()
                } else {
                    None
                };
                let Some(Variable { spec, carried: Some(carried), .. }) = variable else {
                    return self.fail(
                        "`final` takes a variable that this loop carries",
                        "give the variable a `next` in the body",
                    );
                };
                let parts = carried.iter().map(|&part| self.output(Op::Final, &[scan.id, part], None)).collect();
                Ok(Box::new(move |this| Ok(this.whole(spec.scalar, parts))))
            }
            "accum" => {
                self.arity(call, 3, 3)?;
                let Form::Call(inner) = &call.arguments[0].form else {
                    return self.fail("`accum` takes a reduction first", "write `accum (sum (x), n, label)`");
                };
                let bins = Bins {
                    count: self.before(|this| this.bins(&call.arguments[1]))?,
                    label: self.integer(&call.arguments[2])?,
                };
                self.reduction(scan, inner, Some(bins))
            }
            _ => self.reduction(scan, call, None),
        }
    }

    fn reduction(&mut self, scan: &Scan, call: &Call, bins: Option<Bins>) -> Checked<Finish<'a>> {
        let Some(&(_, mut reduction)) = REDUCTIONS.iter().find(|(name, _)| *name == call.name.text) else {
            let known = REDUCTIONS.iter().map(|(name, _)| *name).chain(BUILDERS.into_iter().filter(|_| bins.is_none()));
            let help = suggestion(&call.name.text, known)
                .unwrap_or("write `array (x)`, or a reduction such as `sum (x)`".into());
            return Err(problem(call.name.span, format!("`{}` is no collector here", call.name.text)).help(help));
        };
        let needed = reduction.arguments();
        self.arity(call, needed, needed + 1)?;
        let value = self.single(&call.arguments[0])?;
        if let Reduction::Histogram(count) = &mut reduction {
            *count = self.before(|this| this.bins(&call.arguments[1]))?;
        }
        let listed = call.listed.iter().map(|expr| self.single(expr)).collect::<Checked<_>>()?;
        let mask = call.arguments.get(needed).map(|mask| self.condition(mask)).transpose()?;
        self.reduce(scan, reduction, value, listed, mask, bins)
    }

    /// `Stack` or `Chain` outputs of an array, and its extents outside the loop where they are the same.
    fn joined(&mut self, scan: &Scan, piece: &Value, op: fn(usize) -> Op) -> Vec<Id> {
        let empty = Vec::from_iter(
            piece
                .extents()
                .into_iter()
                .map(|extent| self.before(|this| this.lift(extent).unwrap_or_else(|| this.int(0)))),
        );
        let site = self.fault(
            "the pieces differ in shape, or have 2^32 elements or more",
            "give every iteration's piece one shape",
        );
        self.stored(piece)
            .into_iter()
            .map(|part| self.output(op(site), &[&[scan.id, part], &empty[..]].concat(), None))
            .collect()
    }

    fn pieces(&mut self, scan: &Scan, call: &Call) -> Checked<Finish<'a>> {
        self.arity(call, 1, 1)?;
        let (piece, outer) = (self.single(&call.arguments[0])?, scan.indices.len());
        let tiles = call.name.text == "tile" && piece.rank() > 0;
        let rank = if tiles { outer.max(piece.rank()) } else { outer + piece.rank() };
        self.need_rank(rank)?;
        if ["vector", "matrix", "cube"].iter().position(|name| *name == call.name.text).is_some_and(|at| at + 1 != rank)
        {
            return self.fail(
                format!("this has {}, so it is no {}", counted(rank, "dimension"), call.name.text),
                "use `array`",
            );
        }
        let (scalar, always) = (piece.scalar, self.int(1));
        if piece.rank() == 0 && !scan.extents.is_empty() {
            let parts =
                piece.parts.iter().map(|&part| self.output(Op::Array(Vec::new()), &[scan.id, part], None)).collect();
            let array = self.shaped(scalar, parts, &scan.extents);
            return Ok(Box::new(|_| Ok(array)));
        }
        let parts = match piece.rank() {
            0 => piece.parts.iter().map(|&part| self.output(Op::Append, &[scan.id, always, part], None)).collect(),
            _ => self.joined(scan, &piece, Op::Stack),
        };
        Ok(Box::new(move |this| {
            let stack = this.whole(scalar, parts);
            Ok(if tiles { this.tile(&stack, outer, rank) } else { stack })
        }))
    }

    /// Lays side by side the pieces of `stack`, whose first `outer` dimensions are the loop's.
    fn tile(&mut self, stack: &Value, outer: usize, rank: usize) -> Value {
        let (extents, one) = (stack.extents(), self.int(1));
        let [counts, sizes] =
            [&extents[..outer], &extents[outer..]].map(|shape| [&vec![one; rank - shape.len()], shape].concat());
        let shape = Vec::from_iter(counts.iter().zip(&sizes).map(|(&count, &size)| self.op(Mul, [count, size])));
        let shape = self.bounded(&shape);
        self.tabulate(&shape, |this, at| {
            let pieces = (rank - outer..rank).map(|dimension| (Div, dimension));
            let within = (rank + outer - extents.len()..rank).map(|dimension| (Rem, dimension));
            let indices = Vec::from_iter(
                pieces.chain(within).map(|(operator, dimension)| this.op(operator, [at[dimension], sizes[dimension]])),
            );
            this.element(stack, &indices)
        })
    }

    fn concat(&mut self, scan: &Scan, call: &Call) -> Checked<Finish<'a>> {
        self.arity(call, 1, 2)?;
        if scan.indices.len() != 1 {
            return self.fail("`concat` needs a loop of one dimension", "use `tile`, or nest two loops");
        }
        let mut piece = self.array(&call.arguments[0])?;
        if let Some(mask) = call.arguments.get(1) {
            let mask = self.array(mask)?;
            if piece.rank() != 1 || mask.scalar.kind != Kind::Bool {
                return self.fail(
                    "with a mask, `concat` takes a vector and a vector of `bool`",
                    "drop the mask, or change the types",
                );
            }
            let extents = self.same_shape(&piece.extents(), &mask.extents())?;
            let inner = self.scan(&extents);
            let (element, kept) = (self.element(&piece, &inner.indices), self.element(&mask, &inner.indices).id());
            let parts =
                element.parts.iter().map(|&part| self.output(Op::Append, &[inner.id, kept, part], None)).collect();
            self.close(&inner);
            piece = self.whole(piece.scalar, parts);
        }
        let parts = self.joined(scan, &piece, Op::Chain);
        Ok(Box::new(move |this| Ok(this.whole(piece.scalar, parts))))
    }
}
