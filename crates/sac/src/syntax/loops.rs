//! Parses loops, generators and collectors.

use super::ast::{Binder, Call, Generator, Header, Hint, Loop, Piece, Source};
use super::cursor::Parser;
use super::token::Tag;
use crate::diagnostic::{Checked, refuse};

impl Parser<'_> {
    pub fn repetition(&mut self, hints: Vec<Hint>) -> Checked<Loop> {
        let start = self.span();
        let header = match self.take() {
            "while" => Header::While(self.within(Tag::Open, Self::expr)?),
            _ => self.generators()?,
        };
        let span = self.since(start);
        let statements = self.statements()?;
        self.expect(Tag::Return)?;
        Ok(Loop { hints, header, statements, collectors: self.list_within(Tag::Open, Self::collector)?, span })
    }

    fn generators(&mut self) -> Checked<Header> {
        let mut generators = vec![self.generator()?];
        let joint = if self.peek() == Tag::Cross { Tag::Cross } else { Tag::Dot };
        while self.accept(joint) {
            generators.push(self.generator()?);
        }
        if matches!(self.peek(), Tag::Dot | Tag::Cross) {
            return refuse(self.span(), "one header cannot mix `dot` and `cross`", "nest two loops");
        }
        Ok(if joint == Tag::Cross { Header::Cross(generators) } else { Header::Dot(generators) })
    }

    fn generator(&mut self) -> Checked<Generator> {
        let start = self.span();
        let mut binders = Vec::new();
        let source = if self.peek().starts_type() || self.peek() == Tag::Blank {
            binders = self.list(Self::binder)?;
            self.expect(Tag::In)?;
            if self.peek() != Tag::OpenBracket {
                let help = "a typed name or `_` runs over a range, as in `[n]`; an array's element takes a bare name";
                return Err(self.expected("a range in `[` and `]`").help(help));
            }
            Source::Ranges(self.list_within(Tag::OpenBracket, |parser| {
                let first = parser.expr()?;
                Ok(if parser.accept(Tag::Tilde) { (Some(first), parser.expr()?) } else { (None, first) })
            })?)
        } else {
            self.array_source()?
        };
        let mut steps = Vec::new();
        if self.accept(Tag::Step) {
            let step = |parser: &mut Self| if parser.accept(Tag::Blank) { Ok(None) } else { parser.expr().map(Some) };
            steps = self.list_within(Tag::Open, step)?;
        }
        if binders.is_empty() && self.accept(Tag::At) {
            binders = self.list_within(Tag::Open, Self::binder)?;
        }
        Ok(Generator { source, steps, binders, span: self.since(start) })
    }

    fn array_source(&mut self) -> Checked<Source> {
        if self.peek() == Tag::Open {
            return Err(self
                .expected("a generator")
                .help("write `for x in A` or `for uint8 i in [n]`, with no parentheses"));
        }
        let is_window = self.accept(Tag::Window);
        let name = self.name()?;
        let piece = if is_window {
            Piece::Window(self.list_within(Tag::OpenBracket, Self::expr)?)
        } else if self.peek() == Tag::Open {
            Piece::Slice(self.list_within(Tag::Open, |parser| match parser.peek() {
                Tag::Tilde | Tag::Colon => Ok(parser.take() == "~"),
                _ => Err(parser.expected("`~` or `:`")),
            })?)
        } else {
            Piece::Element
        };
        self.expect(Tag::In)?;
        if self.peek() == Tag::OpenBracket {
            let help = format!("write `uint32 {} in [...]`", name.text);
            return refuse(name.span, "a name that runs over a range needs a type", help);
        }
        Ok(Source::Array(name, piece, self.expr()?))
    }

    fn binder(&mut self) -> Checked<Binder> {
        if self.accept(Tag::Blank) {
            return Ok(None);
        }
        let (written, name) = self.declaration()?;
        if !written.spec.shape.is_empty() {
            return refuse(written.span, "an index is a scalar", "remove the shape");
        }
        Ok(Some((written, name)))
    }

    fn collector(&mut self) -> Checked<Call> {
        if (self.peek(), self.ahead(1)) != (Tag::Name, Tag::Open) {
            return Err(self
                .expected("a collector")
                .help("a loop returns `array (x)`, `sum (x)`, `final (x)` or the like"));
        }
        let (name, mut listed) = (self.name()?, Vec::new());
        let arguments = self.within(Tag::Open, |parser| {
            let mut arguments = vec![parser.expr()?];
            while parser.accept(Tag::Comma) {
                if parser.starts_literal() && arguments.len() == 1 && listed.is_empty() {
                    listed = parser.list_within(Tag::OpenBrace, Self::expr)?;
                } else {
                    arguments.push(parser.expr()?);
                }
            }
            Ok(arguments)
        })?;
        Ok(Call { hints: Vec::new(), span: self.since(name.span), name, arguments, listed })
    }
}
