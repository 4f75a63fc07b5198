//! The optimiser: a file a pass.
//!
//! A pass copies each function through a `Rewriter`. The rules of earlier passes stay on, so that what one
//! pass exposes, the others take up at once.

mod compact;
mod cost;
mod dead;
mod fold;
mod fuse;
mod inline;
mod lookup;
mod motion;
mod propagate;
mod regroup;
mod rewrite;
mod sizes;
mod strength;
mod temporal;
mod unroll;
mod widths;
mod window;

pub use self::cost::Cost;
use self::rewrite::Context;
use crate::Span;
use crate::graph::Graph;

macro_rules! passes {
    ($($pass:ident $name:literal $doc:literal)*) => {
        /// An optimisation that can be switched off.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Pass {
            $(#[doc = $doc] $pass,)*
        }

        impl Pass {
            /// Every pass, in the order of its first run.
            pub const ALL: &[Self] = &[$(Self::$pass),*];

            /// Its name in options and reports.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$pass => $name,)*
                }
            }
        }
    };
}

passes! {
    Inline "inline" "Replaces calls by their bodies."
    DeadCode "dead-code" "Removes what no result needs."
    Fold "fold" "Evaluates constants, and applies identities."
    Cse "cse" "Computes equal expressions once."
    Sizes "sizes" "Size inference."
    Widths "widths" "Bit-width narrowing."
    Strength "strength" "Replaces operators by cheaper ones."
    Lookup "lookup" "Tabulates what a pragma marks."
    Propagate "propagate" "Array value propagation."
    Unroll "unroll" "Unrolls inner loops of constant shape."
    Motion "motion" "Moves invariant code out of loops."
    Fuse "fuse" "Loop fusion, also across extents."
    Regroup "regroup" "Reorders sums and extremes by column and by factor."
    Temporal "temporal-cse" "Takes from a register what an earlier column computed."
    Narrow "window-narrowing" "Drops window columns that nothing reads."
    Compact "window-compaction" "Moves operations to the newest column."
}

impl std::str::FromStr for Pass {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let names = || Vec::from_iter(Self::ALL.iter().map(|pass| pass.name())).join(", ");
        Self::ALL
            .iter()
            .copied()
            .find(|pass| pass.name() == name)
            .ok_or_else(|| format!("no pass is called `{name}`; they are {}", names()))
    }
}

/// What the graph is optimised for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Target {
    /// Time. Delays and tables are used only where they beat vector arithmetic.
    #[default]
    Cpu,
    /// Operators and registers.
    Hardware,
}

/// The optimiser's settings.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What to optimise for.
    pub target: Target,
    /// The passes that are switched off.
    pub without: Vec<Pass>,
}

/// What the passes did.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The cost of the `source`, then after each pass.
    pub rows: Vec<(&'static str, Cost)>,
    /// Hints that could not be followed.
    pub warnings: Vec<String>,
}

/// The optimised graph, its report, and the places of `lookup` hints that could not be followed.
pub(crate) fn run(plain: &Graph, options: &Options) -> (Graph, Report, Vec<Span>) {
    let (mut graph, mut context) = (plain.clone(), Context::new(plain, options));
    let mut report = Report { rows: vec![("source", Cost::of(plain))], warnings: Vec::new() };
    for &pass in Pass::ALL.iter().filter(|pass| !options.without.contains(pass)) {
        context.active.push(pass);
        for index in graph.reached().into_iter().rev().filter(|&index| pass != Pass::Inline || index == plain.entry) {
            let (context, function) = (&mut context, graph.functions[index].clone());
            graph.functions[index] = match pass {
                Pass::Inline | Pass::Lookup => inline::run(context, &function),
                Pass::Sizes => sizes::run(context, &function),
                Pass::Unroll => unroll::run(context, &function),
                Pass::Fuse => fuse::run(context, function),
                Pass::Regroup => regroup::run(context, &function),
                Pass::Temporal => temporal::run(context, &function),
                Pass::Narrow => window::narrow(function),
                Pass::Compact => compact::run(context, function),
                _ => context.copy(&function),
            };
        }
        report.rows.push((pass.name(), Cost::of(&graph)));
    }
    if context.is_on(Pass::Widths) {
        graph.functions.iter_mut().for_each(widths::truncate);
        report.rows.push((Pass::Widths.name(), Cost::of(&graph)));
    }
    if context.is_on(Pass::Lookup) {
        context.unusable.extend(lookup::remaining(&graph));
    }
    (graph, report, context.unusable)
}
