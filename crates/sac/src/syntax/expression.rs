//! Parses expressions.

use num_bigint::BigInt;

use super::ast::{Binary, Call, Case, Expr, Form, Hint, Subscript};
use super::cursor::Parser;
use super::token::Tag;
use crate::diagnostic::{Checked, refuse};
use crate::graph::{Number, Precision};
use crate::limits;

impl Parser<'_> {
    pub fn expr(&mut self) -> Checked<Expr> {
        self.nested(|parser| {
            let condition = parser.operators(0)?;
            if !parser.accept(Tag::Question) {
                return Ok(condition);
            }
            let (start, chosen) = (condition.span, parser.expr()?);
            parser.expect(Tag::Colon)?;
            let form = Form::Conditional(Box::new([condition, chosen, parser.expr()?]));
            Ok(Expr { form, span: parser.since(start) })
        })
    }

    fn operator(&self) -> Option<Binary> {
        if let Tag::Operator(operator) = self.peek() { Some(operator) } else { None }
    }

    /// Operands joined by operators of at least the `loosest` level.
    fn operators(&mut self, loosest: u8) -> Checked<Expr> {
        let mut left = self.unary()?;
        while let Some(level) = self.operator().map(Binary::level).filter(|&level| level >= loosest) {
            let mut rest = Vec::new();
            while let Some(operator) = self.operator().filter(|operator| operator.level() == level) {
                if operator.compares() && !rest.is_empty() {
                    return refuse(
                        self.span(),
                        "comparisons do not chain",
                        "write `a < b && b < c`, or add parentheses",
                    );
                }
                self.take();
                rest.push((operator, self.operators(level + 1)?));
            }
            left = Expr { span: self.since(left.span), form: Form::Chain(Box::new(left), rest) };
        }
        Ok(left)
    }

    fn unary(&mut self) -> Checked<Expr> {
        let start = self.span();
        let operand = |parser: &mut Self| parser.nested(Self::unary).map(Box::new);
        let form = if self.accept(Tag::MINUS) {
            Form::Negate(operand(self)?)
        } else if self.accept(Tag::Not) {
            Form::Not(operand(self)?)
        } else if self.peek() == Tag::Open && self.ahead(1).starts_type() {
            Form::Cast(self.within(Tag::Open, Self::typespec)?, operand(self)?)
        } else {
            return self.primary();
        };
        Ok(Expr { form, span: self.since(start) })
    }

    pub fn primary(&mut self) -> Checked<Expr> {
        let hints = self.pragmas()?;
        let start = self.span();
        let form = match (self.peek(), self.ahead(1)) {
            (Tag::For | Tag::While, _) => Form::Loop(Box::new(self.repetition(hints)?)),
            (Tag::Name, Tag::Open) => Form::Call(self.call(hints)?),
            _ if !hints.is_empty() => return Err(self.expected("a loop or a call after the pragma")),
            (Tag::Name, Tag::OpenBracket) => {
                Form::Subscripted(self.name()?, self.list_within(Tag::OpenBracket, Self::subscript)?)
            }
            (Tag::Name, _) => Form::Variable(self.name()?),
            (Tag::Decimal, _) => Form::Integer(self.integer()?),
            (Tag::Pattern, _) => Form::Pattern(self.integer()?),
            (Tag::Real, _) => Form::Real(real(self.take())),
            (Tag::True | Tag::False, _) => Form::Bool(self.take() == "true"),
            (Tag::If, _) => self.if_choice()?,
            (Tag::Switch, _) => self.switch_choice()?,
            (Tag::OpenBrace, _) if self.starts_literal() => {
                let help = "declare the array first, as in `uint8 Taps[3] = {1, 2, 1};`";
                return refuse(start, "an array literal stands only as the whole right side of a declaration", help);
            }
            (Tag::OpenBrace, _) => Form::Block(self.body()?),
            (Tag::Open, _) => self.within(Tag::Open, |parser| {
                let first = parser.expr()?;
                Ok(match parser.accept(Tag::Comma) {
                    true => Form::Complex(Box::new([first, parser.expr()?])),
                    false => Form::Parenthesised(Box::new(first)),
                })
            })?,
            (Tag::Tilde, _) => return refuse(start, "`~` is no operator", "flip bits with `^`, as in `x ^ 0xFF`"),
            _ => return Err(self.expected("an expression")),
        };
        Ok(Expr { form, span: self.since(start) })
    }

    pub fn integer(&mut self) -> Checked<BigInt> {
        let (span, text) = (self.span(), self.text());
        let (digits, radix, most) = match self.peek() {
            Tag::Decimal => (text, 10, limits::EXPRESSION_BITS),
            Tag::Pattern => (&text[2..], if text[1..].starts_with(['x', 'X']) { 16 } else { 2 }, limits::TYPE_BITS),
            _ => return Err(self.expected("an integer")),
        };
        self.take();
        let value = (digits.len() <= 4096).then(|| BigInt::parse_bytes(digits.as_bytes(), radix)).flatten();
        match value.filter(|value| value.bits() <= most.into()) {
            Some(value) => Ok(value),
            None => refuse(span, format!("this number has more bits than the limit of {most}"), "use a smaller one"),
        }
    }

    fn call(&mut self, hints: Vec<Hint>) -> Checked<Call> {
        let name = self.name()?;
        let arguments = self.within(Tag::Open, |parser| match parser.peek() {
            Tag::Close => Ok(Vec::new()),
            _ => parser.list(Self::expr),
        })?;
        Ok(Call { hints, span: self.since(name.span), name, arguments, listed: Vec::new() })
    }

    fn subscript(&mut self) -> Checked<Subscript> {
        let bound = |parser: &mut Self| match parser.peek() {
            Tag::Colon | Tag::Comma | Tag::CloseBracket => Ok(None),
            _ => parser.expr().map(Some),
        };
        let low = bound(self)?;
        if !self.accept(Tag::Colon) {
            return low.map(Subscript::One).ok_or_else(|| self.expected("an index or `:`"));
        }
        let high = bound(self)?;
        let step = if self.accept(Tag::Colon) { Some(self.expr()?) } else { None };
        Ok(Subscript::Slice(Box::new([low, high, step])))
    }

    fn if_choice(&mut self) -> Checked<Form> {
        let mut arms = Vec::new();
        while self.accept(if arms.is_empty() { Tag::If } else { Tag::Elif }) {
            arms.push((self.within(Tag::Open, Self::expr)?, self.body()?));
        }
        self.expect(Tag::Else).map_err(|error| error.help("an `if` gives a value, so it needs an `else`"))?;
        if self.peek() == Tag::If {
            return refuse(self.span(), "`else` cannot be followed by `if`", "write `elif`");
        }
        Ok(Form::If(arms, self.body()?))
    }

    fn switch_choice(&mut self) -> Checked<Form> {
        self.take();
        let subject = self.within(Tag::Open, Self::expr)?;
        self.within(Tag::OpenBrace, |parser| {
            let arm = |parser: &mut Self| parser.expect(Tag::Colon).and_then(|()| parser.body());
            let mut cases = Vec::new();
            while parser.accept(Tag::Case) {
                let labels = parser.list(|parser| {
                    let start = parser.span();
                    let label = if parser.accept(Tag::MINUS) { -parser.integer()? } else { parser.integer()? };
                    Ok((label, parser.since(start)))
                })?;
                cases.push(Case { labels, body: arm(parser)? });
            }
            let default = if parser.accept(Tag::Default) { Some(arm(parser)?) } else { None };
            Ok(Form::Switch(Box::new(subject), cases, default))
        })
    }
}

fn real(text: &str) -> Number {
    const LEXED: &str = "the lexer admits only what Rust parses";
    match text.strip_suffix('f') {
        Some(digits) => Number::Float(Precision::Single, digits.parse::<f32>().expect(LEXED).into()),
        None => Number::Float(Precision::Double, text.parse().expect(LEXED)),
    }
}
