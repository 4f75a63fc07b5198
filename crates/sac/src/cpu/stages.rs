//! Writes a `for` loop's iterations as stages: short loops along a row, which a C compiler vectorises.
//!
//! A value that `Earlier` reads is computed in a stage that runs ahead, into a buffer of as many rows as are
//! looked back at. A long body is cut into stages too. Rows go in strips, so that the buffers stay in the cache.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::emit::{Emitter, put};
use super::scalar::cast;
use crate::graph::{Delay, Function, Id, Op, Operator};

/// The elements in the widest vector: 512 bits of bytes.
const BLOCK: i64 = 64;
/// The most nodes in a stage. A C compiler's dependence analysis is quadratic in a loop's loads.
const STAGE_NODES: usize = 320;
/// The bytes of a strip's buffers, which is about a first-level cache.
const STRIP_BYTES: i64 = 32 << 10;

#[derive(Default)]
struct Stage {
    /// How far before the loop's first row and column it starts.
    back: Delay,
    nodes: Vec<Id>,
    /// Nodes of earlier stages that it reads.
    loads: Vec<Id>,
}

/// The stages, the last of which feeds the collectors; and each buffered node's stage and number of rows.
fn plan(function: &Function, id: Id, flat: bool) -> (Vec<Stage>, BTreeMap<Id, (usize, i64)>) {
    let body = &function[id].blocks[0];
    let place: FxHashMap<Id, usize> = body.iter().copied().zip(0..).collect();
    let inside = |ids: Vec<Id>| Vec::from_iter(ids.into_iter().filter(|id| place.contains_key(id)));
    let uses = |node: Id| {
        inside(if function[node].blocks.is_empty() { function[node].args.clone() } else { function.free(&[node]) })
    };
    let collected = inside(function[id].outputs.iter().flat_map(|&output| function[output].args.clone()).collect());
    let (mut backs, mut rows) = (FxHashMap::<Id, Delay>::default(), BTreeMap::new());
    for &node in body.iter().rev() {
        let mut back = *backs.entry(node).or_default();
        if let Op::Earlier(delay) = function[node].op {
            back = [back[0] + delay[0], back[1] + delay[1]];
            let held = rows.entry(function[node].args[0]).or_insert(1);
            *held = (delay[0] + 1).max(*held);
        }
        for operand in uses(node) {
            let own = backs.entry(operand).or_default();
            *own = [own[0].max(back[0]), own[1].max(back[1])];
        }
    }
    // Each stage reads for itself what costs only a load.
    let is_index = |node: Id| matches!(function[node].op, Op::Index(_));
    let is_leaf = |node: Id| match function[node].op {
        _ if rows.contains_key(&node) => false,
        Op::Load(_) => flat && uses(node).into_iter().all(is_index),
        ref op => matches!(op, Op::Earlier(_) | Op::Index(_)),
    };
    let mut order = Vec::from_iter(body.iter().copied().filter(|&node| !is_leaf(node)));
    order.sort_by_key(|node| std::cmp::Reverse(backs[node]));
    let (mut stages, mut homes) = (Vec::<Stage>::new(), FxHashMap::default());
    // A table look-up is not vectorised, so in a long body it gets a stage to itself.
    let apart = |node: &Id| flat && body.len() > STAGE_NODES && matches!(function[*node].op, Op::Load(_));
    for node in order {
        let back = backs[&node];
        let fits = |stage: &Stage| {
            stage.back == back
                && (!flat || stage.nodes.len() < STAGE_NODES / 2 && apart(&stage.nodes[0]) == apart(&node))
        };
        if !stages.last().is_some_and(fits) {
            stages.push(Stage { back, ..Stage::default() });
        }
        homes.insert(node, stages.len() - 1);
        stages[homes[&node]].nodes.push(node);
    }
    if stages.last().is_none_or(|stage| stage.back != [0, 0]) {
        stages.push(Stage::default());
    }
    let (mut buffers, last) =
        (BTreeMap::from_iter(rows.iter().map(|(node, &rows)| (*node, (homes[node], rows)))), stages.len() - 1);
    for (index, stage) in stages.iter_mut().enumerate() {
        let direct = stage.nodes.iter().filter(|&&node| !matches!(function[node].op, Op::Earlier(_)));
        for node in Vec::from_iter(
            direct.flat_map(|&node| uses(node)).chain(collected.iter().copied().filter(|_| index == last)),
        ) {
            match homes.get(&node) {
                _ if is_index(node) => {}
                None => stage.nodes.push(node),
                Some(&home) if home != index => {
                    buffers.entry(node).or_insert((home, 1));
                    stage.loads.push(node);
                }
                Some(_) => {}
            }
        }
        for list in [&mut stage.nodes, &mut stage.loads] {
            list.sort_by_key(|node| place[node]);
            list.dedup();
        }
    }
    (stages, buffers)
}

impl Emitter<'_> {
    /// Runs a `for` loop, its first index from `first`, and each to below its entry in `ends`.
    pub fn sweep(&mut self, id: Id, first: &str, ends: &[String]) {
        let (function, rank, n) = (self.function, ends.len(), id.0);
        let plain = function[id].outputs.iter().all(|&output| matches!(function[output].op, Op::Array(_)));
        let flat = function[id].blocks[0].iter().all(|&node| function[node].op.is_flat());
        let (stages, buffers) = plan(function, id, flat);
        let start = |at: usize| if at == 0 { first } else { "0" };
        let (x, y, x_start, x_end) =
            (format!("i{n}_{}", rank - 1), format!("i{n}_{}", rank.max(2) - 2), start(rank - 1), &ends[rank - 1]);
        let lead = stages.iter().map(|stage| stage.back[0]).max().unwrap_or(0);
        let narrow = function.range(function[id].args[rank - 1]).high < BLOCK.into();
        let column_bytes: i64 = buffers.iter().map(|(&node, _)| i64::from(self.lane(node).bytes())).sum();
        let hinted = if let Op::For(schedule) = &function[id].op {
            schedule.piece.last().map(|&width| i64::from(width))
        } else {
            None
        };
        let strip = hinted.unwrap_or(STRIP_BYTES / column_bytes.max(1)).clamp(4 * BLOCK, 4096) / BLOCK * BLOCK;

        put!(
            self,
            "if ({}) {{",
            Vec::from_iter(ends.iter().enumerate().map(|(at, end)| format!("{} < {end}", start(at)))).join(" && ")
        );
        if !buffers.is_empty() {
            put!(self, "i64 room{n} = 0;");
            for (&node, &(home, rows)) in &buffers {
                let width = if rows > 1 { x_end.clone() } else { strip.to_string() };
                put!(
                    self,
                    "const i64 pitch{} = ({width} + {}) & -{BLOCK}, place{0} = room{n};",
                    node.0,
                    stages[home].back[1] + 3 * BLOCK
                );
                put!(self, "room{n} += pitch{} * {};", node.0, rows * i64::from(self.lane(node).bytes()));
            }
            put!(self, "char *const scratch{n} = memset(sac_allocate(c, room{n}), 0, room{n});");
        }
        for (at, end) in ends[..rank - 1].iter().enumerate() {
            put!(
                self,
                "for (i64 i{n}_{at} = {} - {}; i{n}_{at} < {end}; i{n}_{at}++)",
                start(at),
                if at + 2 == rank { lead } else { 0 }
            );
        }
        // The last strip takes the remainder, so that it is never narrower than a block.
        put!(self, "for (i64 from{n} = {x_start}, to{n}; from{n} < {x_end}; from{n} = to{n}) {{");
        put!(
            self,
            "to{n} = {};",
            if buffers.is_empty() {
                x_end.clone()
            } else {
                format!("{x_end} - from{n} < {} ? {x_end} : from{n} + {strip}", strip + BLOCK)
            }
        );
        let slot = |this: &Self, node: Id, [up, left]: Delay| {
            let (home, rows) = buffers[&node];
            let row = if rows > 1 {
                format!("(u64)({y} + {}) % {rows} * pitch{}", lead - up, node.0)
            } else {
                format!("-from{n}")
            };
            format!(
                "(({} *)(scratch{n} + place{}))[(i64)({row}) + {x} + {}]",
                this.lane(node),
                node.0,
                stages[home].back[1] - left
            )
        };
        for (index, stage) in stages.iter().enumerate() {
            let is_last = index + 1 == stages.len();
            let body = |this: &mut Self| {
                for &node in &stage.loads {
                    put!(this, "const {} {} = {};", this.lane(node), this.var(node), slot(this, node, [0, 0]));
                }
                for &node in &stage.nodes {
                    if let (Op::Earlier(delay), &[source]) = (&function[node].op, &function[node].args[..]) {
                        let value = cast(&slot(this, source, *delay), this.lane(source), this.lane(node));
                        put!(this, "const {} {} = {value};", this.lane(node), this.var(node));
                    } else {
                        this.node(node);
                    }
                    if buffers.get(&node).is_some_and(|&(home, _)| home == index) {
                        put!(this, "{} = {};", slot(this, node, [0, 0]), this.var(node));
                    }
                }
                if is_last {
                    this.iteration(id, &[]);
                }
            };
            let from = format!("(from{n} - {})", stage.back[1]);
            let harmless = |&node: &Id| match function.pure(node) {
                Some((Operator::Div | Operator::Rem, args)) => {
                    function.small(args[1]).is_some_and(|divisor| divisor > 0)
                }
                Some((operator, _)) => operator != Operator::Root,
                None => matches!(function[node].op, Op::Earlier(_)),
            };
            // A stage that touches only buffers may run past its end. Any other repeats part of its last block.
            let overruns = !is_last && stage.nodes.iter().all(harmless);
            let independent = !is_last || flat && plain;
            // Loads that skip elements need a scalar tail, which a row can afford and a block cannot.
            let skips = |&node: &Id| matches!(&function[node].op, Op::Load(axes) if axes.last().is_some_and(|axis| axis.step > 1));
            let blocks = !narrow && independent && !stage.nodes.iter().any(skips);
            put!(
                self,
                "if ({}) {{",
                if lead > 0 { format!("{y} >= {} - {}", start(rank - 2), stage.back[0]) } else { "1".into() }
            );
            if blocks {
                put!(
                    self,
                    "if ({}) for (i64 block = {from}; block < to{n}; block += {BLOCK}) {{",
                    if overruns { "1".into() } else { format!("to{n} - {from} >= {BLOCK}") }
                );
                put!(
                    self,
                    "const i64 base = {};",
                    if overruns {
                        "block".into()
                    } else {
                        format!("block + {BLOCK} < to{n} ? block : to{n} - {BLOCK}")
                    }
                );
                put!(
                    self,
                    "SAC_INDEPENDENT for (i64 lane = 0; lane < {BLOCK}; lane++) {{ const i64 {x} = base + lane;"
                );
                self.scoped(body);
                put!(self, "}} }}{}", if overruns { "" } else { " else" });
            }
            if !blocks && independent {
                put!(self, "SAC_INDEPENDENT");
            } else if flat
                && function[id].outputs.iter().any(|&output| matches!(function[output].op, Op::Scatter(_)))
                && is_last
            {
                put!(self, "#pragma GCC unroll 4");
            }
            if !(blocks && overruns) {
                put!(
                    self,
                    "for (i64 {x} = {from}; {x} < to{n}; {x}++) {{{}",
                    if blocks { " __asm__(\"\"); /* too short to vectorise */" } else { "" }
                );
                self.scoped(body);
                put!(self, "}}");
            }
            put!(self, "}}");
        }
        put!(self, "}}");
        if !buffers.is_empty() {
            put!(self, "sac_release(c, scratch{n});");
        }
        put!(self, "}}");
    }
}
