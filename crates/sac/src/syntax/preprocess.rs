//! Splits files into tokens, and carries out `#include` and `#define`.

use std::path::Path;
use std::rc::Rc;

use logos::Logos;
use rustc_hash::FxHashMap;

use super::token::{Tag, Token};
use crate::diagnostic::{Checked, Diagnostics, problem, refuse};
use crate::limits;
use crate::source::{File, Sources, Span};

/// The tokens of `main`, closed by [`Tag::End`]; or `None` after errors.
pub(super) fn tokens(main: File, sources: &mut Sources, diagnostics: &mut Diagnostics) -> Option<Vec<Token>> {
    let mut state =
        Preprocessor { sources, diagnostics, macros: FxHashMap::default(), tokens: Vec::new(), work: 0, sound: true };
    if let Err(error) = state.file(main, 0) {
        state.diagnostics.error(error);
        return None;
    }
    let span = state.tokens.last().map(|last| last.span).unwrap_or_default();
    let span = Span { start: span.end, ..span };
    state.tokens.push(Token { tag: Tag::End, span, spelling: span });
    state.sound.then_some(state.tokens)
}

struct Preprocessor<'a> {
    sources: &'a mut Sources,
    diagnostics: &'a mut Diagnostics,
    macros: FxHashMap<String, Rc<[Token]>>,
    tokens: Vec<Token>,
    /// Tokens handled, those that expand to nothing included.
    work: usize,
    sound: bool,
}

impl Preprocessor<'_> {
    fn file(&mut self, file: File, depth: usize) -> Checked<()> {
        let index = self.sources.files.len() as u32;
        self.sources.files.push(file);
        if self.sources.files.iter().map(|file| file.text.len()).sum::<usize>() > limits::SOURCE_BYTES {
            let cause = format!("the program's files are over the limit of {} MiB", limits::SOURCE_BYTES >> 20);
            return refuse(Span::default(), cause, "pass large tables as arguments of `main`");
        }
        for line in self.lex(index)?.split(|token| token.tag == Tag::Newline) {
            match line {
                [hash, rest @ ..] if hash.tag == Tag::Hash => self.directive(hash.span, rest, depth)?,
                _ => line.iter().try_for_each(|&token| self.expand(token, &mut Vec::new()))?,
            }
        }
        Ok(())
    }

    fn lex(&mut self, file: u32) -> Checked<Vec<Token>> {
        let text = &self.sources.files[file as usize].text;
        let mut tokens = Vec::new();
        for (tag, range) in Tag::lexer(text).spanned() {
            let span = Span { file, start: range.start as u32, end: range.end as u32 };
            match tag {
                Ok(Tag::Comment) => {}
                Ok(Tag::UnclosedComment) => return refuse(span, "this comment is never closed", "end it with `*/`"),
                Ok(tag) => tokens.push(Token { tag, span, spelling: span }),
                Err(()) => {
                    let letter = text[range.start..].chars().next().unwrap_or_default();
                    let span = Span { end: span.start + letter.len_utf8() as u32, ..span };
                    let stray = problem(span, format!("stray character {letter:?} (U+{:04X})", letter as u32));
                    self.sound = false;
                    self.diagnostics.error(match letter {
                        '"' => problem(span, "this string is never closed").help("end it with `\"` on the same line"),
                        '.' => stray.help("a real number starts with a digit, as in `0.5`"),
                        _ if letter.is_ascii() => stray.help("remove it, or put it in a comment"),
                        _ => stray.help("outside comments and strings, retype it in plain ASCII"),
                    });
                }
            }
        }
        Ok(tokens)
    }

    fn directive(&mut self, hash: Span, line: &[Token], depth: usize) -> Checked<()> {
        let span = line.last().map_or(hash, |last| hash.to(last.span));
        let text = |token: &Token| self.sources.text(token.span);
        match line {
            [word, name] if text(word) == "include" && name.tag == Tag::Text => {
                if depth == limits::INCLUDE_DEPTH {
                    let cause = format!("includes nest deeper than the limit of {}", limits::INCLUDE_DEPTH);
                    return refuse(span, cause, "check that no file includes itself, directly or through another");
                }
                if self.sources.files.len() > limits::INCLUDES {
                    let cause = format!("there are more includes than the limit of {}", limits::INCLUDES);
                    return refuse(span, cause, "include each file once");
                }
                let folder = self.sources.file(hash).path.parent().unwrap_or(Path::new(""));
                let path = folder.join(text(name).trim_matches('"'));
                let file = File::read(&path).map_err(|cause| {
                    problem(name.span, format!("cannot include {}: {cause}", path.display()))
                        .help("the path starts from the folder of the file that includes it")
                })?;
                self.file(file, depth + 1)
            }
            [word, name, body @ ..] if text(word) == "define" && text(name).starts_with(char::is_alphabetic) => {
                if body.first().is_some_and(|first| first.tag == Tag::Open && first.span.start == name.span.end) {
                    return refuse(span, "a `#define` cannot have parameters", "write a function instead");
                }
                self.macros.insert(text(name).to_owned(), body.into());
                Ok(())
            }
            _ => refuse(span, "unknown directive", "the directives are `#include \"file\"` and `#define NAME text`"),
        }
    }

    /// `active` holds the macros being expanded, whose names stand for themselves.
    fn expand(&mut self, token: Token, active: &mut Vec<Rc<[Token]>>) -> Checked<()> {
        self.work += 1;
        if self.work > limits::TOKENS {
            let cause = format!("the program has more tokens than the limit of {}", limits::TOKENS);
            return refuse(token.span, cause, "use loops in place of macros, and arguments in place of large tables");
        }
        if active.len() > limits::INCLUDE_DEPTH {
            let cause = format!("macros nest deeper than the limit of {}", limits::INCLUDE_DEPTH);
            return refuse(token.span, cause, "use variables in place of macros");
        }
        let body = self.macros.get(self.sources.text(token.spelling));
        let Some(body) = body.filter(|body| !active.iter().any(|outer| Rc::ptr_eq(outer, body))).cloned() else {
            self.tokens.push(token);
            return Ok(());
        };
        active.push(Rc::clone(&body));
        body.iter().try_for_each(|&inner| self.expand(Token { span: token.span, ..inner }, active))?;
        active.pop();
        Ok(())
    }
}
