//! Writes a graph's functions, choices and arrays as C.
//!
//! A block owns the arrays that it allocates, and releases them at its end. One that leaves it is moved out.

use rustc_hash::FxHashMap;

use super::scalar::{INDEX, Lane, Term, cast, operate};
use crate::graph::{Element, Function, Graph, Id, Op, Type};

/// Appends a line of C.
macro_rules! put {
    ($emitter:expr, $($text:tt)*) => {{
        let text = format!($($text)*);
        $emitter.code.push_str(&text);
        $emitter.code.push('\n');
    }};
}
pub(super) use put;

pub(super) struct Emitter<'a> {
    pub function: &'a Function,
    graph: &'a Graph,
    program: &'a str,
    pub name: String,
    pub limbs: u32,
    pub code: String,
    /// What must precede `code`: tables, and the bodies of parallel loops.
    pub preamble: String,
    /// The arrays that each open block owns.
    pub owned: Vec<Vec<Id>>,
    /// Arrays that are stored in the type that they are returned as.
    storage: FxHashMap<Id, Lane>,
    /// Whether loops here must run on one thread.
    pub serial: bool,
    pub prints: bool,
}

/// The C of several graphs. The entry of each is `<name>_run`.
pub(super) fn unit(graphs: &[(String, &Graph)]) -> String {
    let nodes = graphs.iter().flat_map(|(_, graph)| &graph.functions).flat_map(|function| &function.nodes);
    let limbs = nodes.map(|node| node.ty.element.bits()).fold(128, u32::max) / 32 + 2;
    let mut code = format!("#define SAC_LIMBS {limbs}\n{}", include_str!("runtime.h"));
    for (program, graph) in graphs {
        for index in graph.reached() {
            let (function, name, (text, preamble, owned, storage)) =
                (&graph.functions[index], format!("{program}_f{index}"), Default::default());
            let mut emitter = Emitter {
                function,
                graph,
                program,
                name,
                limbs,
                code: text,
                preamble,
                owned,
                storage,
                serial: false,
                prints: graph.prints(),
            };
            emitter.definition();
            if index == graph.entry {
                emitter.entry();
            }
            code += &(emitter.preamble + &emitter.code);
        }
    }
    code
}

impl Emitter<'_> {
    pub fn lane(&self, id: Id) -> Lane {
        match self.function[id].op {
            Op::Index(_) => INDEX,
            _ => self.storage.get(&id).copied().unwrap_or_else(|| Lane::of(&self.function[id].ty.element, self.limbs)),
        }
    }

    pub fn rank(&self, id: Id) -> usize {
        self.function[id].ty.extents.len()
    }

    pub fn var(&self, id: Id) -> String {
        match self.function[id].op {
            Op::Index(dimension) => format!("i{}_{dimension}", self.function[id].args[0].0),
            Op::Table(..) => format!("{}_t{}", self.name, id.0),
            _ => format!("v{}", id.0),
        }
    }

    pub fn c_type(&self, id: Id) -> String {
        if self.rank(id) > 0 { "sac_array".into() } else { self.lane(id).to_string() }
    }

    fn type_of(&self, ty: &Type) -> String {
        if ty.extents.is_empty() { Lane::of(&ty.element, self.limbs).to_string() } else { "sac_array".into() }
    }

    pub fn term(&self, id: Id) -> Term {
        let constant = if let Op::Constant(number) = &self.function[id].op { Some(number.clone()) } else { None };
        Term { text: self.var(id), lane: self.lane(id), element: self.function[id].ty.element.clone(), constant }
    }

    pub fn index(&self, id: Id) -> String {
        self.term(id).to(INDEX)
    }

    /// Element `at` of an array.
    pub fn item(&self, id: Id, at: &str) -> String {
        format!("(({} *){}.data)[{at}]", self.lane(id), self.var(id))
    }

    /// The product of the first `rank` extents.
    pub fn count(&self, array: &str, rank: usize) -> String {
        format!("(i64)((u64)1{})", String::from_iter((0..rank).map(|at| format!(" * {array}.extent[{at}]"))))
    }

    /// Declares an array with these extents, which the open block owns.
    pub fn allocate(&mut self, id: Id, extents: &[String]) {
        let var = self.var(id);
        put!(self, "sac_array {var} = {{0, {{{}}}}};", extents.join(", "));
        put!(self, "{var}.data = sac_allocate(c, {} * {});", self.count(&var, extents.len()), self.lane(id).bytes());
        self.own(id);
    }

    pub fn own(&mut self, id: Id) {
        if self.rank(id) > 0 {
            self.owned.last_mut().expect("a block is open").push(id);
        }
    }

    pub fn fill(&mut self, id: Id, count: &str, value: Id) {
        put!(
            self,
            "for (i64 k = 0; k < {count}; k++) {} = {};",
            self.item(id, "k"),
            self.term(value).to(self.lane(id))
        );
    }

    fn copy(&mut self, id: Id, target: &str, lane: Lane) {
        let (count, item) = (self.count(&self.var(id), self.rank(id)), cast(&self.item(id, "k"), self.lane(id), lane));
        put!(self, "{target} = {}; {target}.data = sac_allocate(c, {count} * {});", self.var(id), lane.bytes());
        put!(self, "{{ {lane} *restrict to = {target}.data; for (i64 k = 0; k < {count}; k++) to[k] = {item}; }}");
    }

    /// Sets `target`, which then owns it: by a move if `movable` and the open block owns it, else by a copy.
    pub fn give(&mut self, id: Id, target: &str, lane: Lane, movable: bool) {
        let same = movable && self.lane(id).bytes() == lane.bytes();
        if self.rank(id) == 0 {
            put!(self, "{target} = {};", self.term(id).to(lane));
        } else if self
            .owned
            .last_mut()
            .is_some_and(|owned| owned.extract_if(.., |owned| same && *owned == id).count() > 0)
        {
            put!(self, "{target} = {};", self.var(id));
        } else {
            self.copy(id, target, lane);
        }
    }

    pub fn releases(&self) -> String {
        self.owned.last().into_iter().flatten().map(|&id| format!("sac_release(c, {}.data); ", self.var(id))).collect()
    }

    /// Writes `inner` in a block of its own.
    pub fn scoped(&mut self, inner: impl FnOnce(&mut Self)) {
        self.owned.push(Vec::new());
        put!(self, "{{");
        inner(self);
        put!(self, "{}}}", self.releases());
        self.owned.pop();
    }

    /// An array's name, copied first if its elements are not of `lane`'s size. `slot` tells such copies apart.
    fn as_lane(&mut self, id: Id, lane: Lane, slot: &str, after: &mut String) -> String {
        if self.rank(id) == 0 {
            return self.term(id).to(lane);
        }
        if self.lane(id).bytes() == lane.bytes() {
            return self.var(id);
        }
        put!(self, "sac_array {slot};");
        self.copy(id, slot, lane);
        *after += &format!("sac_release(c, {slot}.data); ");
        slot.into()
    }

    fn definition(&mut self) {
        let function = self.function;
        let used = function
            .walk(&function.body)
            .into_iter()
            .flat_map(|id| function[id].args.clone())
            .chain(function.results.clone());
        for id in std::collections::BTreeSet::from_iter(used) {
            if let Op::Table(grid, _) = &function[id].op {
                let (lane, var) = (self.lane(id), self.var(id));
                let items = String::from_iter(grid.items.iter().map(|item| lane.literal(item) + ",\n"));
                let extents = Vec::from_iter(grid.shape.iter().map(usize::to_string)).join(", ");
                self.preamble +=
                    &format!("static const {lane} {var}_items[{}] = {{{items}}};\n", grid.items.len().max(1));
                self.preamble += &format!("static const sac_array {var} = {{(void *){var}_items, {{{extents}}}}};\n");
            }
        }
        let returned = Vec::from_iter(
            function.results.iter().zip(&function.returns).map(|(&id, ty)| (id, Lane::of(&ty.element, self.limbs))),
        );
        self.storage.extend(returned.iter().copied().filter(|&(id, _)| matches!(function[id].op, Op::Array(_))));
        let parameters = String::from_iter(
            function.parameters.iter().map(|&id| format!(", const {} {}", self.c_type(id), self.var(id))),
        );
        let results = String::from_iter(
            function.returns.iter().enumerate().map(|(at, ty)| format!(", {} *r{at}", self.type_of(ty))),
        );
        put!(self, "/* {} */\nSAC_APART void {}(sac_context *c{parameters}{results})", function.name, self.name);
        self.scoped(|this| {
            function.body.iter().for_each(|&id| this.node(id));
            returned.iter().enumerate().for_each(|(at, &(id, lane))| this.give(id, &format!("(*r{at})"), lane, true));
        });
    }

    /// The function that the host calls, where every value is an array.
    fn entry(&mut self) {
        let (function, program, mut args) = (self.function, self.program, String::new());
        put!(self, "static void {program}_start(sac_context *c, void *shared, int task, int tasks) {{");
        put!(self, "sac_array *in = ((sac_array **)shared)[0], *out = ((sac_array **)shared)[1];");
        for (at, &id) in function.parameters.iter().enumerate() {
            args += &if self.rank(id) > 0 {
                format!(", in[{at}]")
            } else {
                format!(", *({} *)in[{at}].data", self.lane(id))
            };
        }
        for (at, ty) in function.returns.iter().enumerate() {
            args += &if ty.extents.is_empty() {
                format!(", out[{at}].data = sac_allocate(c, 16)")
            } else {
                format!(", out + {at}")
            };
        }
        put!(self, "{}(c{args});\n}}", self.name);
        put!(self, "SAC_ENTRY int {program}_run(const sac_host *host, const sac_array *in, sac_array *out) {{");
        put!(
            self,
            "const sac_array *both[] = {{in, out}};\nreturn sac_guard(host, host->threads, {program}_start, both, 0, 1);\n}}"
        );
    }

    /// The arguments of a report that shows `values`.
    fn shown(&self, site: usize, values: &[Id]) -> String {
        let one = |&id: &Id| {
            let lane = self.lane(id);
            let array = match self.rank(id) {
                0 => format!("{{({lane}[]){{{}}}}}", self.term(id).to(lane)),
                _ => self.var(id),
            };
            format!("{{{array}, {}, {}, '{}'}}, ", self.rank(id), lane.bytes(), lane.class())
        };
        format!("{site}, {}, (sac_shown[]){{{}{{{{0}}}}}}", values.len(), String::from_iter(values.iter().map(one)))
    }

    pub fn node(&mut self, id: Id) {
        let (function, var, lane) = (self.function, self.var(id), self.lane(id));
        let (node, mut after) = (&function[id], String::new());
        let (args, test) = (&node.args[..], node.args.first().map(|&first| self.term(first)));
        let test =
            test.filter(|test| test.element.range().is_some()).map(|test| test.to(test.lane)).unwrap_or_default();
        let extents = |of: Id, more: &dyn Fn(usize) -> String| {
            Vec::from_iter((0..self.rank(of)).map(|at| format!("{}.extent[{at}]{}", self.var(of), more(at))))
        };
        match &node.op {
            Op::Pure(operator) => {
                let terms = Vec::from_iter(args.iter().map(|&arg| self.term(arg)));
                put!(
                    self,
                    "const {lane} {var} = {};",
                    operate(*operator, &terms, &node.ty.element, node.truncated, self.limbs)
                );
            }
            Op::Extent(dimension) => put!(self, "const {lane} {var} = {}.extent[{dimension}];", self.var(args[0])),
            Op::Load(axes) => {
                let stated = &function[args[0]].ty.extents;
                let at = axes.iter().zip(&args[1..]).enumerate().fold("0".to_owned(), |outer, (at, (axis, &base))| {
                    let extent = stated[at]
                        .constant()
                        .map_or(format!("{}.extent[{at}]", self.var(args[0])), |extent| extent.to_string());
                    format!(
                        "({outer}) * {extent} + {} * {} + {}",
                        self.index(base),
                        axis.step,
                        axis.start + axis.offset
                    )
                });
                put!(self, "const {lane} {var} = {};", cast(&self.item(args[0], &at), self.lane(args[0]), lane));
            }
            Op::Pack(shape) => {
                let items = Vec::from_iter(args.iter().map(|&arg| self.term(arg).to(lane))).join(", ");
                let extents = Vec::from_iter(shape.iter().map(usize::to_string)).join(", ");
                put!(
                    self,
                    "{lane} {var}_items[] = {{{items}}};\nconst sac_array {var} = {{{var}_items, {{{extents}}}}};"
                );
            }
            Op::Pad | Op::Concat => {
                let (rank, pads) = (self.rank(id), node.op == Op::Pad);
                let border = if pads { self.index(args[1]) } else { "0".into() };
                let beside = |at: usize| {
                    if !pads && at + 1 == rank {
                        format!(" + {}.extent[{at}]", self.var(args[1]))
                    } else {
                        format!(" + 2 * {border}")
                    }
                };
                let shape = extents(args[0], &beside);
                self.allocate(id, &shape);
                if pads {
                    self.fill(id, &self.count(&var, rank), args[2]);
                }
                let mut skip = "0".to_owned();
                for (at, &part) in args[..if pads { 1 } else { 2 }].iter().enumerate() {
                    let part = self.as_lane(part, lane, &format!("{var}_{at}"), &mut after);
                    put!(self, "sac_paste({var}, {part}, {rank}, {}, {border}, {skip});", lane.bytes());
                    skip = format!("{part}.extent[{}]", rank - 1);
                }
            }
            Op::Sort => {
                put!(self, "sac_array {var};");
                self.copy(args[0], &var, lane);
                self.own(id);
                put!(self, "qsort({var}.data, {var}.extent[0], {}, sac_order_{lane});", lane.bytes());
            }
            Op::Check(site) => put!(self, "if (!{test}) sac_fail(c, {});", self.shown(*site, &args[1..])),
            Op::Print(site) => put!(self, "if ({test}) c->host->report(c->host, {});", self.shown(*site, &args[1..])),
            Op::Bound(site) => {
                let truth = Element::Int(crate::graph::Range::new(0, 1));
                let zero = Term {
                    constant: Some(crate::graph::Number::Int(0.into())),
                    element: truth.clone(),
                    ..self.term(args[0])
                };
                let less = |other| {
                    operate(crate::graph::Operator::Less, &[self.term(args[0]), other], &truth, false, self.limbs)
                };
                put!(
                    self,
                    "if (({}) || !({})) sac_fail(c, {});",
                    less(zero),
                    less(self.term(args[1])),
                    self.shown(*site, args)
                );
                put!(self, "const {lane} {var} = {};", self.term(args[0]).to(lane));
            }
            Op::Continue => put!(self, "if (!{test}) {{ {}break; }}", self.releases()),
            Op::For(_) | Op::While => self.repetition(id),
            Op::If => {
                node.outputs.iter().for_each(|&output| put!(self, "{} {};", self.c_type(output), self.var(output)));
                for (arm, block) in node.blocks.iter().enumerate() {
                    put!(self, "{}", if arm == 0 { format!("if ({test})") } else { "else".into() });
                    self.scoped(|this| {
                        block.iter().for_each(|&inner| this.node(inner));
                        for &output in &node.outputs {
                            this.give(function[output].args[1 + arm], &this.var(output), this.lane(output), true);
                        }
                    });
                }
                node.outputs.iter().for_each(|&output| self.own(output));
            }
            Op::Call(index) => {
                let (callee, mut list) = (&self.graph.functions[*index], String::new());
                for (at, (&arg, &parameter)) in args.iter().zip(&callee.parameters).enumerate() {
                    list += &format!(
                        ", {}",
                        self.as_lane(
                            arg,
                            Lane::of(&callee[parameter].ty.element, self.limbs),
                            &format!("{var}_{at}"),
                            &mut after
                        )
                    );
                }
                for &output in &node.outputs {
                    put!(self, "{} {};", self.c_type(output), self.var(output));
                    list += &format!(", &{}", self.var(output));
                    self.own(output);
                }
                put!(self, "{}_f{index}(c{list});", self.program);
            }
            // The loop declares these.
            _ => {}
        }
        self.code += &after;
    }
}
