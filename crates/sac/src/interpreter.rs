//! Runs a graph on big integers, with no cleverness: the oracle for the passes and the back ends.

use std::sync::Arc;

use num_traits::{ToPrimitive, Zero};
use rustc_hash::FxHashMap;

use crate::graph::{Function, Grid, Id, Node, Number, Op, count, positions};

/// The most elements in an array, each of which takes 40 bytes here.
const MOST_ELEMENTS: usize = 1 << 26;

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Number(Number),
    Array(Arc<Grid>),
}

impl Value {
    fn number(&self) -> &Number {
        let Self::Number(number) = self else { panic!("the graph is well typed") };
        number
    }

    fn array(&self) -> &Grid {
        let Self::Array(grid) = self else { panic!("the graph is well typed") };
        grid
    }

    fn size(&self) -> usize {
        self.number().int().to_usize().unwrap_or(usize::MAX)
    }

    fn holds(&self) -> bool {
        !self.number().int().is_zero()
    }

    pub fn grid(&self) -> Grid {
        match self {
            Self::Number(number) => Grid { shape: Vec::new(), items: vec![number.clone()] },
            Self::Array(grid) => (**grid).clone(),
        }
    }
}

impl From<Grid> for Value {
    fn from(mut grid: Grid) -> Self {
        if grid.shape.is_empty() { Self::Number(grid.items.remove(0)) } else { Self::Array(grid.into()) }
    }
}

fn int(value: impl Into<num_bigint::BigInt>) -> Value {
    Value::Number(Number::Int(value.into()))
}

pub(crate) enum Stop {
    /// A site, and the values that its message shows.
    Fault(usize, Vec<Grid>),
    /// Out of steps or memory, or at a `print` with nowhere to write.
    Exhausted,
    /// A node left its range, or loaded from outside its array.
    Unsound(Id),
}

type Ran<T> = Result<T, Stop>;
/// Takes a `print`'s site and values.
pub(crate) type Printer<'a> = &'a dyn Fn(usize, &[Grid]);

pub(crate) struct Machine<'a> {
    pub functions: &'a [Function],
    /// The steps left.
    pub fuel: u64,
    pub print: Option<Printer<'a>>,
}

/// The values of a function's nodes from `base` on.
struct Frame<'a> {
    function: &'a Function,
    base: usize,
    values: Vec<Value>,
}

impl<'a> Frame<'a> {
    fn new(function: &'a Function, base: usize) -> Self {
        Self { function, base, values: vec![int(0); function.nodes.len() - base] }
    }

    fn get(&self, id: Id) -> Value {
        match &self.function[id].op {
            Op::Constant(number) => Value::Number(number.clone()),
            Op::Table(grid, _) => Value::Array(Arc::clone(grid)),
            _ => self.values[id.0 - self.base].clone(),
        }
    }

    fn all(&self, ids: &[Id]) -> Vec<Value> {
        ids.iter().map(|&id| self.get(id)).collect()
    }

    fn set(&mut self, id: Id, value: Value) {
        self.values[id.0 - self.base] = value;
    }

    /// A node of `body` at other indices.
    fn elsewhere(&self, body: &[Id], id: Id, at: &[i64], seen: &mut FxHashMap<(Id, Vec<i64>), Value>) -> Ran<Value> {
        let (node, key) = (&self.function[id], (id, at.to_vec()));
        let value = match node.op {
            _ if let Some(value) = seen.get(&key) => value.clone(),
            _ if !body.contains(&id) => self.get(id),
            Op::Index(dimension) => int(at[dimension]),
            Op::Earlier(delay) => {
                let mut back = at.to_vec();
                back.iter_mut().rev().zip(delay.iter().rev()).for_each(|(index, delay)| *index -= delay);
                self.elsewhere(body, node.args[0], &back, seen)?
            }
            _ => compute(
                id,
                node,
                &node.args.iter().map(|&arg| self.elsewhere(body, arg, at, seen)).collect::<Ran<Vec<_>>>()?,
            )?,
        };
        seen.insert(key, value.clone());
        Ok(value)
    }
}

impl Machine<'_> {
    pub fn call(&mut self, function: &Function, arguments: Vec<Value>) -> Ran<Vec<Value>> {
        let mut frame = Frame::new(function, 0);
        function.parameters.iter().zip(arguments).for_each(|(&id, value)| frame.set(id, value));
        self.block(&mut frame, &function.body, &[])?;
        Ok(frame.all(&function.results))
    }

    /// The outputs of a loop that takes only constants from outside.
    pub fn evaluate(&mut self, function: &Function, id: Id) -> Ran<Vec<Value>> {
        let mut frame = Frame::new(function, id.0);
        self.repeat(&mut frame, &function[id])?;
        Ok(frame.all(&function[id].outputs))
    }

    /// `at` is the indices, if this is a loop's body. Returns whether it ran to its end.
    fn block(&mut self, frame: &mut Frame, block: &[Id], at: &[usize]) -> Ran<bool> {
        self.fuel = self.fuel.checked_sub(1 + block.len() as u64).ok_or(Stop::Exhausted)?;
        let (function, mut args, mut seen) = (frame.function, Vec::new(), FxHashMap::default());
        for &id in block {
            let node = &function[id];
            args.clear();
            args.extend(node.args.iter().map(|&arg| frame.get(arg)));
            let shown = |first: usize| Vec::from_iter(args[first..].iter().map(Value::grid));
            match node.op {
                Op::Continue if !args[0].holds() => return Ok(false),
                Op::Check(site) if !args[0].holds() => return Err(Stop::Fault(site, shown(1))),
                Op::Print(site) if args[0].holds() => self.print.ok_or(Stop::Exhausted)?(site, &shown(1)),
                Op::Bound(site) if args[0].size() >= args[1].size() => return Err(Stop::Fault(site, shown(0))),
                Op::Bound(_) => frame.set(id, args[0].clone()),
                Op::Continue | Op::Check(_) | Op::Print(_) | Op::Carried => {}
                Op::Index(dimension) => frame.set(id, int(at[dimension])),
                Op::Earlier(_) => frame.set(
                    id,
                    frame.elsewhere(block, id, &Vec::from_iter(at.iter().map(|&index| index as i64)), &mut seen)?,
                ),
                Op::For(_) | Op::While => self.repeat(frame, node)?,
                Op::If => {
                    let arm = usize::from(!args[0].holds());
                    self.block(frame, &node.blocks[arm], &[])?;
                    node.outputs
                        .iter()
                        .for_each(|&output| frame.set(output, frame.get(function[output].args[1 + arm])));
                }
                Op::Call(callee) => {
                    let results = self.call(&self.functions[callee], args.clone())?;
                    for &output in &node.outputs {
                        let Op::Returned(result) = function[output].op else { return Err(Stop::Unsound(output)) };
                        frame.set(output, results[result].clone());
                    }
                }
                _ => frame.set(id, compute(id, node, &args)?),
            }
        }
        Ok(true)
    }

    fn repeat(&mut self, frame: &mut Frame, node: &Node) -> Ran<()> {
        let (function, body) = (frame.function, &node.blocks[0]);
        let mut shape = if node.op == Op::While {
            vec![usize::MAX]
        } else {
            Vec::from_iter(frame.all(&node.args).iter().map(Value::size))
        };
        let carried = Vec::from_iter(body.iter().copied().filter(|&id| function[id].op == Op::Carried));
        let carry = |frame: &mut Frame, from: usize| {
            let values = Vec::from_iter(carried.iter().map(|&id| frame.get(function[id].args[from])));
            carried.iter().zip(values).for_each(|(&id, value)| frame.set(id, value));
        };
        carry(frame, 0);
        let start = |&output: &Id| match (&function[output].op, &function[output].args[..]) {
            (Op::Reduce(_), &[_, identity, _]) => Ok(vec![frame.get(identity)]),
            (Op::Scatter(_), &[_, identity, _, bins, ..]) => {
                Ok(vec![frame.get(identity); room(frame.get(bins).size())?])
            }
            _ => Ok(Vec::new()),
        };
        let (mut gathered, mut trips) = (node.outputs.iter().map(start).collect::<Ran<Vec<_>>>()?, 0);
        for at in positions(&shape) {
            if !self.block(frame, body, &at)? {
                break;
            }
            for (&output, values) in node.outputs.iter().zip(&mut gathered) {
                let args = frame.all(&function[output].args[1..]);
                match function[output].op {
                    Op::Array(_) => values.extend(args),
                    Op::Stack(_) | Op::Chain(_) => values.push(args[0].clone()),
                    Op::Append if args[0].holds() => values.push(args[1].clone()),
                    Op::Reduce(operator) | Op::Scatter(operator) if args.get(3).is_none_or(Value::holds) => {
                        let total = &mut values[args.get(4).map_or(0, Value::size)];
                        *total = Value::Number(operator.apply(&[total.number(), args[1].number()]));
                    }
                    _ => {}
                }
                room(values.len())?;
            }
            carry(frame, 1);
            trips += 1;
        }
        if node.op == Op::While {
            shape[0] = trips;
        }
        for (&output, values) in node.outputs.iter().zip(gathered) {
            let numbers =
                |shape| Value::from(Grid { shape, items: values.iter().map(|value| value.number().clone()).collect() });
            let Node { op, args, .. } = &function[output];
            let value = match op {
                Op::Final => frame.get(args[1]),
                Op::Reduce(_) => values[0].clone(),
                Op::Array(piece) => numbers([&shape[..], piece].concat()),
                &(Op::Stack(site) | Op::Chain(site)) => {
                    let pieces = Vec::from_iter(values.iter().map(Value::array));
                    let piece = pieces.first().map_or_else(
                        || frame.all(&args[2..]).iter().map(Value::size).collect(),
                        |first| first.shape.clone(),
                    );
                    let fixed = piece.len() - usize::from(matches!(op, Op::Chain(_)));
                    if pieces.iter().any(|other| other.shape[..fixed] != piece[..fixed]) {
                        return Err(Stop::Fault(site, Vec::new()));
                    }
                    room(pieces.iter().map(|piece| piece.items.len()).sum())?;
                    match op {
                        Op::Chain(_) => chain(&piece[..fixed], &pieces),
                        _ => Grid {
                            shape: [&shape[..], &piece].concat(),
                            items: pieces.iter().flat_map(|piece| piece.items.clone()).collect(),
                        }
                        .into(),
                    }
                }
                _ => numbers(vec![values.len()]),
            };
            frame.set(output, value);
        }
        Ok(())
    }
}

fn room(elements: usize) -> Ran<usize> {
    if elements > MOST_ELEMENTS { Err(Stop::Exhausted) } else { Ok(elements) }
}

/// `pieces` joined along the dimension that follows `rows`.
fn chain(rows: &[usize], pieces: &[&Grid]) -> Value {
    let width = |piece: &Grid| piece.shape[rows.len()];
    let row = |row: usize| pieces.iter().flat_map(move |piece| &piece.items[row * width(piece)..][..width(piece)]);
    let shape = [rows, &[pieces.iter().map(|piece| width(piece)).sum()]].concat();
    Grid { shape, items: (0..count(rows)).flat_map(row).cloned().collect() }.into()
}

fn item(grid: &Grid, indices: impl Iterator<Item = usize>) -> Option<&Number> {
    grid.items.get(
        indices.zip(&grid.shape).try_fold(0, |at, (index, &extent)| (index < extent).then(|| at * extent + index))?,
    )
}

fn compute(id: Id, node: &Node, args: &[Value]) -> Ran<Value> {
    Ok(match &node.op {
        Op::Pure(operator) => {
            let operands = [0, 1, 2].map(|at| args[at.min(args.len() - 1)].number());
            match (operator.apply(&operands[..args.len()]), node.ty.element.range()) {
                (Number::Int(value), Some(range)) if node.truncated => int(range.width().wrap(&value)),
                (Number::Int(value), Some(range)) if value < range.low || value > range.high => {
                    return Err(Stop::Unsound(id));
                }
                (number, _) => Value::Number(number),
            }
        }
        Op::Extent(dimension) => int(args[0].array().shape[*dimension]),
        Op::Load(axes) => {
            let indices = axes
                .iter()
                .zip(&args[1..])
                .map(|(axis, base)| base.number().int() * axis.step + axis.start + axis.offset);
            Value::Number(
                item(args[0].array(), indices.map(|index| index.to_usize().unwrap_or(usize::MAX)))
                    .ok_or(Stop::Unsound(id))?
                    .clone(),
            )
        }
        Op::Pack(shape) => {
            Grid { shape: shape.clone(), items: args.iter().map(|arg| arg.number().clone()).collect() }.into()
        }
        Op::Pad => {
            let (inner, layers) = (args[0].array(), args[1].size());
            let shape = Vec::from_iter(inner.shape.iter().map(|extent| extent + 2 * layers));
            room(count(&shape))?;
            let each = |at: Vec<usize>| {
                item(inner, at.iter().map(|index| index.wrapping_sub(layers))).unwrap_or(args[2].number()).clone()
            };
            Grid { items: positions(&shape).map(each).collect(), shape }.into()
        }
        Op::Concat => {
            let (left, right) = (args[0].array(), args[1].array());
            room(left.items.len() + right.items.len())?;
            chain(&left.shape[..left.shape.len() - 1], &[left, right])
        }
        Op::Sort => {
            let mut grid = args[0].grid();
            grid.items.sort_by(|a, b| match (a, b) {
                (Number::Float(_, a), Number::Float(_, b)) => a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan())),
                _ => a.int().cmp(b.int()),
            });
            grid.into()
        }
        _ => return Err(Stop::Unsound(id)),
    })
}
