//! The parser's place among the tokens, and its recovery from errors.

use super::ast::Name;
use super::token::{Tag, Token};
use crate::diagnostic::{Checked, Diagnostic, Diagnostics, problem, refuse};
use crate::limits;
use crate::source::{Sources, Span};

pub(super) struct Parser<'a> {
    /// Ends with [`Tag::End`].
    tokens: &'a [Token],
    sources: &'a Sources,
    pub diagnostics: &'a mut Diagnostics,
    at: usize,
    depth: usize,
    /// Set once an error has skipped to the end, where all that is open would fail again.
    abandoned: bool,
}

impl<'a> Parser<'a> {
    pub fn new(tokens: &'a [Token], sources: &'a Sources, diagnostics: &'a mut Diagnostics) -> Self {
        Self { tokens, sources, diagnostics, at: 0, depth: 0, abandoned: false }
    }

    pub fn peek(&self) -> Tag {
        self.tokens[self.at].tag
    }

    pub fn ahead(&self, count: usize) -> Tag {
        self.tokens.get(self.at + count).map_or(Tag::End, |token| token.tag)
    }

    /// The first distance from `ahead` on at which no pragma stands.
    pub fn past_pragmas(&self, mut ahead: usize) -> usize {
        while self.ahead(ahead) == Tag::Pragma {
            let mut depth = 0;
            ahead += 1;
            loop {
                match self.ahead(ahead) {
                    Tag::Open => depth += 1,
                    Tag::Close => depth -= 1,
                    Tag::End | Tag::Semicolon => return ahead,
                    _ => {}
                }
                ahead += 1;
                if depth <= 0 {
                    break;
                }
            }
        }
        ahead
    }

    pub fn span(&self) -> Span {
        self.tokens[self.at].span
    }

    /// From `start` to the last token taken.
    pub fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.at.saturating_sub(1)].span)
    }

    pub fn text(&self) -> &'a str {
        self.sources.text(self.tokens[self.at].spelling)
    }

    /// Moves on, and returns the text passed.
    pub fn take(&mut self) -> &'a str {
        let text = self.text();
        self.at = (self.at + 1).min(self.tokens.len() - 1);
        text
    }

    pub fn accept(&mut self, tag: Tag) -> bool {
        let found = self.peek() == tag;
        if found {
            self.take();
        }
        found
    }

    pub fn expect(&mut self, tag: Tag) -> Checked<()> {
        if self.accept(tag) { Ok(()) } else { Err(self.expected(tag.describe())) }
    }

    pub fn expected(&self, wanted: &str) -> Box<Diagnostic> {
        let found = match self.peek() {
            Tag::End => Tag::End.describe().to_owned(),
            _ => format!("`{:.40}`", self.text()),
        };
        let error = problem(self.span(), format!("expected {wanted}, but found {found}"));
        match self.peek() {
            Tag::Assign => error.help("`=` binds a name, once; compare with `==`"),
            Tag::Pragma => error.help("a pragma stands before a function, a statement, a `for` or a call"),
            _ if wanted == Tag::Return.describe() => {
                error.help("every body ends with `return (...)`, after its braces")
            }
            _ => error.help(format!("write {wanted} here")),
        }
    }

    pub fn name(&mut self) -> Checked<Name> {
        let span = self.span();
        match self.peek() {
            Tag::Name => Ok(Name { text: self.take().to_owned(), span }),
            _ if self.text().starts_with(char::is_alphabetic) => {
                refuse(span, format!("`{:.40}` is a reserved word", self.text()), "choose another name")
            }
            _ => Err(self.expected("a name")),
        }
    }

    /// One or more of `item`, with commas between.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.accept(Tag::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `inner` between `open` and the bracket that matches it.
    pub fn within<T>(&mut self, open: Tag, inner: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let close = match open {
            Tag::Open => Tag::Close,
            Tag::OpenBracket => Tag::CloseBracket,
            _ => Tag::CloseBrace,
        };
        let opening = self.span();
        self.expect(open)?;
        let value = inner(self)?;
        self.expect(close).map_err(|error| error.related(opening, "to close this"))?;
        Ok(value)
    }

    /// A [`list`](Self::list) in brackets.
    pub fn list_within<T>(&mut self, open: Tag, item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        self.within(open, |parser| parser.list(item))
    }

    /// Runs a rule that may recurse.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        if self.depth == limits::NESTING {
            let (span, cause) = (self.span(), format!("this nests deeper than the limit of {}", limits::NESTING));
            self.at = self.tokens.len() - 1;
            return refuse(span, cause, "give the inner parts names, or move them into functions");
        }
        self.depth += 1;
        let value = rule(self);
        self.depth -= 1;
        value
    }

    /// Takes a `;`. One forgotten before a new statement is reported, and parsing goes on.
    pub fn semicolon(&mut self) -> Checked<()> {
        if self.accept(Tag::Semicolon) {
            return Ok(());
        }
        if !(self.starts_statement(0) || matches!(self.peek(), Tag::CloseBrace | Tag::End | Tag::For)) {
            return Err(self.expected("`;`"));
        }
        let last = self.tokens[self.at.saturating_sub(1)].span;
        self.diagnostics
            .error(problem(last, "expected `;` after this").help("end each statement and function with `;`"));
        Ok(())
    }

    /// Runs the rule for a statement or a function. After an error it skips to the end of that.
    pub fn recovering<T>(&mut self, rule: impl FnOnce(&mut Self) -> Checked<T>) -> Option<T> {
        let start = self.at;
        let error = match rule(self) {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        if !self.abandoned {
            self.diagnostics.error(error);
        }
        let (failed, mut braces) = (self.at, 0);
        self.at = if self.diagnostics.is_full() { self.tokens.len() - 1 } else { start };
        loop {
            match self.peek() {
                Tag::End => self.abandoned = true,
                Tag::OpenBrace => braces += 1,
                Tag::CloseBrace if braces == 0 && self.at > start => return None,
                Tag::CloseBrace => braces = (braces - 1).max(0),
                _ => {}
            }
            let ends = self.abandoned || self.peek() == Tag::Semicolon && braces == 0 && self.at >= failed;
            self.take();
            if ends {
                return None;
            }
        }
    }
}
