//! Writes loops as C: their carried values, their collectors, and their split among threads.

use super::emit::{Emitter, put};
use super::scalar::{Term, cast, operate};
use crate::graph::{Id, Op, Operator};

impl Emitter<'_> {
    fn carried(&self, id: Id) -> Vec<Id> {
        self.function[id].blocks[0].iter().copied().filter(|&inner| self.function[inner].op == Op::Carried).collect()
    }

    fn extents(&self, id: Id) -> Vec<String> {
        self.function[id].args.iter().map(|&extent| self.index(extent)).collect()
    }

    pub fn repetition(&mut self, id: Id) {
        let (function, carried, extents) = (self.function, self.carried(id), self.extents(id));
        for &value in &carried {
            put!(self, "{} {};", self.c_type(value), self.var(value));
            self.give(function[value].args[0], &self.var(value), self.lane(value), false);
            self.own(value);
        }
        let splits = self.splits(id) && carried.is_empty();
        if splits {
            let cost = function
                .walk(&function[id].blocks[0])
                .iter()
                .map(|&inner| if function[inner].op.is_loop() { 100 } else { 1 })
                .sum::<usize>();
            let bins = function[id].outputs.iter().filter(|&&output| matches!(function[output].op, Op::Scatter(_)));
            let work = String::from_iter(extents.iter().map(|extent| format!(" * {extent}")));
            let share =
                String::from_iter(bins.map(|&output| format!(" + {} / 65536.0", self.index(function[output].args[3]))));
            put!(self, "const int tasks{} = sac_tasks(c, {}, {cost}.0{work} / (1{share}));", id.0, extents[0]);
        }
        function[id].outputs.iter().for_each(|&output| self.start(output, &extents, splits));
        if function[id].op == Op::While {
            put!(self, "for (i64 i{0}_0 = 0;; i{0}_0++)", id.0);
            self.scoped(|this| this.iteration(id, &function[id].blocks[0]));
        } else if splits {
            self.parallel(id, &extents);
        } else {
            self.sweep(id, "0", &extents);
        }
        function[id].outputs.iter().for_each(|&output| self.finish(output, &extents));
    }

    /// Whether a loop's rows can go to several threads, and may be enough to gain by it.
    fn splits(&self, id: Id) -> bool {
        let (function, node) = (self.function, &self.function[id]);
        let merges = |&output: &Id| match function[output].op {
            Op::Reduce(_) | Op::Scatter(_) => function[output].ty.element.range().is_some(),
            ref other => matches!(other, Op::Array(_)),
        };
        let quiet = !self.prints
            || !function
                .walk(&node.blocks[0])
                .iter()
                .any(|&inner| matches!(function[inner].op, Op::Print(_) | Op::Call(_)));
        let large = node.args.iter().any(|&extent| function.range(extent).high >= 64.into());
        !self.serial && large && quiet && node.outputs.iter().all(merges)
    }

    fn start(&mut self, output: Id, extents: &[String], splits: bool) {
        let (node, var, lane) = (&self.function[output], self.var(output), self.lane(output));
        match &node.op {
            Op::Array(piece) => self
                .allocate(output, &Vec::from_iter(extents.iter().cloned().chain(piece.iter().map(usize::to_string)))),
            Op::Reduce(_) => put!(self, "{lane} {var} = {};", self.term(node.args[1]).to(lane)),
            Op::Scatter(_) => {
                // Each task has bins of its own.
                let bins = self.index(node.args[3]);
                self.allocate(
                    output,
                    &[if splits { format!("{bins} * tasks{}", node.args[0].0) } else { bins.clone() }],
                );
                self.fill(output, &format!("{var}.extent[0]"), node.args[1]);
                put!(self, "{var}.extent[0] = {bins};");
            }
            Op::Append | Op::Stack(_) | Op::Chain(_) => {
                self.allocate(output, &["0".into()]);
                put!(self, "i64 {var}_used = 0, {var}_trips = 0;");
            }
            _ => {}
        }
    }

    fn combine(&mut self, operator: Operator, output: Id, total: &str, value: Term) {
        let own = Term { text: total.into(), ..self.term(output) };
        put!(self, "{total} = {};", operate(operator, &[own.clone(), value], &own.element, false, self.limbs));
    }

    /// The rest of an iteration after `nodes`: the collectors take their values, and the carried ones move on.
    pub fn iteration(&mut self, id: Id, nodes: &[Id]) {
        let (function, carried) = (self.function, self.carried(id));
        nodes.iter().for_each(|&inner| self.node(inner));
        function[id].outputs.iter().for_each(|&output| self.collect(output));
        for &value in &carried {
            put!(self, "{} next{};", self.c_type(value), value.0);
            self.give(function[value].args[1], &format!("next{}", value.0), self.lane(value), true);
        }
        for &value in &carried {
            if self.rank(value) > 0 {
                put!(self, "sac_release(c, {}.data);", self.var(value));
            }
            put!(self, "{} = next{};", self.var(value), value.0);
        }
    }

    fn collect(&mut self, output: Id) {
        let (node, var, lane) = (&self.function[output], self.var(output), self.lane(output));
        let (owner, args, bytes) = (node.args[0], &node.args[1..], lane.bytes());
        match node.op {
            Op::Array(_) => {
                let at =
                    self.extents(owner).iter().enumerate().fold("0".to_owned(), |outer, (at, extent)| {
                        format!("({outer}) * {extent} + i{}_{at}", owner.0)
                    });
                for (part, &value) in args.iter().enumerate() {
                    put!(
                        self,
                        "{} = {};",
                        self.item(output, &format!("({at}) * {} + {part}", args.len())),
                        self.term(value).to(lane)
                    );
                }
            }
            Op::Reduce(operator) => self.combine(operator, output, &var, self.term(args[1])),
            Op::Scatter(operator) => {
                put!(self, "if ({})", self.index(args[3]));
                self.combine(operator, output, &self.item(output, &self.index(args[4])), self.term(args[1]));
            }
            Op::Append => {
                put!(
                    self,
                    "if ({}) {{\n{var}.data = sac_grow(c, {var}.data, ({var}_used + 1) * {bytes});",
                    self.index(args[0])
                );
                put!(self, "{} = {};\n}}", self.item(output, &format!("{var}_used++")), self.term(args[1]).to(lane));
            }
            Op::Stack(site) | Op::Chain(site) => {
                let (piece, rank, chains) = (self.var(args[0]), self.rank(args[0]), node.op == Op::Chain(site));
                let (count, first, fixed) =
                    (self.count(&piece, rank), self.rank(output) - rank, rank - usize::from(chains));
                for at in 0..fixed {
                    put!(
                        self,
                        "if ({var}_trips && {var}.extent[{}] != {piece}.extent[{at}]) sac_fail(c, {site}, 0, 0);",
                        first + at
                    );
                    put!(self, "{var}.extent[{}] = {piece}.extent[{at}];", first + at);
                }
                put!(self, "if (({var}_used + {count}) >> 32) sac_fail(c, {site}, 0, 0);");
                put!(self, "{var}.data = sac_grow(c, {var}.data, ({var}_used + {count}) * {bytes});");
                // A chain is held with its last dimension first, so that it too grows at its end.
                let width = format!("{piece}.extent[{}]", rank - 1);
                let at = if chains && rank > 1 {
                    format!("k % {width} * {} + k / {width}", self.count(&piece, fixed))
                } else {
                    "k".into()
                };
                let item = cast(&self.item(args[0], "k"), self.lane(args[0]), lane);
                put!(
                    self,
                    "for (i64 k = 0; k < {count}; k++) {} = {item};",
                    self.item(output, &format!("{var}_used + {at}"))
                );
                put!(self, "{var}_used += {count}, {var}_trips++;");
                if chains {
                    put!(self, "{var}.extent[{fixed}] += {width};");
                }
            }
            _ => {}
        }
    }

    fn finish(&mut self, output: Id, extents: &[String]) {
        let (node, var, lane) = (&self.function[output], self.var(output), self.lane(output));
        match node.op {
            Op::Final => {
                put!(self, "{} {var};", self.c_type(output));
                self.give(node.args[1], &var, lane, true);
                self.own(output);
            }
            Op::Append => put!(self, "{var}.extent[0] = {var}_used;"),
            Op::Stack(site) | Op::Chain(site) => {
                let (rank, chains) = (self.rank(output), node.op == Op::Chain(site));
                let first = rank - self.rank(node.args[1]);
                (0..first).for_each(|at| {
                    put!(self, "{var}.extent[{at}] = {};", extents.get(at).unwrap_or(&format!("{var}_trips")))
                });
                for (at, &empty) in (first..rank - usize::from(chains)).zip(&node.args[2..]) {
                    put!(self, "if (!{var}_trips) {var}.extent[{at}] = {};", self.index(empty));
                }
                if chains && rank > 1 {
                    let (rows, width) = (self.count(&var, rank - 1), format!("{var}.extent[{}]", rank - 1));
                    put!(self, "{{ {lane} *to = sac_allocate(c, {var}_used * {});", lane.bytes());
                    put!(
                        self,
                        "for (i64 k = 0; k < {var}_used; k++) to[k] = {};",
                        self.item(output, &format!("k % {width} * {rows} + k / {width}"))
                    );
                    put!(self, "sac_release(c, {var}.data); {var}.data = to; }}");
                }
            }
            _ => {}
        }
    }

    /// Moves a loop into a function of its own, which each task calls for a band of rows.
    fn parallel(&mut self, id: Id, extents: &[String]) {
        let (function, name) = (self.function, format!("{}_loop{}", self.name, id.0));
        let (totals, arrays): (Vec<Id>, Vec<Id>) =
            function[id].outputs.iter().partition(|&&output| self.rank(output) == 0);
        let mut taken = [function.free(&[id]), arrays.clone()].concat();
        taken.retain(|&value| !function[value].op.is_loop());
        let fields =
            String::from_iter(taken.iter().map(|&value| format!("{} {}; ", self.c_type(value), self.var(value))));
        let partials = String::from_iter(
            totals.iter().map(|&total| format!("{} {}[SAC_TASKS]; ", self.lane(total), self.var(total))),
        );
        let outer = std::mem::take(&mut self.code);
        put!(self, "typedef struct {{ char none; {fields}{partials}}} {name}_shared;");
        put!(
            self,
            "static void {name}(sac_context *c, void *opaque, int task, int tasks) {{\n{name}_shared *shared = opaque;"
        );
        taken.iter().for_each(|&value| put!(self, "{} {1} = shared->{1};", self.c_type(value), self.var(value)));
        let tables = Vec::from_iter(arrays.into_iter().filter(|&array| matches!(function[array].op, Op::Scatter(_))));
        tables.iter().for_each(|&table| {
            put!(
                self,
                "{}.data = &{};",
                self.var(table),
                self.item(table, &format!("task * {}.extent[0]", self.var(table)))
            )
        });
        totals.iter().for_each(|&total| self.start(total, extents, false));
        put!(self, "const i64 first = {0} * task / tasks, last = {0} * (task + 1) / tasks;", extents[0]);
        self.serial = true;
        self.sweep(id, "first", &[&["last".into()], &extents[1..]].concat());
        self.serial = false;
        totals.iter().for_each(|&total| put!(self, "shared->{0}[task] = {0};", self.var(total)));
        put!(self, "}}");
        self.preamble += &std::mem::replace(&mut self.code, outer);

        put!(self, "{{ {name}_shared shared;");
        taken.iter().for_each(|&value| put!(self, "shared.{0} = {0};", self.var(value)));
        put!(self, "sac_parallel(c, {name}, &shared, tasks{});", id.0);
        for &output in totals.iter().chain(&tables) {
            let var = self.var(output);
            let (Op::Reduce(operator) | Op::Scatter(operator)) = function[output].op else { continue };
            let (total, part) = if self.rank(output) == 0 {
                put!(self, "for (int task = 0; task < tasks{}; task++)", id.0);
                (var.clone(), format!("shared.{var}[task]"))
            } else {
                put!(
                    self,
                    "for (int task = 1; task < tasks{}; task++) for (i64 k = 0; k < {var}.extent[0]; k++)",
                    id.0
                );
                (self.item(output, "k"), self.item(output, &format!("task * {var}.extent[0] + k")))
            };
            self.combine(operator, output, &total, Term { text: part, ..self.term(output) });
        }
        put!(self, "}}");
    }
}
