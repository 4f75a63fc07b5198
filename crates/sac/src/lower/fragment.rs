//! Finds a fragment's parameters: its free names, in order of first use.

use crate::syntax::ast::*;

/// Each free name, with the rank that its first use suggests.
pub(crate) fn free_names(body: &Body) -> Vec<(Name, usize)> {
    let mut search = Search::default();
    search.body(body);
    search.free.sort_by_key(|(name, _)| (name.span.file, name.span.start));
    search.free
}

#[derive(Default)]
struct Search<'a> {
    bound: Vec<&'a str>,
    free: Vec<(Name, usize)>,
}

impl<'a> Search<'a> {
    fn name(&mut self, name: &Name, rank: usize) {
        if !self.bound.iter().rev().any(|bound| *bound == name.text)
            && self.free.iter().all(|(free, _)| free.text != name.text)
        {
            self.free.push((name.clone(), rank));
        }
    }

    fn body(&mut self, body: &'a Body) {
        let outer = self.bound.len();
        self.statements(&body.statements);
        self.exprs(&body.results);
        self.bound.truncate(outer);
    }

    fn statements(&mut self, statements: &'a [Statement]) {
        for statement in statements {
            statement.targets.iter().for_each(|target| {
                if let Target::Next(name) = target {
                    self.name(name, 0)
                }
            });
            match &statement.action {
                Action::Bind(exprs) => self.exprs(exprs),
                Action::Literal(literal) => self.literal(literal),
                Action::Print(condition, shown) | Action::Assert(condition, shown) => {
                    self.expr(condition, 0);
                    shown.iter().for_each(|item| {
                        if let Shown::Variable(name) = item {
                            self.name(name, 0)
                        }
                    });
                }
            }
            statement.targets.iter().for_each(|target| {
                if let Target::Declare(_, name) = target {
                    self.bound.push(&name.text)
                }
            });
        }
    }

    fn literal(&mut self, literal: &'a Literal) {
        match literal {
            Literal::Elements(items, _) => self.exprs(items),
            Literal::Rows(rows, _) => rows.iter().for_each(|row| self.literal(row)),
        }
    }

    fn exprs(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) {
        exprs.into_iter().for_each(|expr| self.expr(expr, 0));
    }

    fn call(&mut self, call: &'a Call) {
        let rank = if call.name.text.starts_with("array_") || call.name.text == "extents" { 2 } else { 0 };
        call.arguments.iter().take(1).for_each(|first| self.expr(first, rank));
        self.exprs(call.listed.iter().chain(call.arguments.iter().skip(1)));
    }

    fn expr(&mut self, expr: &'a Expr, rank: usize) {
        match &expr.form {
            Form::Integer(_) | Form::Pattern(_) | Form::Real(_) | Form::Bool(_) => {}
            Form::Variable(name) => self.name(name, rank),
            Form::Subscripted(name, subscripts) => {
                self.name(name, subscripts.len());
                subscripts.iter().for_each(|subscript| match subscript {
                    Subscript::One(index) => self.expr(index, 0),
                    Subscript::Slice(parts) => self.exprs(parts.iter().flatten()),
                });
            }
            Form::Call(call) => self.call(call),
            Form::Negate(inner) | Form::Not(inner) | Form::Cast(_, inner) | Form::Parenthesised(inner) => {
                self.expr(inner, rank)
            }
            Form::Chain(first, rest) => {
                self.exprs([&**first].into_iter().chain(rest.iter().map(|(_, operand)| operand)))
            }
            Form::Conditional(parts) => self.exprs(&**parts),
            Form::Complex(parts) => self.exprs(&**parts),
            Form::Block(body) => self.body(body),
            Form::If(arms, otherwise) => {
                for (condition, body) in arms {
                    self.expr(condition, 0);
                    self.body(body);
                }
                self.body(otherwise);
            }
            Form::Switch(subject, cases, default) => {
                self.expr(subject, 0);
                cases.iter().map(|case| &case.body).chain(default).for_each(|body| self.body(body));
            }
            Form::Loop(repetition) => {
                let outer = self.bound.len();
                match &repetition.header {
                    Header::While(condition) => self.expr(condition, 0),
                    Header::Dot(generators) | Header::Cross(generators) => self.generators(generators),
                }
                self.statements(&repetition.statements);
                repetition.collectors.iter().for_each(|call| self.call(call));
                self.bound.truncate(outer);
            }
        }
    }

    fn generators(&mut self, generators: &'a [Generator]) {
        let mut names = Vec::new();
        for generator in generators {
            match &generator.source {
                Source::Ranges(ranges) => self.exprs(ranges.iter().flat_map(|(low, high)| low.iter().chain([high]))),
                Source::Array(name, piece, source) => {
                    let rank = match piece {
                        Piece::Element => 2,
                        Piece::Slice(pattern) => pattern.len(),
                        Piece::Window(sizes) => sizes.iter().map(|size| self.expr(size, 0)).count(),
                    };
                    self.expr(source, rank);
                    names.push(name);
                }
            }
            self.exprs(generator.steps.iter().flatten());
            names.extend(generator.binders.iter().flatten().map(|(_, name)| name));
        }
        self.bound.extend(names.into_iter().map(|name| name.text.as_str()));
    }
}
