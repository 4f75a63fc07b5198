//! The syntax tree.

use num_bigint::BigInt;

use crate::Spec;
use crate::graph::Number;
use crate::source::Span;

#[derive(Debug)]
pub enum Unit {
    Functions {
        exports: Vec<Name>,
        functions: Vec<Function>,
    },
    /// The body of a `main` whose parameters are its free names.
    Fragment(Body),
}

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Written {
    pub spec: Spec,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Hint {
    pub name: Name,
    pub numbers: Vec<BigInt>,
}

#[derive(Debug)]
pub struct Function {
    pub hints: Vec<Hint>,
    pub results: Vec<Written>,
    pub name: Name,
    pub parameters: Vec<(Written, Option<Name>)>,
    pub body: Option<Body>,
}

#[derive(Debug)]
pub struct Body {
    pub statements: Vec<Statement>,
    pub results: Vec<Expr>,
    /// From `return` to its closing parenthesis.
    pub span: Span,
}

#[derive(Debug)]
pub struct Statement {
    pub hints: Vec<Hint>,
    pub targets: Vec<Target>,
    pub action: Action,
    pub span: Span,
}

#[derive(Debug)]
pub enum Action {
    Bind(Vec<Expr>),
    Literal(Literal),
    Print(Expr, Vec<Shown>),
    Assert(Expr, Vec<Shown>),
}

#[derive(Debug)]
pub enum Shown {
    Text(String),
    Variable(Name),
}

#[derive(Debug)]
pub enum Target {
    Declare(Written, Name),
    Next(Name),
    Drop,
}

#[derive(Debug)]
pub enum Literal {
    Elements(Vec<Expr>, Span),
    Rows(Vec<Literal>, Span),
}

#[derive(Debug)]
pub struct Expr {
    pub form: Form,
    pub span: Span,
}

#[derive(Debug)]
pub enum Form {
    Integer(BigInt),
    Pattern(BigInt),
    Real(Number),
    Bool(bool),
    Variable(Name),
    Subscripted(Name, Vec<Subscript>),
    Call(Call),
    Negate(Box<Expr>),
    Not(Box<Expr>),
    Cast(Written, Box<Expr>),
    /// Operators of one level. They are a list, so that a long sum makes no deep tree.
    Chain(Box<Expr>, Vec<(Binary, Expr)>),
    Conditional(Box<[Expr; 3]>),
    Parenthesised(Box<Expr>),
    Complex(Box<[Expr; 2]>),
    Block(Body),
    If(Vec<(Expr, Body)>, Body),
    Switch(Box<Expr>, Vec<Case>, Option<Body>),
    Loop(Box<Loop>),
}

#[derive(Debug)]
pub struct Case {
    pub labels: Vec<(BigInt, Span)>,
    pub body: Body,
}

#[derive(Debug)]
pub struct Call {
    pub hints: Vec<Hint>,
    pub name: Name,
    pub arguments: Vec<Expr>,
    /// A collector's `{a, b}`, which follows its first argument.
    pub listed: Vec<Expr>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Subscript {
    One(Expr),
    /// `low:high:step`.
    Slice(Box<[Option<Expr>; 3]>),
}

#[derive(Debug)]
pub struct Loop {
    pub hints: Vec<Hint>,
    pub header: Header,
    pub statements: Vec<Statement>,
    pub collectors: Vec<Call>,
    /// From `for` or `while` to the end of the header.
    pub span: Span,
}

#[derive(Debug)]
pub enum Header {
    Dot(Vec<Generator>),
    Cross(Vec<Generator>),
    While(Expr),
}

/// `None` is `_`.
pub type Binder = Option<(Written, Name)>;

#[derive(Debug)]
pub struct Generator {
    pub source: Source,
    /// Empty if there is no `step`.
    pub steps: Vec<Option<Expr>>,
    /// The binders of `at`, or those before `in [`.
    pub binders: Vec<Binder>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Source {
    /// Each range's first value, if written, and its count or last value.
    Ranges(Vec<(Option<Expr>, Expr)>),
    Array(Name, Piece, Expr),
}

/// What a generator takes from its array at each iteration.
#[derive(Debug)]
pub enum Piece {
    Element,
    /// True for each `~`.
    Slice(Vec<bool>),
    Window(Vec<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Mul,
    Div,
    Rem,
    Add,
    Sub,
    Shl,
    Shr,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
}

impl Binary {
    /// Higher binds tighter.
    pub fn level(self) -> u8 {
        match self {
            Self::Mul | Self::Div | Self::Rem => 9,
            Self::Add | Self::Sub => 8,
            Self::Shl | Self::Shr => 7,
            Self::Less | Self::LessEqual | Self::Greater | Self::GreaterEqual => 6,
            Self::Equal | Self::NotEqual => 5,
            Self::BitAnd => 4,
            Self::BitXor => 3,
            Self::BitOr => 2,
            Self::And => 1,
            Self::Or => 0,
        }
    }

    pub fn compares(self) -> bool {
        matches!(self.level(), 5 | 6)
    }
}
