//! A source, and the checked program that starts at one of its functions.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use crate::diagnostic::{counted, problem, suggestion};
use crate::graph::{Graph, Grid, Op, Range};
use crate::interpreter::{Machine, Stop};
use crate::passes::{self, Options, Report};
use crate::site::Site;
use crate::source::{File, Sources};
use crate::syntax::ast::Unit;
use crate::{Dtype, Error, Kind, Span, Spec, Tensor, limits, lower, syntax};

/// Runs `work` with a stack that holds the recursion of any program within the limits.
pub(crate) fn deep<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(512 << 20).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| Error::Tool(format!("cannot start a thread: {error}")))?;
        thread.join().unwrap_or_else(|_| Err(Error::internal("the compiler panicked")))
    })
}

/// A parsed program, with the files that it includes.
#[derive(Debug)]
pub struct Source {
    sources: Arc<Sources>,
    unit: Unit,
}

impl Source {
    /// Reads and parses a file.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let unread = |cause| {
            Error::Source(format!("{}: cannot be read: {cause}\nhelp: name an SA-C source file", path.display()))
        };
        Self::of(File::read(path).map_err(unread)?)
    }

    /// Parses `text`, as if it were the file at `path`.
    pub fn parse(path: impl AsRef<Path>, text: &str) -> Result<Self, Error> {
        Self::of(File::new(path.as_ref(), text))
    }

    fn of(file: File) -> Result<Self, Error> {
        deep(|| syntax::parse(file)).map(|(sources, unit)| Self { sources: sources.into(), unit })
    }

    /// `main`, and the functions that `export` lists.
    pub fn entries(&self) -> Vec<&str> {
        let Unit::Functions { exports, functions } = &self.unit else { return vec!["main"] };
        let has_main = exports.is_empty() || functions.iter().any(|function| function.name.text == "main");
        let others = exports.iter().map(|name| name.text.as_str()).filter(|&name| name != "main" || !has_main);
        let mut entries = Vec::from_iter(has_main.then_some("main").into_iter().chain(others));
        entries.dedup();
        entries
    }

    /// Whether it is a fragment, whose parameters' types come from the caller.
    pub fn is_fragment(&self) -> bool {
        matches!(self.unit, Unit::Fragment(_))
    }

    /// Checks the program. `types` are those of a fragment's parameters; one left out is `uint8`, of the rank that its use suggests.
    pub fn program(&self, entry: &str, types: &[Spec]) -> Result<Program, Error> {
        let entries = self.entries();
        if !entries.contains(&entry) {
            let help = suggestion(entry, entries).unwrap_or("an entry is `main`, or is listed by `export`".into());
            return Err(Error::Input(format!("`{entry}` is no entry point\nhelp: {help}")));
        }
        deep(|| {
            let mut shared = lower::Shared::default();
            let (mut parameters, mut results) = (Vec::new(), Vec::new());
            let graph = match &self.unit {
                Unit::Fragment(body) => {
                    let guess = |rank| Spec { scalar: Kind::unsigned(8).into(), shape: vec![None; rank] };
                    let typed =
                        |(at, (name, rank)): (usize, _)| (name, types.get(at).cloned().unwrap_or_else(|| guess(rank)));
                    let free = Vec::from_iter(lower::fragment::free_names(body).into_iter().enumerate().map(typed));
                    let (function, specs) = lower::fragment(body, &free, &mut shared);
                    (parameters, results) = (free.into_iter().map(|(name, spec)| (name.text, spec)).collect(), specs);
                    Graph { functions: vec![function], entry: 0 }
                }
                Unit::Functions { exports, functions } => {
                    let (lowered, by_name) = lower::functions(functions, &mut shared);
                    for name in self.entries() {
                        let function = by_name.get(name).map(|&index| &functions[index]);
                        let named = function.and_then(|function| {
                            function.body.as_ref()?;
                            function
                                .parameters
                                .iter()
                                .map(|(written, name)| Some((name.clone()?.text, written.spec.clone())))
                                .collect()
                        });
                        match (function, named) {
                            (Some(function), Some(named)) if name == entry => {
                                (parameters, results) =
                                    (named, function.results.iter().map(|result| result.spec.clone()).collect());
                            }
                            (_, Some(_)) => {}
                            _ => {
                                let span = exports
                                    .iter()
                                    .find(|export| export.text == name)
                                    .map_or(Span::default(), |export| export.span);
                                let help = format!("define `{name}`, with a body and a name for each parameter");
                                shared.diagnostics.error(
                                    problem(span, format!("there is no function `{name}` to start at")).help(help),
                                );
                            }
                        }
                    }
                    Graph { functions: lowered, entry: by_name.get(entry).copied().unwrap_or_default() }
                }
            };
            let warnings = shared.diagnostics.finish(&self.sources)?;
            Ok(Program {
                sources: Arc::clone(&self.sources),
                sites: shared.sites,
                graph,
                parameters,
                results,
                warnings,
            })
        })
    }
}

impl Tensor<'_> {
    /// The type that it gives a fragment's parameter.
    pub fn spec(&self) -> Spec {
        use crate::graph::{Precision, Width};
        let Dtype { class, bytes } = self.dtype();
        let kind = match (class, bytes) {
            ('b', _) => Kind::Bool,
            ('f', 4) | ('c', 8) => Kind::Float(Precision::Single),
            ('f' | 'c', _) => Kind::DOUBLE,
            // A number typed as text has 16 bytes, which would make all its arithmetic wide.
            (_, 16) if self.shape().is_empty() && self.grid().items[0].element().bits() < 32 => {
                Kind::Exact { fraction: 0, width: Some(Width { bits: 32, signed: true }) }
            }
            _ => Kind::Exact { fraction: 0, width: Some(Width { bits: 8 * bytes as u32, signed: class == 'i' }) },
        };
        Spec { scalar: crate::Scalar { kind, complex: class == 'c' }, shape: vec![None; self.shape().len()] }
    }
}

/// Arguments that have been checked against a program's parameters.
#[derive(Debug)]
pub struct Arguments<'a> {
    pub(crate) specs: Vec<Spec>,
    pub(crate) parts: Vec<Tensor<'a>>,
}

/// A checked program.
#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) sources: Arc<Sources>,
    pub(crate) sites: Vec<Site>,
    pub(crate) graph: Graph,
    pub(crate) parameters: Vec<(String, Spec)>,
    pub(crate) results: Vec<Spec>,
    warnings: Vec<String>,
}

impl Program {
    /// The name and type of each parameter.
    pub fn parameters(&self) -> &[(String, Spec)] {
        &self.parameters
    }

    /// The type of each result.
    pub fn results(&self) -> &[Spec] {
        &self.results
    }

    /// The warnings, each with its source line.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The graph before any pass.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The files that it was read from.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.sources.files.iter().map(|file| file.path.as_path())
    }

    /// The entry's signature, as it would be written.
    pub fn signature(&self) -> String {
        let results = Vec::from_iter(self.results.iter().map(Spec::to_string)).join(", ");
        let parameters =
            Vec::from_iter(self.parameters.iter().map(|(name, spec)| format!("{name}: {spec}"))).join(", ");
        format!("{results} {} ({parameters})", self.graph.functions[self.graph.entry].name)
    }

    /// States the extents of the array parameters, one shape each.
    pub fn fix_shapes(&mut self, shapes: &[Vec<u64>]) -> Result<(), Error> {
        let unsuited = Error::Input(format!(
            "the shapes do not suit `{}`\nhelp: give one shape for each array parameter",
            self.signature()
        ));
        let (function, mut shapes) = (&mut self.graph.functions[self.graph.entry], shapes.iter());
        let mut nodes = function.parameters.clone().into_iter();
        for (_, spec) in &mut self.parameters {
            let shape = if spec.shape.is_empty() { &Vec::new() } else { shapes.next().ok_or(unsuited.clone())? };
            let suits = shape.len() == spec.shape.len()
                && shape.iter().zip(&spec.shape).all(|(&new, old)| old.is_none_or(|old| old == new));
            if !suits || shape.iter().fold(1, |all, &extent| extent.max(1).saturating_mul(all)) > limits::ELEMENTS {
                return Err(unsuited);
            }
            spec.shape = shape.iter().copied().map(Some).collect();
            nodes
                .by_ref()
                .take(spec.scalar.parts())
                .for_each(|id| function[id].ty.extents = shape.iter().map(|&extent| Range::point(extent)).collect());
        }
        shapes.next().map_or(Ok(()), |_| Err(unsuited))
    }

    /// Checks arguments, and converts those that are not of the type that their parameter travels as.
    pub fn bind<'a>(&self, inputs: Vec<Tensor<'a>>) -> Result<Arguments<'a>, Error> {
        if inputs.len() != self.parameters.len() {
            let cause = format!(
                "the program takes {}, but was given {}",
                counted(self.parameters.len(), "input"),
                inputs.len()
            );
            return Err(Error::Input(format!("{cause}\nhelp: it is `{}`", self.signature())));
        }
        let mut arguments = Arguments { specs: Vec::new(), parts: Vec::new() };
        for (input, (name, spec)) in inputs.into_iter().zip(&self.parameters) {
            arguments.parts.extend(
                input
                    .into_parts(spec)
                    .map_err(|cause| Error::Input(format!("the input `{name}` is `{spec}`, but {cause}")))?,
            );
            arguments.specs.push(spec.clone());
        }
        Ok(arguments)
    }

    pub(crate) fn accept(&self, arguments: &Arguments) -> Result<(), Error> {
        let own = self.parameters.iter().map(|(_, spec)| spec).eq(&arguments.specs);
        own.then_some(()).ok_or_else(|| Error::Input("the arguments were bound to another program".into()))
    }

    /// Runs the passes. Fails if the program is then certain to stop at a check.
    pub fn optimise(&self, options: &Options) -> Result<(Graph, Report), Error> {
        deep(|| {
            let (graph, mut report, unusable) = passes::run(&self.graph, options);
            graph.verify().map_err(Error::internal)?;
            let help = "`lookup` needs a constant array, or a function that ends without an error or a `print` for every argument";
            report.warnings.extend(
                unusable
                    .into_iter()
                    .map(|span| problem(span, "this cannot be tabulated").help(help).render(&self.sources)),
            );
            let main = &graph.functions[graph.entry];
            let mut certain = main.body.clone();
            while let Some(id) = certain.pop() {
                let constant = |&arg: &crate::graph::Id| {
                    Some(Grid { shape: Vec::new(), items: vec![crate::graph::Number::Int(main.known(arg)?.clone())] })
                };
                let args = &main[id].args;
                let (site, shown) = match main[id].op {
                    Op::For(_) if args.iter().all(|&extent| main.range(extent).low > 0.into()) => {
                        certain.extend(&main[id].blocks[0]);
                        continue;
                    }
                    Op::Check(site) if main.small(args[0]) == Some(0) => (site, &args[1..]),
                    Op::Bound(site)
                        if main.known(args[0]).is_some_and(|at| *at < 0.into() || *at >= main.range(args[1]).high) =>
                    {
                        (site, &args[..])
                    }
                    _ => continue,
                };
                if let Some(values) = shown.iter().map(constant).collect::<Option<Vec<_>>>().filter(|_| !graph.prints())
                {
                    return Err(Error::Source(self.fault(site, &values)));
                }
            }
            Ok((graph, report))
        })
    }

    pub(crate) fn fault(&self, site: usize, values: &[Grid]) -> String {
        let site = &self.sites[site];
        problem(site.span, site.message(values)).help(site.help.unwrap_or_default()).render(&self.sources)
    }

    pub(crate) fn print(&self, site: usize, values: &[Grid]) {
        let _ = writeln!(std::io::stderr(), "{}", self.sites[site].message(values));
    }

    /// One array for each result, from each part that `next` gives in the type asked for.
    pub(crate) fn gather(&self, mut next: impl FnMut(Dtype, usize) -> Tensor<'static>) -> Vec<Tensor<'static>> {
        let result = |spec: &Spec| {
            Tensor::from_parts(
                (0..spec.scalar.parts()).map(|_| next(Dtype::of(spec.scalar.kind), spec.shape.len())).collect(),
            )
        };
        self.results.iter().map(result).collect()
    }

    /// Runs the plain graph in the interpreter.
    pub fn interpret(&self, arguments: &Arguments) -> Result<Vec<Tensor<'static>>, Error> {
        self.interpret_graph(&self.graph, arguments)
    }

    /// Runs a graph from [`optimise`](Self::optimise) in the interpreter.
    pub fn interpret_graph(&self, graph: &Graph, arguments: &Arguments) -> Result<Vec<Tensor<'static>>, Error> {
        self.accept(arguments)?;
        deep(|| {
            let mut machine = Machine {
                functions: &graph.functions,
                fuel: u64::MAX,
                print: Some(&|site, values| self.print(site, values)),
            };
            let values = machine
                .call(&graph.functions[graph.entry], arguments.parts.iter().map(|part| part.grid().into()).collect());
            let mut values = values.map_err(|stop| match stop {
                Stop::Fault(site, values) => Error::Run(self.fault(site, &values)),
                Stop::Exhausted => {
                    Error::Run("an array is too large for the interpreter\nhelp: use the `cpu` back end".into())
                }
                Stop::Unsound(id) => Error::internal(format!("node %{} left its range", id.0)),
            })?;
            Ok(self.gather(|dtype, _| Tensor::from_grid(dtype, &values.remove(0).grid())))
        })
    }
}
