//! The graph as text, and as a picture for Graphviz.

use std::fmt::{self, Display, Write};

use super::{Element, Function, Graph, Id, Number, Op, Type};

impl Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let class = self.element.range().map_or('f', |range| if range.width().signed { 'i' } else { 'u' });
        write!(out, "{class}{}", self.element.bits())?;
        self.extents
            .iter()
            .try_for_each(|extent| write!(out, "[{}]", extent.constant().map_or(":".into(), |n| n.to_string())))
    }
}

impl Function {
    fn operand(&self, id: Id) -> String {
        match &self[id].op {
            Op::Constant(Number::Int(value)) => value.to_string(),
            Op::Constant(Number::Float(_, value)) => format!("{value:?}"),
            Op::Table(..) => format!("table{}:{}", id.0, self[id].ty),
            _ => format!("%{}", id.0),
        }
    }

    fn operands(&self, ids: &[Id]) -> String {
        Vec::from_iter(ids.iter().map(|&id| self.operand(id))).join(", ")
    }

    fn line(&self, id: Id) -> String {
        let node = &self[id];
        let op = match &node.op {
            Op::Pure(super::Operator::Wrap(width)) => format!("wrap({})", Type::from(Element::Int(width.range()))),
            Op::Pure(operator) => format!("{operator:?}"),
            Op::For(_) => "for".into(),
            Op::Load(axes) => axes
                .iter()
                .fold("load".into(), |text, axis| format!("{text}[*{}{:+}]", axis.step, axis.start + axis.offset)),
            other => format!("{other:?}"),
        };
        let name = node.name.as_ref().map_or(String::new(), |name| format!("  ; {name}"));
        format!("%{}: {} = {} {}{name}", id.0, node.ty, op.to_lowercase().replace('"', ""), self.operands(&node.args))
    }

    fn write_block(&self, out: &mut fmt::Formatter, block: &[Id], indent: usize) -> fmt::Result {
        block.iter().try_for_each(|&id| {
            writeln!(out, "{:indent$}{}", "", self.line(id))?;
            for (arm, inner) in self[id].blocks.iter().enumerate() {
                if arm > 0 {
                    writeln!(out, "{:indent$}else", "")?;
                }
                self.write_block(out, inner, indent + 2)?;
            }
            self.write_block(out, &self[id].outputs, indent)
        })
    }

    fn draw(&self, out: &mut String, block: &[Id]) -> fmt::Result {
        block.iter().try_for_each(|&id| {
            let name = |id: Id| format!("\"{}.{}\"", self.name, id.0);
            writeln!(out, "{} [label=\"{}\"];", name(id), self.line(id))?;
            for &arg in self[id].args.iter().filter(|&&arg| !self[arg].op.is_constant()) {
                writeln!(out, "{} -> {};", name(arg), name(id))?;
            }
            for (arm, inner) in self[id].blocks.iter().enumerate() {
                writeln!(out, "subgraph cluster_{}_{}_{arm} {{", self.name, id.0)?;
                self.draw(out, inner)?;
                writeln!(out, "}}")?;
            }
            self.draw(out, &self[id].outputs)
        })
    }
}

impl Display for Graph {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "sac-graph 1")?;
        self.reached().into_iter().try_for_each(|index| {
            let function = &self.functions[index];
            writeln!(out, "function {index} {}", function.name)?;
            function.write_block(out, &[&function.parameters[..], &function.body].concat(), 2)?;
            writeln!(out, "  return {}", function.operands(&function.results))
        })
    }
}

impl Graph {
    /// The graph in the DOT language. Its only text from the source is names, which need no escapes.
    pub fn dot(&self) -> String {
        let mut out = String::from("digraph sac {\nnode [shape=box];\n");
        for function in self.reached().into_iter().map(|index| &self.functions[index]) {
            function.draw(&mut out, &[&function.parameters[..], &function.body].concat()).expect("a string has room");
        }
        out + "}\n"
    }
}
