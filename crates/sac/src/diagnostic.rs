//! Errors and warnings that quote the source.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::source::{Sources, Span};
use crate::{Error, limits};

/// One error or warning.
#[derive(Clone, Debug)]
pub(crate) struct Diagnostic {
    span: Span,
    cause: String,
    help: Option<String>,
    related: Option<(Span, String)>,
}

/// An error is boxed, so that the results of deep recursions stay small.
pub(crate) type Checked<T> = Result<T, Box<Diagnostic>>;

/// A problem at `span`.
pub(crate) fn problem(span: Span, cause: impl Into<String>) -> Box<Diagnostic> {
    Box::new(Diagnostic { span, cause: cause.into(), help: None, related: None })
}

/// Fails with a cause and a cure.
pub(crate) fn refuse<T>(span: Span, cause: impl Into<String>, help: impl Into<String>) -> Checked<T> {
    Err(problem(span, cause).help(help))
}

impl Diagnostic {
    pub fn help(mut self: Box<Self>, help: impl Into<String>) -> Box<Self> {
        self.help = Some(help.into());
        self
    }

    /// Points at a second place that explains the first.
    pub fn related(mut self: Box<Self>, span: Span, label: impl Into<String>) -> Box<Self> {
        self.related = Some((span, label.into()));
        self
    }

    /// The cause, the quoted source and the cure. The caller puts `error: ` or `warning: ` before it.
    pub fn render(&self, sources: &Sources) -> String {
        let snippet = |span| Snippet::source(&sources.file(span).text).path(&sources.file(span).name);
        let mut snippets = vec![snippet(self.span).annotation(AnnotationKind::Primary.span(self.span.range()))];
        if let Some((span, label)) = &self.related {
            let host = snippets.pop_if(|_| span.file == self.span.file).unwrap_or_else(|| snippet(*span));
            snippets.push(host.annotation(AnnotationKind::Context.span(span.range()).label(label)));
        }
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        let report = Level::ERROR.no_name().primary_title(&self.cause).elements(snippets).elements(help);
        Renderer::plain().render(&[report])
    }
}

/// The problems found so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct Diagnostics {
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
}

impl Diagnostics {
    #[expect(clippy::boxed_local, reason = "problems are made boxed")]
    pub fn error(&mut self, error: Box<Diagnostic>) {
        if !self.is_full() && self.errors.iter().all(|earlier| earlier.span != error.span) {
            self.errors.push(*error);
        }
    }

    #[expect(clippy::boxed_local, reason = "problems are made boxed")]
    pub fn warn(&mut self, warning: Box<Diagnostic>) {
        let is_repeat = |earlier: &Diagnostic| (earlier.span, &earlier.cause) == (warning.span, &warning.cause);
        if self.warnings.len() < limits::MESSAGES && !self.warnings.iter().any(is_repeat) {
            self.warnings.push(*warning);
        }
    }

    /// Whether further errors would go unshown.
    pub fn is_full(&self) -> bool {
        self.errors.len() >= limits::MESSAGES
    }

    /// The warnings, or else the errors.
    pub fn finish(self, sources: &Sources) -> Result<Vec<String>, Error> {
        let render = |list: &[Diagnostic]| Vec::from_iter(list.iter().map(|problem| problem.render(sources)));
        let mut errors = render(&self.errors);
        match errors.len() {
            0 => return Ok(render(&self.warnings)),
            1 => {}
            count if self.is_full() => errors.push(format!("stopped after {count} errors")),
            count => errors.push(format!("found {count} errors")),
        }
        Err(Error::Source(errors.join("\n\nerror: ")))
    }
}

/// "did you mean …?", if one of `known` is close to `unknown`.
pub(crate) fn suggestion<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let unknown = unknown.get(..64).unwrap_or(unknown).to_lowercase();
    let distance = |name: &str| strsim::damerau_levenshtein(&unknown, &name.get(..64).unwrap_or(name).to_lowercase());
    let (distance, nearest) = known.into_iter().map(|name| (distance(name), name)).min()?;
    (distance <= (unknown.len() + 1) / 3).then(|| format!("did you mean `{nearest}`?"))
}

/// "1 value" or "2 values".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
