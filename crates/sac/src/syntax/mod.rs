//! From text to a syntax tree.

pub(crate) mod ast;
mod cursor;
mod declaration;
mod expression;
mod loops;
mod preprocess;
mod token;

use std::path::Path;
use std::str::FromStr;

use self::cursor::Parser;
use self::token::Tag;
use crate::diagnostic::Diagnostics;
use crate::source::{File, Sources};
use crate::{Error, Spec};

/// Parses `main` and the files that it includes.
pub(crate) fn parse(main: File) -> Result<(Sources, ast::Unit), Error> {
    parse_with(main, |parser| Some(parser.unit()))
}

fn parse_with<T>(main: File, rule: impl FnOnce(&mut Parser) -> Option<T>) -> Result<(Sources, T), Error> {
    let (mut sources, mut diagnostics) = (Sources::default(), Diagnostics::default());
    let tokens = preprocess::tokens(main, &mut sources, &mut diagnostics);
    let tree = tokens.and_then(|tokens| rule(&mut Parser::new(&tokens, &sources, &mut diagnostics)));
    diagnostics.finish(&sources)?;
    Ok((sources, tree.ok_or_else(|| Error::internal("the parser failed without a message"))?))
}

impl FromStr for Spec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let rule = |parser: &mut Parser| {
            let written = parser.typespec().and_then(|written| parser.expect(Tag::End).and(Ok(written.spec)));
            written.map_err(|error| parser.diagnostics.error(error)).ok()
        };
        Ok(parse_with(File::new(Path::new("type"), text), rule)?.1)
    }
}
