//! Parses programs, functions, types, statements and pragmas.

use num_traits::ToPrimitive;

use super::ast::{Action, Body, Expr, Form, Function, Hint, Literal, Name, Shown, Statement, Target, Unit, Written};
use super::cursor::Parser;
use super::token::Tag;
use crate::diagnostic::{Checked, problem, refuse};
use crate::graph::{Precision, Width};
use crate::{Kind, Scalar, Spec, limits};

impl Parser<'_> {
    pub fn unit(&mut self) -> Unit {
        if !self.starts_function() {
            return Unit::Fragment(self.fragment());
        }
        let mut exports = Vec::new();
        if self.accept(Tag::Export) {
            let names = |parser: &mut Self| parser.list(Self::name).and_then(|names| parser.semicolon().and(Ok(names)));
            exports = self.recovering(names).unwrap_or_default();
        }
        let mut functions = Vec::new();
        while self.peek() != Tag::End {
            functions.extend(self.recovering(Self::function));
        }
        Unit::Functions { exports, functions }
    }

    fn starts_function(&self) -> bool {
        let start = self.past_pragmas(0);
        let after_type = start + 1 + usize::from(self.ahead(start) == Tag::Complex);
        let (first, second) = (self.ahead(after_type), self.ahead(after_type + 1));
        self.peek() == Tag::Export
            || matches!((first, second), (Tag::OpenBracket | Tag::Comma, _) | (Tag::Name, Tag::Open))
                && (self.ahead(start).starts_type() || first == Tag::Name && self.ahead(start) == Tag::Name)
    }

    pub fn starts_statement(&self, ahead: usize) -> bool {
        let tag = self.ahead(self.past_pragmas(ahead));
        tag.starts_type() || matches!(tag, Tag::Next | Tag::Blank | Tag::Print | Tag::Assert)
    }

    fn fragment(&mut self) -> Body {
        if self.peek() == Tag::End {
            self.diagnostics.error(problem(self.span(), "the program is empty").help("write a function `main`"));
        }
        let mut body = Body { statements: Vec::new(), results: Vec::new(), span: self.span() };
        while self.peek() != Tag::End {
            let start = self.span();
            if matches!(self.ahead(self.past_pragmas(0)), Tag::For | Tag::While) {
                body.results = Vec::from_iter(self.recovering(|parser| {
                    let last = parser.primary()?;
                    parser.semicolon()?;
                    let help = "only the last loop of a fragment stands alone: bind the values of this one to names";
                    parser.expect(Tag::End).map_err(|error| error.help(help))?;
                    Ok(last)
                }));
            } else if let Some(statement) = self.recovering(Self::statement) {
                let variable = |target: &Target| match target {
                    Target::Declare(_, name) => Some(Expr { span: name.span, form: Form::Variable(name.clone()) }),
                    _ => None,
                };
                if !statement.targets.is_empty() {
                    body.results = statement.targets.iter().filter_map(variable).collect();
                }
                body.statements.push(statement);
            }
            body.span = self.since(start);
        }
        body
    }

    fn function(&mut self) -> Checked<Function> {
        let (hints, results, name) = (self.pragmas()?, self.list(Self::typespec)?, self.name()?);
        let parameters = self.within(Tag::Open, |parser| match parser.peek() {
            Tag::Close => Ok(Vec::new()),
            _ => parser.list(Self::parameter),
        })?;
        let body = if self.peek() == Tag::Semicolon { None } else { Some(self.body()?) };
        self.semicolon()?;
        Ok(Function { hints, results, name, parameters, body })
    }

    fn parameter(&mut self) -> Checked<(Written, Option<Name>)> {
        let written = self.typespec()?;
        if matches!(self.peek(), Tag::Comma | Tag::Close) {
            return Ok((written, None));
        }
        self.named(written).map(|(written, name)| (written, Some(name)))
    }

    pub fn declaration(&mut self) -> Checked<(Written, Name)> {
        self.typespec().and_then(|written| self.named(written))
    }

    /// The name and shape that follow a declaration's type.
    fn named(&mut self, written: Written) -> Checked<(Written, Name)> {
        if !written.spec.shape.is_empty() {
            return refuse(written.span, "a variable's shape follows its name", "write it as in `uint8 Image[:,:]`");
        }
        let name = self.name()?;
        let spec = Spec { shape: self.shape()?, ..written.spec };
        Ok((Written { spec, span: self.since(written.span) }, name))
    }

    pub fn typespec(&mut self) -> Checked<Written> {
        let start = self.span();
        let complex = self.accept(Tag::Complex);
        let kind = match self.peek() {
            Tag::Bool => Kind::Bool,
            Tag::Float => Kind::Float(Precision::Single),
            Tag::Double => Kind::DOUBLE,
            Tag::Sized => self.sized()?,
            _ => {
                let help = "types are written as `uint8`, `int12`, `fix16.4`, `bits8`, `bool`, `float` or `double`";
                return Err(self.expected("a type").help(help));
            }
        };
        self.take();
        if complex && kind.width().is_some_and(|width| !width.signed) {
            let help = "the parts are `int`, `fix`, `float` or `double`";
            return refuse(self.since(start), format!("a complex type cannot have `{kind}` parts"), help);
        }
        let spec = Spec { scalar: Scalar { kind, complex }, shape: self.shape()? };
        Ok(Written { spec, span: self.since(start) })
    }

    fn sized(&self) -> Checked<Kind> {
        let text = self.text();
        let digits = text.trim_start_matches(char::is_alphabetic);
        let (bits, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
        let [bits, fraction] = [bits, fraction].map(|digits| digits.parse().unwrap_or(u32::MAX));
        let signed = text.starts_with(['i', 'f']);
        let (least, most) = (1 + u32::from(signed), limits::TYPE_BITS);
        let help = if !(least..=most).contains(&bits) {
            format!("it needs from {least} to {most} bits")
        } else if fraction > bits - u32::from(signed) {
            format!("the first number counts all bits, so at most {} can be fraction bits", bits - u32::from(signed))
        } else if text.starts_with('b') {
            return Ok(Kind::Bits(bits));
        } else {
            return Ok(Kind::Exact { fraction, width: Some(Width { bits, signed }) });
        };
        refuse(self.span(), format!("`{text:.40}` is not a valid type"), help)
    }

    fn shape(&mut self) -> Checked<Vec<Option<u64>>> {
        let start = self.span();
        if self.peek() != Tag::OpenBracket {
            return Ok(Vec::new());
        }
        let shape = self.list_within(Tag::OpenBracket, |parser| {
            if parser.accept(Tag::Colon) {
                return Ok(None);
            }
            if !matches!(parser.peek(), Tag::Decimal | Tag::Pattern) {
                return Err(parser.expected("an integer or `:`").help("write `:` for an extent that is computed"));
            }
            Ok(Some(parser.integer()?.to_u64().unwrap_or(u64::MAX)))
        })?;
        if shape.len() > limits::RANK {
            let cause = format!("this has {} dimensions, and the limit is {}", shape.len(), limits::RANK);
            return refuse(self.since(start), cause, "merge some of them");
        }
        let stated = shape.iter().flatten().copied();
        if stated.clone().fold(1, u64::saturating_mul).max(stated.max().unwrap_or(0)) > limits::ELEMENTS {
            return refuse(self.since(start), "an array has fewer than 2^32 elements", "use smaller extents");
        }
        Ok(shape)
    }

    pub fn body(&mut self) -> Checked<Body> {
        let statements = self.statements()?;
        let start = self.span();
        self.expect(Tag::Return)?;
        let results = self.list_within(Tag::Open, Self::expr)?;
        Ok(Body { statements, results, span: self.since(start) })
    }

    /// Statements in braces, if braces come next.
    pub fn statements(&mut self) -> Checked<Vec<Statement>> {
        if self.peek() != Tag::OpenBrace {
            return Ok(Vec::new());
        }
        self.within(Tag::OpenBrace, |parser| {
            let mut statements = Vec::new();
            while !matches!(parser.peek(), Tag::CloseBrace | Tag::End) {
                statements.extend(parser.recovering(Self::statement));
            }
            Ok(statements)
        })
    }

    fn statement(&mut self) -> Checked<Statement> {
        let hints = self.pragmas()?;
        let start = self.span();
        let mut targets = Vec::new();
        let action = if self.accept(Tag::Print) {
            self.message(Action::Print)?
        } else if self.accept(Tag::Assert) {
            self.message(Action::Assert)?
        } else {
            targets = self.list(Self::target)?;
            self.expect(Tag::Assign)?;
            if self.starts_literal() { Action::Literal(self.literal()?) } else { Action::Bind(self.list(Self::expr)?) }
        };
        let span = self.since(start);
        self.semicolon()?;
        Ok(Statement { hints, targets, action, span })
    }

    fn message(&mut self, action: fn(Expr, Vec<Shown>) -> Action) -> Checked<Action> {
        self.within(Tag::Open, |parser| {
            let condition = parser.expr()?;
            parser.expect(Tag::Comma).map_err(|error| error.help("a condition comes first, then strings and names"))?;
            let shown = parser.list(|parser| match parser.peek() {
                Tag::Text => Ok(Shown::Text(parser.take().trim_matches('"').to_owned())),
                Tag::Name => parser.name().map(Shown::Variable),
                _ => Err(parser.expected("a string or a name")),
            })?;
            Ok(action(condition, shown))
        })
    }

    fn target(&mut self) -> Checked<Target> {
        match self.peek() {
            _ if self.accept(Tag::Blank) => Ok(Target::Drop),
            _ if self.accept(Tag::Next) => self.name().map(Target::Next),
            Tag::Name if self.ahead(1) != Tag::Name => {
                let help =
                    "declare it with a type, as in `int16 x = ...`; in a loop, `next x = ...` carries a value on";
                refuse(self.span(), format!("`{:.40}` cannot be assigned to", self.text()), help)
            }
            Tag::Return => refuse(self.span(), "`return` stands after the braces", "write `{ ... } return (...)`"),
            Tag::For | Tag::While | Tag::If | Tag::Switch => {
                let cause = format!("`{}` gives values, and is no statement", self.text());
                refuse(self.span(), cause, "bind its values to names, as in `uint8 x = ...`")
            }
            _ => self.declaration().map(|(written, name)| Target::Declare(written, name)),
        }
    }

    pub fn starts_literal(&self) -> bool {
        self.peek() == Tag::OpenBrace && !self.starts_statement(1)
    }

    fn literal(&mut self) -> Checked<Literal> {
        let start = self.span();
        let (mut rows, mut elements) = (Vec::new(), Vec::new());
        self.within(Tag::OpenBrace, |parser| {
            if parser.starts_literal() {
                rows = parser.list(|parser| parser.nested(Self::literal))?;
            } else if parser.peek() != Tag::CloseBrace {
                elements = parser.list(Self::expr)?;
            }
            Ok(())
        })?;
        let span = self.since(start);
        Ok(if rows.is_empty() { Literal::Elements(elements, span) } else { Literal::Rows(rows, span) })
    }

    pub fn pragmas(&mut self) -> Checked<Vec<Hint>> {
        let mut hints = Vec::new();
        while self.accept(Tag::Pragma) {
            hints.extend(self.list_within(Tag::Open, |parser| {
                let (name, mut numbers) = (parser.name()?, Vec::new());
                if !parser.accept(Tag::Text) && parser.peek() == Tag::Open {
                    numbers = parser.list_within(Tag::Open, Self::integer)?;
                }
                Ok(Hint { name, numbers })
            })?);
        }
        Ok(hints)
    }
}
