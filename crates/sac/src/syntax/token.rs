//! The tokens.

use logos::{Lexer, Logos};

use super::ast::Binary;
use crate::source::Span;

#[derive(Clone, Copy, Debug)]
pub(super) struct Token {
    pub tag: Tag,
    /// Where messages point: for a token from a `#define`, at the macro's use.
    pub span: Span,
    /// Where its text is.
    pub spelling: Span,
}

macro_rules! tags {
    ($($fixed:ident $text:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Logos)]
        #[logos(skip r"([ \t\x0b\x0c]|\\\n)+")]
        pub(super) enum Tag {
            $(#[token($text)] $fixed,)*
            #[regex("[A-Za-z][A-Za-z0-9_]*")]
            Name,
            #[regex(r"(bits|u?int)[0-9]+|u?fix[0-9]+\.[0-9]+", priority = 10)]
            Sized,
            #[regex("[0-9]+")]
            Decimal,
            #[regex("0[xX][0-9A-Fa-f]+|0[bB][01]+")]
            Pattern,
            #[regex(r"[0-9]+(\.[0-9]*([eE][+-]?[0-9]+)?f?|[eE][+-]?[0-9]+f?|f)")]
            Real,
            #[regex(r#""[^"\n]*""#)]
            Text,
            #[token("*", |_| Binary::Mul)]
            #[token("/", |_| Binary::Div)]
            #[token("%", |_| Binary::Rem)]
            #[token("+", |_| Binary::Add)]
            #[token("-", |_| Binary::Sub)]
            #[token("<<", |_| Binary::Shl)]
            #[token(">>", |_| Binary::Shr)]
            #[token("<", |_| Binary::Less)]
            #[token("<=", |_| Binary::LessEqual)]
            #[token(">", |_| Binary::Greater)]
            #[token(">=", |_| Binary::GreaterEqual)]
            #[token("==", |_| Binary::Equal)]
            #[token("!=", |_| Binary::NotEqual)]
            #[token("&", |_| Binary::BitAnd)]
            #[token("^", |_| Binary::BitXor)]
            #[token("|", |_| Binary::BitOr)]
            #[token("&&", |_| Binary::And)]
            #[token("||", |_| Binary::Or)]
            Operator(Binary),
            #[token("//", line_comment)]
            #[token("/*", block_comment)]
            Comment,
            Pragma,
            UnclosedComment,
            #[token("\n")]
            Newline,
            End,
        }

        impl Tag {
            /// How a message names a token that it expected.
            pub fn describe(self) -> &'static str {
                match self {
                    $(Self::$fixed => concat!("`", $text, "`"),)*
                    Self::Name => "a name",
                    Self::Decimal => "an integer",
                    Self::End => "the end of the text",
                    _ => "something else",
                }
            }
        }
    };
}

tags! {
    Assert "assert" At "at" Bool "bool" Case "case" Complex "complex" Cross "cross" Default "default" Dot "dot"
    Double "double" Elif "elif" Else "else" Export "export" False "false" Float "float" For "for" If "if" In "in"
    Next "next" Print "print" Return "return" Step "step" Switch "switch" True "true" While "while" Window "window"
    Open "(" Close ")" OpenBracket "[" CloseBracket "]" OpenBrace "{" CloseBrace "}" Comma "," Semicolon ";"
    Colon ":" Question "?" Tilde "~" Blank "_" Assign "=" Not "!" Hash "#"
}

impl Tag {
    pub const MINUS: Self = Self::Operator(Binary::Sub);

    pub fn starts_type(self) -> bool {
        matches!(self, Self::Sized | Self::Bool | Self::Float | Self::Double | Self::Complex)
    }
}

fn line_comment(lexer: &mut Lexer<Tag>) -> Tag {
    let line = lexer.remainder().split('\n').next().unwrap_or_default();
    let hints = line.trim_start_matches([' ', '\t']).strip_prefix("PRAGMA");
    let hints = hints.filter(|rest| !rest.starts_with(|letter: char| letter.is_alphanumeric() || letter == '_'));
    lexer.bump(line.len() - hints.map_or(0, str::len));
    if hints.is_some() { Tag::Pragma } else { Tag::Comment }
}

fn block_comment(lexer: &mut Lexer<Tag>) -> Tag {
    let end = lexer.remainder().find("*/");
    lexer.bump(end.map_or(0, |end| end + 2));
    if end.is_some() { Tag::Comment } else { Tag::UnclosedComment }
}
