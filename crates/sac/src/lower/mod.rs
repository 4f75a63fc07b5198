//! Checks a syntax tree, and turns it into the plain graph.

mod array;
mod builtin;
mod choice;
mod expression;
pub(crate) mod fragment;
mod generator;
mod hints;
mod loops;
mod operator;
mod reduction;
mod statement;
mod value;

use std::ops::{Deref, DerefMut};

use rustc_hash::FxHashMap;

use self::statement::Scope;
use crate::diagnostic::{Checked, Diagnostics, counted, problem, refuse};
use crate::graph::{Builder, Function, Id, Op, Operator, Schedule};
use crate::site::{Part, Site};
use crate::syntax::ast::{self, Body, Name, Written};
use crate::{Kind, Span, Spec, limits};

/// What the functions of one program share.
#[derive(Default)]
pub(crate) struct Shared {
    pub diagnostics: Diagnostics,
    pub sites: Vec<Site>,
    nodes: usize,
}

/// The state while one function is lowered.
struct Lowering<'a> {
    builder: Builder,
    shared: &'a mut Shared,
    functions: &'a [ast::Function],
    by_name: &'a FxHashMap<&'a str, usize>,
    scopes: Vec<Scope>,
    /// A statement's pragma, until its first loop takes it.
    schedule: Option<Schedule>,
    calls: Vec<(usize, Span)>,
}

impl Deref for Lowering<'_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Lowering<'_> {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}

/// One graph function for each of `functions`, and each name's definition.
pub(crate) fn functions<'a>(
    functions: &'a [ast::Function],
    shared: &mut Shared,
) -> (Vec<Function>, FxHashMap<&'a str, usize>) {
    let mut by_name = FxHashMap::default();
    for (index, function) in functions.iter().enumerate() {
        let chosen = by_name.entry(function.name.text.as_str()).or_insert(index);
        let earlier = &functions[*chosen];
        let types = |of: &'a ast::Function| {
            let results = Vec::from_iter(of.results.iter().map(|result| &result.spec));
            (results, Vec::from_iter(of.parameters.iter().map(|(written, _)| &written.spec)))
        };
        let twice = *chosen != index && earlier.body.is_some() && function.body.is_some();
        if twice || types(earlier) != types(function) {
            let cause =
                format!("`{}` is declared twice{}", function.name.text, if twice { "" } else { ", with other types" });
            let error = problem(function.name.span, cause).related(earlier.name.span, "first here");
            shared.diagnostics.error(error.help("rename or remove one"));
        } else if function.body.is_some() {
            *chosen = index;
        }
    }
    let (mut lowered, mut calls) = (Vec::new(), Vec::new());
    for function in functions {
        let mut state = Lowering::new(&function.name.text, shared, functions, &by_name);
        state.function_hints(function);
        let parameters = function.parameters.iter().map(|(written, name)| (&written.spec, name.as_ref()));
        lowered.push(
            function
                .body
                .as_ref()
                .map(|body| state.function(parameters, body, Some(&function.results)).0)
                .unwrap_or_default(),
        );
        calls.push(state.calls);
    }
    let mut depths = vec![None; functions.len()];
    for index in 0..functions.len() {
        call_depth(index, &calls, &mut depths, &mut Vec::new(), &mut shared.diagnostics);
    }
    (lowered, by_name)
}

/// The longest chain of calls from `index`. Reports recursion, and chains that are too long.
fn call_depth(
    index: usize,
    calls: &[Vec<(usize, Span)>],
    depths: &mut [Option<usize>],
    path: &mut Vec<usize>,
    found: &mut Diagnostics,
) -> usize {
    if let Some(depth) = depths[index] {
        return depth;
    }
    path.push(index);
    let mut depth = 0;
    for &(callee, span) in &calls[index] {
        if path.contains(&callee) {
            found.error(problem(span, "this call is recursive").help("there is no recursion: use a loop with `next`"));
        } else if path.len() + depths[callee].unwrap_or(0) > limits::CALL_DEPTH {
            let cause = format!("calls nest deeper than the limit of {}", limits::CALL_DEPTH);
            found.error(problem(span, cause).help("merge some of the functions"));
        } else {
            depth = depth.max(1 + call_depth(callee, calls, depths, path, found));
        }
    }
    path.pop();
    *depths[index].insert(depth)
}

/// A fragment as a function, and the types of its results.
pub(crate) fn fragment(body: &Body, parameters: &[(Name, Spec)], shared: &mut Shared) -> (Function, Vec<Spec>) {
    let parameters = parameters.iter().map(|(name, spec)| (spec, Some(name)));
    Lowering::new("main", shared, &[], &FxHashMap::default()).function(parameters, body, None)
}

impl<'a> Lowering<'a> {
    fn new(
        name: &str,
        shared: &'a mut Shared,
        functions: &'a [ast::Function],
        by_name: &'a FxHashMap<&str, usize>,
    ) -> Self {
        let (builder, scopes) = (Builder::new(name), vec![Scope::default()]);
        Self { builder, shared, functions, by_name, scopes, schedule: None, calls: Vec::new() }
    }

    fn function<'p>(
        &mut self,
        parameters: impl Iterator<Item = (&'p Spec, Option<&'p Name>)>,
        body: &Body,
        written: Option<&[Written]>,
    ) -> (Function, Vec<Spec>) {
        for (spec, name) in parameters {
            let value = self.typed(spec, |this, ty, _| this.parameter(ty));
            name.inspect(|name| self.bind(name, value, Some(spec)));
        }
        let (mut results, mut specs) = (Vec::new(), Vec::new());
        let outcome = self.body(body).and_then(|values| {
            let wanted = written.map_or(values.len().max(1), <[_]>::len);
            if values.len() != wanted {
                let cause = format!("this returns {}, but should return {wanted}", counted(values.len(), "value"));
                return refuse(body.span, cause, "give one value for each result type");
            }
            for (at, (value, span)) in values.into_iter().enumerate() {
                self.span = span;
                specs.push(written.map_or_else(|| self.least_spec(&value), |written| Ok(written[at].spec.clone()))?);
                let value = self.narrow(value, &specs[at])?;
                results.extend(self.stored(&value));
            }
            Ok(())
        });
        outcome.unwrap_or_else(|error| self.shared.diagnostics.error(error));
        self.shared.nodes += self.nodes.len();
        let returns = specs.iter().flat_map(|spec| vec![value::graph_type(spec); spec.scalar.parts()]).collect();
        (self.builder.finish(results, returns), specs)
    }

    fn op<const N: usize>(&mut self, operator: Operator, args: [Id; N]) -> Id {
        self.push(Op::Pure(operator), &args)
    }

    /// `operator` with a constant as its second operand.
    fn with(&mut self, operator: Operator, a: Id, b: impl Into<num_bigint::BigInt>) -> Id {
        let b = self.int(b);
        self.op(operator, [a, b])
    }

    fn fail<T>(&self, cause: impl Into<String>, help: impl Into<String>) -> Checked<T> {
        refuse(self.span, cause, help)
    }

    fn site(&mut self, parts: Vec<Part>, help: Option<&'static str>) -> usize {
        self.shared.sites.push(Site { span: self.builder.span, parts, help });
        self.shared.sites.len() - 1
    }

    /// A site whose message has an integer for each `{}`.
    fn fault(&mut self, cause: &str, help: &'static str) -> usize {
        let parts = cause.split("{}").flat_map(|text| [Part::Value(Kind::INTEGER.into()), Part::Text(text.into())]);
        self.site(parts.skip(1).collect(), Some(help))
    }

    /// Stops the run unless `condition` holds.
    fn require(&mut self, condition: Id, cause: &str, shown: &[Id], help: &'static str) {
        if self.small(condition) != Some(1) {
            let site = self.fault(cause, help);
            self.push(Op::Check(site), &[&[condition], shown].concat());
        }
    }
}
